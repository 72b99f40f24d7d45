// Reductions that an opset or a target lacks: over axes given at run time, running products, and Einsum.

#include <algorithm>
#include <ranges>
#include <utility>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Each axis is split in two, one of which has size 1; the second of each pair is reduced.
Results reduce_chosen_axes(const Call& call) {
  const Val x = call["data"];
  const Val axes = call["axes"];
  if (axes.is_none() || axes.is_constant() ||
      onnx_signature(call.signature->name, target_opset())->input_index("axes")) {
    return Results::no_match();
  }
  const std::int64_t rank = x.rank();
  const std::int64_t count = axes.fixed_dim(0);
  const Val sizes = op("Shape", {x});
  const Val is_reduced =
      op("ScatterElements", {full({rank}, count == 0, DType::boolean), axes, full({count}, true, DType::boolean)});
  const Val pairs = flatten(stack({where(is_reduced, 1, sizes), where(is_reduced, sizes, 1)}, 1));
  Ints second_axes;
  for (std::int64_t axis = 0; axis < rank; ++axis) second_axes.push_back((2 * axis) + 1);
  const Val y = reduce(call.signature->name, op("Reshape", {x, pairs}, {{"allowzero", 1}}), second_axes);
  if (call["keepdims"].is(1)) return y;
  const Val left = op("Compress", {sizes, !is_reduced}).assume_shape({count == 0 ? 0 : rank - count});
  return op("Reshape", {y, left}, {{"allowzero", 1}});
}

/// Multiplies in order. Any other grouping of the factors could overflow where no running product does.
Results cumulative_product(const Call& call) {
  const std::int64_t axis = call["axis"].integer();
  const auto oriented = [&](Val x) { return call["reverse"].is(1) ? slice(x, 0, {}, {}, -1) : x; };
  const Val moved = move_axis(call["x"].to(compute_dtype(call["x"].dtype())), axis, 0);
  const Val rows = oriented(moved);
  const Vals row_sizes = sublist(moved.sizes(), 1);
  const auto step = [&](Val index, const Vals& carried) -> Vals {
    const Val next = (carried[0] * gather(rows, 0, index)).assume_shape(row_sizes);
    return {next, call["exclusive"].is(1) ? carried[0] : next};
  };
  // A Loop that never runs stacks a tensor of no particular shape.
  const Val products = op("Reshape", {loop(moved.size(0), {full(row_sizes, 1, rows.dtype())}, step)[1], moved.sizes()},
                          {{"allowzero", 1}});
  return move_axis(oriented(products), 0, axis).to(call["x"].dtype());
}

/// A tensor with a letter for each axis.
struct Labelled {
  Val tensor;
  std::string labels;

  Val in_order(const std::string& order) const {
    Ints axes;
    for (const char label : order) axes.push_back(static_cast<std::int64_t>(labels.find(label)));
    return permute(tensor, axes);
  }
  Vals sizes(const std::string& some) const {
    Vals found;
    for (const char label : some) found.push_back(tensor.size(static_cast<std::int64_t>(labels.find(label))));
    return found;
  }
};

std::string filtered(std::string labels, const std::string& others, bool are_among) {
  std::erase_if(labels, [&](char label) { return (others.find(label) != std::string::npos) != are_among; });
  return labels;
}

Labelled summed_down(const Labelled& x, const std::string& needed) {
  Ints axes;
  for (const char label : filtered(x.labels, needed, false))
    axes.push_back(static_cast<std::int64_t>(x.labels.find(label)));
  return {reduce("ReduceSum", x.tensor, axes), filtered(x.labels, needed, true)};
}

Labelled contracted(Labelled a, Labelled b, const std::string& needed) {
  a = summed_down(a, needed + b.labels);
  b = summed_down(b, needed + a.labels);
  const std::string shared = filtered(a.labels, b.labels, true);
  const std::string batch = filtered(shared, needed, true);
  const std::string inner = filtered(shared, needed, false);
  const std::string rows = filtered(a.labels, shared, false);
  const std::string columns = filtered(b.labels, shared, false);
  // A summed axis of size 1 broadcasts, which MatMul would not do.
  for (const char label : inner) {
    for (const auto& [x, other] : {std::pair{&a, &b}, {&b, &a}}) {
      const auto axis = static_cast<std::int64_t>(x->labels.find(label));
      if (x->tensor.size(axis).is(1))
        x->tensor = expand(x->tensor, joined({other->sizes({label}), Vals(x->tensor.rank() - axis - 1, 1)}));
    }
  }
  const auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    return reshape(x.in_order(batch + down + across),
                   joined({x.sizes(batch), {product(x.sizes(down)), product(x.sizes(across))}}));
  };
  const Val y = op("MatMul", {matrices(a, rows, inner), matrices(b, inner, columns)});
  return {reshape(y, joined({sublist(y.sizes(), 0, -2), a.sizes(rows), b.sizes(columns)})), batch + rows + columns};
}

/// Puts a digit for each of the `count` axes that `...` stands for, numbered from the last as they broadcast.
std::string without_ellipsis(std::string labels, std::int64_t count) {
  constexpr std::string_view digits = "9876543210";
  const std::size_t place = labels.find("...");
  if (place == std::string::npos) return labels;
  if (count < 0 || count > std::ssize(digits)) decline("its equation does not match its inputs");
  return labels.replace(place, 3, digits.substr(digits.size() - count));
}

Results einsum(const Call& call) {
  std::string equation = call["equation"].text();
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::vector<Labelled> operands;
  std::string all;
  std::int64_t most_unnamed = 0;
  for (const auto term : std::views::split(std::string_view(equation).substr(0, arrow), ',')) {
    const Val tensor = call[operands.size()];
    const std::int64_t unnamed = tensor.rank() + 3 - std::ranges::ssize(term);
    const std::string labels = without_ellipsis({term.begin(), term.end()}, unnamed);
    const auto is_repeated = [&](char label) { return std::ranges::count(labels, label) > 1; };
    if (std::ssize(labels) != tensor.rank() || std::ranges::any_of(labels, is_repeated)) decline("it takes a diagonal");
    if (std::ranges::count(term, '.') > 0) most_unnamed = std::max(most_unnamed, unnamed);
    operands.push_back({tensor, labels});
    all += labels;
  }
  std::string once = filtered(all, "0123456789", false);
  std::erase_if(once, [&](char label) { return std::ranges::count(all, label) > 1; });
  std::ranges::sort(once);
  const std::string wanted =
      without_ellipsis(arrow == std::string::npos ? "..." + once : equation.substr(arrow + 2), most_unnamed);

  Labelled result = operands.at(0);
  all.erase(0, result.labels.size());
  for (const Labelled& next : operands | std::views::drop(1)) {
    all.erase(0, next.labels.size());
    result = contracted(result, next, wanted + all);
  }
  return summed_down(result, wanted).in_order(wanted);
}

// sums.rules writes the other reductions in terms of these.
const BuiltInRules rules{Phase::legalize,
                         {{"CumProd", cumulative_product},
                          {"Einsum", einsum},
                          {"ReduceLogSumExp", reduce_chosen_axes},
                          {"ReduceMax", reduce_chosen_axes},
                          {"ReduceMean", reduce_chosen_axes},
                          {"ReduceMin", reduce_chosen_axes},
                          {"ReduceProd", reduce_chosen_axes},
                          {"ReduceSum", reduce_chosen_axes}}};

}  // namespace
}  // namespace suture
