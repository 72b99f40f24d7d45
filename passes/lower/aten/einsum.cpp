// einsum and its kin, as MatMuls. ONNX's Einsum cannot broadcast as PyTorch's does, and many runtimes lack it.
#include <algorithm>
#include <cctype>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// One for each axis. Letters are their character codes; the axes under an ellipsis count back from -1.
using Labels = Ints;

bool has(const Labels& labels, std::int64_t label) { return std::ranges::find(labels, label) != labels.end(); }

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](std::int64_t label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](std::int64_t label) { return has(others, label); });
  return labels;
}

struct Operand {
  Val tensor;
  Labels labels;

  Ints axes(const Labels& wanted) const {
    Ints result;
    for (const std::int64_t label : wanted) {
      if (!has(labels, label)) decline("the equation's result has a subscript that no operand has");
      result.push_back(std::ranges::find(labels, label) - labels.begin());
    }
    return result;
  }

  Vals sizes(const Labels& wanted) const {
    Vals result;
    for (const std::int64_t axis : axes(wanted)) result.push_back(tensor.size(axis));
    return result;
  }

  /// With its axes in that order, and one of size 1 for each label that it lacks.
  Val arranged(const Labels& order) const {
    return unsqueeze(permute(tensor, axes(among(order, labels))), Operand{{}, order}.axes(without(order, labels)));
  }
};

Operand take_diagonals(Operand x) {
  for (const std::int64_t label : x.labels) {
    const auto first = std::ranges::find(x.labels, label);
    const auto second = std::find(first + 1, x.labels.end(), label);
    if (second == x.labels.end()) continue;
    const Val diagonal = op("aten::diagonal", {x.tensor, 0, first - x.labels.begin(), second - x.labels.begin()});
    x.labels.erase(x.labels.erase(second) - (second - first));
    return take_diagonals({diagonal, x.labels + Labels{label}});
  }
  return x;
}

Operand sum_all_but(const Operand& x, const Labels& needed) {
  return {reduce("ReduceSum", x.tensor, x.axes(without(x.labels, needed))), among(x.labels, needed)};
}

/// MatMul broadcasts its batch axes but not the one that it sums over.
void broadcast_along(std::int64_t label, Operand& x, const Operand& other) {
  const std::int64_t axis = x.axes({label})[0];
  const Dim wanted = other.tensor.dim(other.axes({label})[0]);
  if (x.tensor.dim(axis) == wanted || equal(x.tensor.dim(axis), 1) == false) return;
  Vals sizes(x.labels.size(), 1);
  sizes[axis] = other.sizes({label})[0];
  x.tensor = expand(x.tensor, sizes);
}

/// `x` as a batch of matrices, with the axes of `rows` merged into one and those of `columns` into another.
Val as_matrices(const Operand& x, const Labels& batch, const Labels& rows, const Labels& columns) {
  const Val arranged = x.arranged(batch + rows + columns);
  return reshape(arranged, joined({x.sizes(batch), {product(x.sizes(rows)), product(x.sizes(columns))}}));
}

/// Multiplies two operands, and sums over every label that is not `needed`.
Operand contract(Operand a, Operand b, const Labels& needed) {
  a = sum_all_but(a, needed + b.labels);
  b = sum_all_but(b, needed + a.labels);
  const Labels summed = without(a.labels, needed);
  if (summed.empty()) {
    const Labels all = a.labels + without(b.labels, a.labels);
    return {op("aten::mul", {a.arranged(all), b.arranged(all)}), all};
  }
  for (const std::int64_t label : summed) {
    broadcast_along(label, a, b);
    broadcast_along(label, b, a);
  }
  const Labels batch = without(among(a.labels, b.labels), summed);
  const Labels rows = without(a.labels, b.labels);
  const Labels columns = without(b.labels, a.labels);
  const Val result = op("aten::matmul", {as_matrices(a, batch, rows, summed), as_matrices(b, batch, summed, columns)});
  const Vals sizes = joined({sublist(result.sizes(), 0, -2), a.sizes(rows), b.sizes(columns)});
  return {reshape(result, sizes), batch + rows + columns};
}

Labels all_labels(const std::vector<Operand>& operands) {
  Labels labels;
  for (const Operand& operand : operands) labels = labels + operand.labels;
  return labels;
}

Operand take(std::vector<Operand>& operands, std::int64_t index) {
  if (index < 0 || index >= std::ssize(operands)) decline("the contraction path names an operand that is not there");
  Operand taken = operands[index];
  operands.erase(operands.begin() + index);
  return taken;
}

