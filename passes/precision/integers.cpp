// Narrows int64 to int32 where bounds on the numbers prove that they fit. Nothing is assumed of an int64 input, or of a
// size that is dynamic.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "ir/ops/traits.hpp"
#include "passes/precision/recast.hpp"

namespace suture::editing {
namespace {

/// Doubles hold the integers that matter here exactly, and do not overflow.
struct Bounds {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  bool fits() const { return low >= -0x1p31 && high < 0x1p31; }
  double magnitude() const { return std::max(-low, high); }
  Bounds operator|(Bounds other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

constexpr Bounds no_numbers{HUGE_VAL, -HUGE_VAL};

Bounds spanning(const Reals& numbers) {
  if (numbers.empty()) return {0, 0};
  const auto [low, high] = std::ranges::minmax(numbers);
  return {low, high};
}

Bounds bounds_of(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  if (!is_integer(dtype) || bit_width(dtype) > 32) return {};
  const double count = std::exp2(bit_width(dtype));
  return is_unsigned(dtype) ? Bounds{0, count - 1} : Bounds{-count / 2, (count / 2) - 1};
}

/// Of an index into any axis of the value, or into all its elements.
Bounds index_bounds(const Value& value) {
  const std::optional<Ints> sizes = value.type.shape ? constant_sizes(*value.type.shape) : std::nullopt;
  return sizes ? Bounds{0, static_cast<double>(element_count(*value.type.shape).upper_bound())} : Bounds{};
}

Bounds axis_bounds(const Node& node) {
  const std::optional<Shape>& shape = node.input(0)->type.shape;
  if (!shape) return {};
  const auto axis = node.attribute_or<std::int64_t>("axis", -1);
  const std::int64_t position = axis < 0 ? axis + std::ssize(*shape) : axis;
  if (position < 0 || position >= std::ssize(*shape)) return {};
  return {0, static_cast<double>((*shape)[position].upper_bound())};
}

class Analysis {
 public:
  Bounds of(const Value* value) const {
    if (value == nullptr) return {};
    const auto found = known_.find(value);
    return found != known_.end() ? found->second : bounds_of(value->type.dtype);
  }

  void learn(const Value& value) {
    if (value.type.dtype != DType::int64 || value.is_graph_input()) return;
    if (const Tensor* tensor = held_by(value)) {
      known_[&value] = spanning(tensor->reals());
    } else if (value.type.contents) {
      Reals ends;
      for (const Dim each : *value.type.contents)
        ends.insert(ends.end(), {static_cast<double>(each.lower_bound()), static_cast<double>(each.upper_bound())});
      known_[&value] = spanning(ends);
    } else if (value.producer() != nullptr) {
      known_[&value] = result(*value.producer(), value.index());
    }
  }

 private:
  Bounds result(const Node& node, std::size_t index) const {
    const std::string& op = node.signature().name;
    const Bounds a = of(node.input(0));
    const Bounds b = of(node.input(1));
    if (op == "ArgMax" || op == "ArgMin" || (op == "TopK" && index == 1)) return axis_bounds(node);
    if (op == "NonZero") return index_bounds(*node.input(0));
    if (op == "Where") return b | of(node.input(2));
    if (op == "Concat" || op == "Max" || op == "Min") {
      Bounds all = no_numbers;
      for (const Value* input : node.inputs()) all = all | of(input);
      return all;
    }
    if (op == "Clip" && b.fits() && of(node.input(2)).fits()) return b | of(node.input(2));
    if (op == "Mod" && b.fits()) return {-b.magnitude(), b.magnitude()};
    // A reduction of nothing gives the limit of the dtype.
    if (!a.fits() || (has_trait(node, trait::reduction) && !index_bounds(*node.input(0)).fits())) return {};
    if (has_trait(node, trait::moves_data | trait::picks_from_first) || op == "Cast") return a;
    if (op == "Neg" || op == "Abs" || op == "Div") return {-a.magnitude(), a.magnitude()};
    if (op == "CumSum" || op == "ReduceSum") {
      const double count = index_bounds(*node.input(0)).high;
      return std::isfinite(count) ? spanning({0, a.low * count, a.high * count}) : Bounds{};
    }
    if (!b.fits()) return {};
    if (op == "Add") return {a.low + b.low, a.high + b.high};
    if (op == "Sub") return {a.low - b.high, a.high - b.low};
    if (op == "Mul") return spanning({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    return op == "Range" ? a | b : Bounds{};
  }

  std::unordered_map<const Value*, Bounds> known_;
};

bool is_wide(const Value* value) { return value != nullptr && value->type.dtype == DType::int64; }

/// Runtimes follow sizes through a graph before it runs, and ONNX Runtime takes all of them for int64.
bool reads_sizes(const Node& node) {
  return has_trait(node, trait::reads_shape) || std::ranges::any_of(node.inputs(), [](const Value* input) {
           return is_wide(input) && input->constant() == nullptr && input->type.contents &&
                  input->type.shape->size() < 2;
         });
}

/// Whether every int64 that would be narrowed fits.
bool is_safe(const Node& node, const Analysis& bounds) {
  for (std::size_t index = 0; index < node.inputs().size() && !node.is("Cast"); ++index) {
    const Parameter* parameter = node.signature().input_at(index);
    const bool stays = parameter != nullptr && std::ranges::count(parameter->dtypes, DType::int32) == 0;
    if (is_wide(node.input(index)) && !stays && !bounds.of(node.input(index)).fits()) return false;
  }
  return std::ranges::all_of(node.outputs(),
                             [&](const Value* output) { return !is_wide(output) || bounds.of(output).fits(); });
}

/// Skips the nodes whose results would only be cast back, as the arithmetic on shapes would.
void skip_round_trips(const std::vector<const Node*>& order, Recast& recast) {
  for (const Node* node : order | std::views::reverse) {
    const auto is_useful = [&](const Value* output) {
      return !is_wide(output) || std::ranges::any_of(output->uses(), [&](const Use& use) {
        return recast.is_wanted_by(use) || use.user->is("Cast");
      });
    };
    if (std::ranges::none_of(node->outputs(), is_useful)) recast.nodes.erase(node);
  }
}

}  // namespace

void apply(const Editor& editor, const edits::NarrowInt64& edit) {
  editor.prune();
  // The bounds of a function's values are known only where it is called.
  editor.inline_functions([](const Node& node) {
    return std::ranges::any_of(
               node.outputs(),
               [](const Value* output) { return output->constant() && output->constant()->dtype() == DType::int64; }) ||
           node.attribute_or<std::int64_t>("to", 0) == static_cast<std::int64_t>(DType::int64);
  });
  Graph& graph = editor.graph();
  Analysis bounds;
  walk_graphs(graph, [&](const Graph& each) {
    for (const Value* weight : each.initializers()) bounds.learn(*weight);
  });
  Recast recast{{DType::int64}, DType::int32};
  std::vector<const Node*> order;
  std::size_t unproven = 0;
  walk(graph, [&](const Node& node) {
    for (const Value* output : node.outputs()) bounds.learn(*output);
    const auto is_plain = [](const Value* value) { return value == nullptr || value->type.is_tensor(); };
    const bool is_candidate = node.is_standard() && node.subgraphs().empty() && !reads_sizes(node) &&
                              std::ranges::all_of(node.inputs(), is_plain) &&
                              std::ranges::all_of(node.outputs(), is_plain) &&
                              recast.can_convert(node, editor.context.target);
    if (!is_candidate) return;
    if (!is_safe(node, bounds)) return void(++unproven);
    recast.nodes.insert(order.emplace_back(&node));
  });
  for (std::size_t index = 0; index < graph.outputs().size() && !edit.keep_io; ++index) {
    if (is_wide(graph.outputs()[index]) && bounds.of(graph.outputs()[index]).fits()) recast.outputs.insert(index);
  }
  skip_round_trips(order, recast);
  apply_recast(editor, recast);
  if (unproven == 0) return;
  editor.report.note(
      fmt::format("int64 stays in {} of the nodes, as their numbers may not fit. If those of an input do, first pass "
                  "--input NAME:int32.",
                  unproven));
}

}  // namespace suture::editing
