// Reductions, and the products that sum over an axis.
#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>
#include <utility>

#include "analysis/shapes/contents.hpp"
#include "analysis/shapes/handlers.hpp"

namespace suture::inference {
namespace {

Shape reduced_shape(const Shape& input, const std::vector<bool>& reduced, bool keeps_axes) {
  Shape shape;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (!reduced[axis] || keeps_axes) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return shape;
}

void reduce(Site& site) {
  const bool keeps_axes = site.integer("keepdims", 1) != 0;
  const std::optional<Dims> given = site.has("axes") ? site.elements("axes") : Dims{};
  const bool takes_all = given && given->empty() && site.integer("noop_with_empty_axes") == 0;
  if (takes_all && !keeps_axes) return site.set_shape({});
  if (!site.has_shape(0)) return;
  const std::size_t rank = site.rank();
  if (const auto axes = given ? constant_sizes(*given) : std::nullopt) {
    site.set_shape(
        reduced_shape(site.shape(), takes_all ? std::vector(rank, true) : axis_mask(*axes, rank), keeps_axes));
  } else if (keeps_axes || given) {
    site.set_shape(fresh_shape(keeps_axes ? rank : rank - given->size()));
  }
}

/// Follows the contents where they all go into one element.
template <Dim (*combine)(Dim, Dim)>
void reduce_contents(Site& site) {
  reduce(site);
  if (!site.contents() || site.contents()->empty()) return;
  Dim result = site.contents()->front();
  for (const Dim element : std::span(*site.contents()).subspan(1)) result = combine(result, element);
  site.set_contents({result});
}

Dim sum(Dim a, Dim b) { return a + b; }
Dim product(Dim a, Dim b) { return a * b; }

void arg_reduce(Site& site) {
  const std::vector<bool> reduced = axis_mask({site.integer("axis")}, site.rank());
  site.set_shape(reduced_shape(site.shape(), reduced, site.integer("keepdims", 1) != 0));
}

void matmul(Site& site) {
  const std::size_t second = site.node.is("QLinearMatMul") ? 3 : 1;
  if (!site.has_shape(second)) return;
  const Shape& a = site.shape();
  const Shape& b = site.shape(second);
  if (a.empty() || b.empty()) reject("a 0-d tensor cannot be a factor");
  site.same(a.back(), b[b.size() - std::min<std::size_t>(b.size(), 2)]);
  const auto batch = [](const Shape& shape) {
    return axes_between(shape, 0, std::max<std::size_t>(shape.size(), 2) - 2);
  };
  Shape shape = broadcast_shapes(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  site.set_shape(std::move(shape));
}

void gemm(Site& site) {
  const auto matrix = [&](std::size_t input, std::string_view transposed) {
    const Shape shape = site.has_shape(input) ? site.shape(input) : fresh_shape(2);
    if (shape.size() != 2) reject("{} is no matrix", shape_text(shape));
    return site.integer(transposed) != 0 ? std::pair(shape[1], shape[0]) : std::pair(shape[0], shape[1]);
  };
  const auto [rows, inner] = matrix(0, "transA");
  const auto [other_inner, columns] = matrix(1, "transB");
  site.same(inner, other_inner);
  if (site.has_shape(2)) broadcast_shapes({rows, columns}, site.shape(2));
  site.set_shape({rows, columns});
}

/// The sizes that the operands of an Einsum give to its letters and to its ellipsis.
class Subscripts {
 public:
  void add(std::string_view term, const Shape& shape) {
    const std::size_t letters = term.size() - std::ranges::count(term, '.');
    if (letters > shape.size() || (letters == term.size() && letters != shape.size())) {
      reject("the subscripts \"{}\" do not fit {}", term, shape_text(shape));
    }
    std::size_t axis = 0;
    for (const char letter : term) {
      if (letter == '.') {
        const std::size_t begin = std::exchange(axis, axis + shape.size() - letters);
        // Unlike NumPy's, ONNX's may not broadcast over ranks, and its own inference crashes on some that do.
        if (std::exchange(has_ellipsis_, true) && ellipsis_.size() != axis - begin)
          reject("its ellipses stand for {} and for {} axes, which must be equal", ellipsis_.size(), axis - begin);
        ellipsis_ = broadcast_shapes(ellipsis_, axes_between(shape, begin, axis));
      } else {
        auto& [size, count] = letters_.try_emplace(letter, 1, 0).first->second;
        size = broadcast_shapes({size}, {shape.at(axis++)}).front();
        ++count;
      }
    }
  }

  std::string implicit_result() const {
    std::string term = ".";
    for (const auto& [letter, seen] : letters_) {
      if (seen.second == 1) term += letter;
    }
    return term;
  }

  Shape shape_of(std::string_view term) const {
    Shape shape;
    for (const char letter : term)
      shape = concatenated(shape, letter == '.' ? ellipsis_ : Shape{letters_.at(letter).first});
    return shape;
  }

 private:
  /// The size of each, and how often it was seen.
  std::map<char, std::pair<Dim, int>> letters_;
  Shape ellipsis_;
  bool has_ellipsis_ = false;
};

/// Letters, with at most one `...` among them.
bool is_term(std::string_view term) {
  const auto letters = std::ranges::count_if(term, [](unsigned char c) { return std::isalpha(c) != 0; });
  return std::ssize(term) - letters == (term.find("...") == std::string_view::npos ? 0 : 3);
}

bool is_equation(std::string_view equation, std::size_t operand_count) {
  const std::size_t arrow = equation.find("->");
  if (arrow != std::string_view::npos && !is_term(equation.substr(arrow + 2))) return false;
  const std::string_view operands = equation.substr(0, arrow);
  const auto is_operand = [](const auto& term) { return is_term({term.begin(), term.end()}); };
  return std::cmp_equal(std::ranges::count(operands, ',') + 1, operand_count) &&
         std::ranges::all_of(std::views::split(operands, ','), is_operand);
}

void einsum(Site& site) {
  std::string equation = site.text("equation");
  std::erase(equation, ' ');
  if (!is_equation(equation, site.input_count()))
    reject("{:?} is no equation for {} operands", equation, site.input_count());
  // One dot stands for the ellipsis.
  equation.erase(std::ranges::unique(equation, [](char a, char b) { return a == '.' && b == '.'; }).begin(),
                 equation.end());
  const std::size_t arrow = equation.find("->");
  std::string_view rest = std::string_view(equation).substr(0, arrow);
  Subscripts subscripts;
  for (std::size_t input = 0; input < site.input_count(); ++input) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    if (!site.has_shape(input) && term.find('.') != std::string_view::npos) return;
    subscripts.add(term, site.has_shape(input) ? site.shape(input) : fresh_shape(term.size()));
  }
  site.set_shape(
      subscripts.shape_of(arrow == std::string::npos ? subscripts.implicit_result() : equation.substr(arrow + 2)));
  forget_disputed_sizes(site);
}

}  // namespace

Handlers reduction_handlers() {
  return {
      {trait::reduction, 0, reduce},
      {"ReduceSum", 0, reduce_contents<sum>},
      {"ReduceProd", 0, reduce_contents<product>},
      {"ReduceMin", 0, reduce_contents<min>},
      {"ReduceMax", 0, reduce_contents<max>},
      {"ArgMax ArgMin", 1, arg_reduce},
      {"MatMul MatMulInteger QLinearMatMul", 1, matmul},
      {"Gemm", 0, gemm},
      {"Einsum", 0, einsum},
  };
}

}  // namespace suture::inference
