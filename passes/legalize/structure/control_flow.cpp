// If, Loop and Scan as straight-line code. Code that the model might have skipped then always runs, so it must be
// unable to fail: while it is not live, its indices are 0 and its integer divisors are 1.

#include "passes/legalize/structure/control_flow.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/shapes/infer.hpp"
#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "ir/ops/traits.hpp"
#include "ir/search.hpp"
#include "passes/legalize/structure/nodes.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture::structure {
namespace {

constexpr std::int64_t max_iterations = 1024;
constexpr std::size_t max_nodes = 100'000;
/// How far `truth_of` looks into a condition.
constexpr int max_condition_depth = 8;

/// The value of a condition, if it is known. `i < 10 && x > 0` is known once `i` is 10.
std::optional<bool> truth_of(Val condition, int depth = max_condition_depth) {
  if (condition.is_none()) return true;
  if (condition.is_constant()) return condition.boolean();
  const Node* node = condition.producer();
  if (node == nullptr || depth == 0 || !condition.numel().is(1)) return std::nullopt;
  const auto input = [&](std::size_t index) { return truth_of(Val::of(node->input(index)), depth - 1); };
  if (node->is("Identity") || has_trait(*node, trait::reshapes)) return input(0);
  if (node->is("Not")) return input(0) ? std::optional(input(0) == false) : std::nullopt;
  if (node->is("And") && (input(0) == false || input(1) == false)) return false;
  if (node->is("Or") && (input(0) == true || input(1) == true)) return true;
  if (!node->is("Where")) return std::nullopt;
  if (const std::optional<bool> chosen = input(0)) return input(*chosen ? 1 : 2);
  return input(1) == input(2) ? input(1) : std::nullopt;
}

/// Whether a part of the condition is known, as a test of a counter would be.
bool may_become_known(Val condition, int depth = max_condition_depth) {
  if (condition.is_constant()) return true;
  const Node* node = condition.producer();
  if (node == nullptr || depth == 0 || node->input(0) == nullptr || node->input(0)->type.dtype != DType::boolean)
    return false;
  return std::ranges::any_of(node->inputs(), [&](Value* input) {
    return input != nullptr && input->type.dtype == DType::boolean && may_become_known(Val::of(input), depth - 1);
  });
}

/// When code is live. None stands for always.
Val narrowed(Val live, Val condition) {
  const Val scalar = reshape(condition, {});
  return live.is_none() ? scalar : live && scalar;
}

Val select(Val condition, Val a, Val b) {
  if (condition.is_none() || a.is_same(b)) return a;
  if (!a.type().is_ranked() || !b.type().is_ranked() || a.shape() != b.shape())
    decline(fmt::format("its result is {} or {}, depending on the data", a, b));
  return where(condition, a, b);
}

bool depends_on_sizes(Val condition) {
  return std::ranges::any_of(upstream({&condition.value()}, [](const Value&) { return true; }), [](const Node* node) {
    return has_trait(*node, trait::reads_shape) || !node->subgraphs().empty();
  });
}

/// Changes the inputs of `node`, which is the last one built, so that no values make it fail unless it is live.
void disarm(Node& node, Val live) {
  Builder& builder = Builder::current();
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    const Val input = Val::of(node.input(index));
    const Parameter* parameter = node.signature().input_at(index);
    if (input.is_none() || parameter == nullptr || !is_integer(input.type().dtype)) continue;
    if (index == 1 && (node.is("Div") || node.is("Mod"))) {
      if (input.is_constant() && std::ranges::count(input.integers(), 0) == 0) continue;
      node.set_input(index, &where(live, input, 1).value());
    } else if (parameter->name == "indices") {
      const Call call = Call::of(node);
      if (node.is("Gather") && is_within(input, call[0].dim(call["axis"].integer()))) continue;
      if (call[0].numel().is(0)) decline("it indexes an empty tensor in code that may be skipped");
      node.set_input(index, &where(live, input, 0).value());
    } else if (std::ranges::none_of(parameter->dtypes, is_floating) && !has_trait(node, trait::elementwise) &&
               !input.is_constant() && !input.type().contents) {
      decline(fmt::format("{} could fail in code that may be skipped", node.signature().name));
    }
  }
  builder.graph().move_before(builder.position(), node);
}