/// `path` is opt_einsum's: pairs of positions, whose product goes to the end. Without one, it goes from left to right.
Val sum_of_products(std::vector<Operand> operands, const Labels& output, const Ints& path = {}) {
  for (Operand& operand : operands) operand = take_diagonals(operand);
  for (std::size_t step = 0; operands.size() > 1; step += 2) {
    const bool is_planned = step + 1 < path.size();
    const Operand b = take(operands, is_planned ? std::max(path[step], path[step + 1]) : 1);
    const Operand a = take(operands, is_planned ? std::min(path[step], path[step + 1]) : 0);
    const Operand result = contract(a, b, output + all_labels(operands));
    operands.insert(is_planned ? operands.end() : operands.begin(), result);
  }
  const Operand result = sum_all_but(operands[0], output);
  return permute(result.tensor, result.axes(output));
}

std::int64_t letter_count(std::string_view term) {
  return std::ranges::count_if(term, [](unsigned char c) { return std::isalpha(c) != 0; });
}

Labels parse_term(std::string_view term, std::int64_t ellipsis_rank) {
  Labels labels;
  for (std::size_t i = 0; i < term.size(); ++i) {
    if (term.substr(i).starts_with("...")) {
      labels = labels + axes_between(-ellipsis_rank, 0);
      i += 2;
    } else if (letter_count(term.substr(i, 1)) == 1) {
      labels.push_back(term[i]);
    } else if (term[i] != ' ') {
      decline("the equation has a subscript that is not a letter");
    }
  }
  return labels;
}

/// What an equation without `->` gives: the ellipsis, and then the letters that occur once, sorted.
Labels implicit_output(const Labels& inputs, std::int64_t ellipsis_rank) {
  Labels letters = inputs;
  std::erase_if(letters, [&](std::int64_t label) { return label < 0 || std::ranges::count(inputs, label) > 1; });
  std::ranges::sort(letters);
  return axes_between(-ellipsis_rank, 0) + letters;
}

Results einsum(const Call& call) {
  const std::string_view equation = call["equation"].text();
  const std::size_t arrow = equation.find("->");
  std::string_view terms = equation.substr(0, arrow);
  const Vals tensors = promote(call["tensors"].elements());
  if (std::ranges::count(terms, ',') + 1 != std::ssize(tensors))
    decline("the equation is for another number of operands");

  std::vector<Operand> operands;
  std::int64_t ellipsis_rank = 0;
  for (const Val tensor : tensors) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const std::int64_t unnamed = std::max<std::int64_t>(tensor.rank() - letter_count(term), 0);
    operands.push_back({tensor, parse_term(term, unnamed)});
    if (std::ssize(operands.back().labels) != tensor.rank()) decline("the equation does not fit an operand's rank");
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
  }
  const Labels output = arrow == std::string_view::npos ? implicit_output(all_labels(operands), ellipsis_rank)
                                                        : parse_term(equation.substr(arrow + 2), ellipsis_rank);
  return sum_of_products(operands, output, call["path"].integers());
}

Results tensordot(const Call& call) {
  const Operand a{call["self"], axes_between(0, call["self"].rank())};
  Operand b{call["other"], axes_between(-call["other"].rank(), 0)};
  const Ints a_axes = call["dims_self"].integers();
  const Ints b_axes = call["dims_other"].integers();
  if (a_axes.size() != b_axes.size()) decline("the two lists of axes differ in length");
  if (a.labels.empty() || b.labels.empty()) return op("aten::mul", {a.tensor, b.tensor});
  for (std::size_t i = 0; i < a_axes.size(); ++i) b.labels[b.tensor.axis(b_axes[i])] = a.tensor.axis(a_axes[i]);
  return sum_of_products({a, b}, without(a.labels, b.labels) + without(b.labels, a.labels));
}

/// Each operand lacks some axes of a common space.
Results trilinear(const Call& call) {
  const Labels space = axes_between(0, call["i1"].rank() + std::ssize(call["expand1"].integers()));
  const auto space_without = [&](Val axes) {
    Labels left_out = axes.integers();
    for (std::int64_t& axis : left_out) axis += axis < 0 ? std::ssize(space) : 0;
    return without(space, left_out);
  };
  std::vector<Operand> operands;
  for (const std::size_t i : {0, 1, 2}) {
    operands.push_back({call[i], space_without(call[i + 3])});
    if (std::ssize(operands.back().labels) != call[i].rank()) decline("the operands expand to different ranks");
  }
  return sum_of_products(operands, space_without(call["sumdim"]));
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::einsum", einsum}, {"aten::tensordot", tensordot}, {"aten::_trilinear", trilinear}}};

}  // namespace
}  // namespace suture
