// Interval arithmetic over the nodes that compute a tensor.
#include "rewrite/builder/bounds.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/traits.hpp"
#include "rewrite/builder/promotion.hpp"

namespace suture {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Interval {
  double low = -infinity;
  double high = infinity;

  Interval joined(Interval other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
  bool is_finite() const { return std::isfinite(low) && std::isfinite(high); }
};
constexpr Interval nothing{infinity, -infinity};

Interval truth(bool always, bool never) { return {always ? 1.0 : 0.0, never ? 0.0 : 1.0}; }

Interval range_of(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  return is_integer(dtype) ? Interval{lowest(dtype).real(), highest(dtype).real()} : Interval{};
}

/// The bounds after rounding to `dtype`, in which a float overflows and an integer wraps around.
Interval within(Interval exact, DType dtype) {
  if (!is_floating(dtype)) {
    const Interval all = range_of(dtype);
    return exact.low >= all.low && exact.high <= all.high ? exact : all;
  }
  const FloatLimits limits = float_limits(dtype);
  const double limit = limits.max * (1 + (limits.epsilon / 8));
  return {exact.low >= -limit ? exact.low : -infinity, exact.high <= limit ? exact.high : infinity};
}

/// Which elements are bounded: all, or those at the start of the last axis.
enum class Part : std::uint8_t { whole, first_column };

Interval bounds_of(const Tensor& tensor, Part part) {
  if (!tensor.has_numbers()) return {};
  const Reals numbers = tensor.reals();
  const std::size_t step = part == Part::whole || tensor.shape().empty() ? 1 : tensor.shape().back();
  Interval found = nothing;
  for (std::size_t index = 0; index < numbers.size(); index += step) {
    if (std::isnan(numbers[index])) return {};
    found = found.joined({numbers[index], numbers[index]});
  }
  return found;
}

class Bounds {
 public:
  Interval of(const Value* value, Part part) {
    const Type& type = value->type;
    if (!type.is_ranked()) return {};
    if (const Tensor* tensor = value->constant()) return bounds_of(*tensor, part);
    if (type.contents && type.contents->size() == 1 && type.contents->front().lower_bound() >= 0) {
      const Dim size = type.contents->front();
      return {static_cast<double>(size.lower_bound()), std::min(static_cast<double>(size.upper_bound()), max_size)};
    }
    if (value->producer() == nullptr || ++visits_ > max_visits) return range_of(type.dtype);
    if (value->producer()->is("TopK") && value->index() == 1) return {0, max_size};
    return within(of_result(*value->producer(), part), type.dtype);
  }

 private:
  static constexpr int max_visits = 256;
  /// No axis is this long, and sums of such sizes do not overflow.
  static constexpr double max_size = 0x1p48;

  Interval of_result(const Node& node, Part part) {
    if (node.is("ConstantOfShape")) {
      const auto* value = node.attribute<Tensor>("value");
      return value != nullptr ? bounds_of(*value, Part::whole) : Interval{0, 0};
    }
    if (node.is("Range")) {
      const Interval start = of(node.input(0), Part::whole);
      return part == Part::first_column ? start : start.joined(of(node.input(1), Part::whole));
    }
    if (has_trait(node, trait::finds_positions)) return {0, max_size};
    if (node.is("Trilu")) return of_triangle(node, part);
    if (has_trait(node, trait::moves_data)) return of(node.input(0), keeps_first_column(node) ? part : Part::whole);
    if (node.is("Concat")) {
      Interval all = nothing;
      for (const Value* input : node.inputs()) all = all.joined(of(input, Part::whole));
      return all;
    }
    return has_trait(node, trait::elementwise) ? of_elementwise(node, part) : Interval{};
  }

  static bool keeps_first_column(const Node& node) {
    const Type& from = node.input(0)->type;
    if (node.is("Expand") || node.is("Identity") || node.is("Tile")) return true;
    if (!from.is_ranked() || from.shape->empty() || !node.output().type.shape || node.output().type.shape->empty())
      return false;
    return has_trait(node, trait::reshapes) && from.shape->back() == node.output().type.shape->back();
  }

  /// The first column is all zeros above a diagonal that starts to its right, and whole below one that starts in it.
  Interval of_triangle(const Node& node, Part part) {
    const Interval diagonal = node.input(1) != nullptr ? of(node.input(1), Part::whole) : Interval{0, 0};
    const bool is_upper = node.attribute_or<std::int64_t>("upper", 1) != 0;
    if (part == Part::first_column && is_upper && diagonal.low >= 1) return {0, 0};
    const Interval kept = of(node.input(0), part);
    return part == Part::first_column && !is_upper && diagonal.low >= 0 ? kept : kept.joined({0, 0});
  }

  Interval of_elementwise(const Node& node, Part part) {
    const Interval a = of(node.input(0), part);
    if (node.is("Cast")) return converted(a, node.input(0)->type.dtype, node.output().type.dtype);
    if (node.is("Abs") && is_floating(node.output().type.dtype)) return {0, std::max(-a.low, a.high)};
    if (node.is("Not")) return {1 - a.high, 1 - a.low};
    if (node.inputs().size() < 2 || node.input(1) == nullptr) return {};
    const Interval b = of(node.input(1), part);
    if (node.is("Where")) {
      if (a.low == 1) return b;
      return a.high == 0 ? of(node.input(2), part) : b.joined(of(node.input(2), part));
    }
    if (node.is("And")) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (node.is("Or")) return {std::max(a.low, b.low), std::max(a.high, b.high)};
    if (node.is("Mod") && b.low >= 0 && node.attribute_or<std::int64_t>("fmod", 0) == 0) return {0, b.high};
    if (!a.is_finite() || !b.is_finite()) return {};
    if (node.is("Add")) return {a.low + b.low, a.high + b.high};
    if (node.is("Sub")) return {a.low - b.high, a.high - b.low};
    if (node.is("Mul")) {
      const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return {low, high};
    }
    // Rounding could tip a comparison of floats.
    return is_floating(node.input(0)->type.dtype) ? Interval{} : compared(node, a, b);
  }

  static Interval converted(Interval x, DType from, DType to) {
    if (is_floating(from) && !is_floating(to)) return {};
    return to == DType::boolean ? truth(x.low > 0 || x.high < 0, x.low == 0 && x.high == 0) : x;
  }

  static Interval compared(const Node& node, Interval a, Interval b) {
    if (node.is("Greater") || node.is("GreaterOrEqual")) std::swap(a, b);
    if (node.is("Less") || node.is("Greater")) return truth(a.high < b.low, a.low >= b.high);
    if (node.is("LessOrEqual") || node.is("GreaterOrEqual")) return truth(a.high <= b.low, a.low > b.high);
    return {};
  }

  int visits_ = 0;
};

}  // namespace

double lower_bound(Val x) { return Bounds().of(&x.value(), Part::whole).low; }
double lower_bound_of_first_column(Val x) { return Bounds().of(&x.value(), Part::first_column).low; }

}  // namespace suture