/// A size that a branch or a body computes with may be valid only where that code runs.
void require_safe_sizes(const Node& node, Val live) {
  for (const Value* output : node.outputs()) {
    const Type& type = output->type;
    if (output->uses().empty() && output->name.empty()) continue;
    if (type.is_ranked() && constant_sizes(*type.shape)) continue;
    if (type.is_ranked() && std::ranges::all_of(*type.shape, &Dim::is_named) && !depends_on_sizes(live)) continue;
    decline(fmt::format("{} gives {} in code that may be skipped, and could fail at those sizes", node.signature().name,
                        type));
  }
}

class Inliner {
 public:
  Vals run(const Call& call, Val live) {
    if (call.is("If")) return branch(call, live);
    return call.is("Loop") ? loop(call, live) : scan(call, live);
  }

 private:
  Vals branch(const Call& call, Val live) {
    const auto side = [&](const char* name, Val when) { return copy(*call.node, name, {}, when); };
    if (const std::optional<bool> known = truth_of(call[0])) return side(*known ? "then_branch" : "else_branch", live);
    const Val condition = reshape(call[0], {});
    Vals results = side("then_branch", narrowed(live, condition));
    const Vals others = side("else_branch", narrowed(live, !condition));
    for (std::size_t index = 0; index < results.size(); ++index)
      results[index] = select(condition, results[index], others.at(index));
    return results;
  }

  /// The carried values run on after an early exit, so that a counter among them stays known. Only the results stop.
  Vals loop(const Call& call, Val live) {
    const bool has_count = !call[0].is_none() && call[0].is_constant();
    const std::int64_t count = has_count ? call[0].integer() : INT64_MAX;
    Vals carried = sublist(call.arguments, 2);
    Vals results = carried;
    std::vector<Vals> stacked(call.output_count - std::min(call.output_count, carried.size()));
    Val condition = call[1];
    Val is_running;
    for (std::int64_t iteration = 0; iteration < count; ++iteration) {
      if (truth_of(condition) == false) break;
      require_few(iteration + 1);
      if (!has_count && !truth_of(condition) && !may_become_known(condition)) require_few(INT64_MAX);
      if (!truth_of(condition)) is_running = narrowed(is_running, condition);
      if (!has_count && !call[0].is_none()) is_running = narrowed(is_running, call[0] > iteration);
      if (!is_running.is_none() && !stacked.empty()) decline("the length of its result depends on the data");
      const Val flag = Tensor::from_ints(DType::boolean, {}, {1});
      const Vals outputs = copy(*call.node, "body", joined({{Val(iteration).as_tensor(), flag}, carried}),
                                is_running.is_none() ? live : narrowed(live, is_running));
      // ONNX Runtime follows the body's condition even if the Loop has none, and the standard does not.
      if (call[1].is_none() && truth_of(outputs.at(0)) != true) decline("only its body has a condition");
      condition = outputs.at(0);
      for (std::size_t index = 0; index < carried.size(); ++index) {
        carried[index] = outputs.at(1 + index);
        results[index] = select(is_running, carried[index], results[index]);
      }
      for (std::size_t index = 0; index < stacked.size(); ++index)
        stacked[index].push_back(outputs.at(1 + carried.size() + index));
    }
    for (const Vals& pieces : stacked) results.push_back(stack(pieces, 0));
    return results;
  }

  Vals scan(const Call& call, Val live) {
    if (call.signature->since_version < 9) decline("it has a batch axis");
    const std::int64_t input_count = call["num_scan_inputs"].integer();
    const Vals inputs = sublist(call.arguments, -input_count);
    Vals carried = sublist(call.arguments, 0, -input_count);
    const auto setting = [&](const char* name, std::size_t index) {
      return call[name].is_none() ? 0 : call[name].integers().at(index);
    };
    const std::int64_t count = inputs.at(0).fixed_dim(setting("scan_input_axes", 0));
    require_few(count);
    std::vector<Vals> stacked(call.output_count - std::min(call.output_count, carried.size()));
    for (std::int64_t iteration = 0; iteration < count; ++iteration) {
      Vals arguments = carried;
      for (std::size_t index = 0; index < inputs.size(); ++index) {
        const std::int64_t position = setting("scan_input_directions", index) == 0 ? iteration : count - 1 - iteration;
        arguments.push_back(gather(inputs[index], setting("scan_input_axes", index), position));
      }
      const Vals outputs = copy(*call.node, "body", arguments, live);
      carried = sublist(outputs, 0, std::ssize(carried));
      for (std::size_t index = 0; index < stacked.size(); ++index)
        stacked[index].push_back(outputs.at(carried.size() + index));
    }
    for (std::size_t index = 0; index < stacked.size(); ++index) {
      if (setting("scan_output_directions", index) != 0) std::ranges::reverse(stacked[index]);
      carried.push_back(stack(stacked[index], setting("scan_output_axes", index)));
    }
    return carried;
  }

  static void require_few(std::int64_t iterations) {
    if (iterations > max_iterations)
      decline(fmt::format("it is not known to end within {} iterations, the most that are unrolled", max_iterations));
  }

  Vals copy(const Node& owner, std::string_view name, const Vals& arguments, Val live) {
    const Graph* graph = owner.subgraph(name);
    if (graph == nullptr || graph->inputs().size() != arguments.size()) decline("its subgraph does not fit its inputs");
    for (std::size_t index = 0; index < arguments.size(); ++index)
      copies_[graph->inputs()[index]] = &arguments[index].value();
    for (const Value* weight : graph->initializers()) {
      if (!copies_.contains(weight))
        copies_[weight] = &Builder::current().graph().add_initializer(weight->name, *weight->initializer());
    }
    for (Node& node : *graph) copy(node, live);
    Vals results;
    for (Value* output : graph->outputs()) results.push_back(copy_of(output));
    return results;
  }

  void copy(Node& node, Val live) {
    if (++node_count_ > max_nodes) decline(fmt::format("it would become more than {} nodes", max_nodes));
    if (!node.is_standard() || node.attribute("seed") != nullptr)
      decline(fmt::format("the {} in it cannot be copied", node.signature().name));
    if (!live.is_none() && !node.subgraphs().empty()) return inline_nested(node, live);
    Node& added = clone_before(Builder::current().position(), node, copies_);
    // The sizes that a body states are those of any one iteration, and must not be taken as equal across them.
    for (const Subgraph& inner : added.subgraphs()) {
      for (Value* value : inputs_and_results(*inner.graph)) value->type = {};
    }
    if (!live.is_none()) disarm(added, live);
    if (const auto contradiction = infer_node(added))
      decline(fmt::format("the {} in it would fail: {}", node.signature().name, *contradiction));
    if (!live.is_none()) require_safe_sizes(added, live);
  }

  void inline_nested(Node& node, Val live) {
    Call call = Call::of(node);
    if (!call.is("If") && !call.is("Loop") && !call.is("Scan"))
      decline(fmt::format("the {} in it cannot be copied", node.signature().name));
    std::ranges::transform(node.inputs(), call.arguments.begin(), [&](Value* input) { return copy_of(input); });
    const Vals results = run(call, live);
    for (const Value* output : node.outputs()) copies_[output] = &results.at(output->index()).value();
  }

  Val copy_of(Value* value) const { return Val::of(copies_.contains(value) ? copies_.at(value) : value); }

  ValueMap copies_;
  std::size_t node_count_ = 0;
};

const BuiltInRules rules{Phase::legalize,
                         {{"If", inline_control_flow}, {"Loop", inline_control_flow}, {"Scan", inline_control_flow}}};

}  // namespace

Results inline_control_flow(const Call& call) {
  if (!call.is("If") && !call.is("Loop") && !call.is("Scan")) return Results::no_match();
  const Vals results = Inliner().run(call, {});
  if (results.size() < call.output_count) decline("its subgraph does not fit its outputs");
  return Results::of(results);
}

}  // namespace suture::structure
