#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/example_recorder.hpp"
#include "ir/inline_functions.hpp"
#include "passes/repair/dtypes.hpp"
#include "passes/repair/repair.hpp"

namespace suture {
namespace {

/// Whether the declaration is false, or is true only at one size of the inputs.
bool is_stale(const Type& declared, const Type& actual) {
  if (contradicts(declared, actual)) return true;
  if (!declared.shape || !actual.shape) return false;
  return !std::ranges::equal(*declared.shape, *actual.shape, [](Dim said, Dim known) {
    return !said.is_constant() || known.is_constant() || !known.is_named();
  });
}

std::string difference(const Type& declared, const Type& actual) {
  return fmt::format("it is declared {}, but is {}", declared, actual);
}

using Declarations = std::vector<std::pair<const Value*, Type>>;

/// The declared types of the values inside the model. Outputs have their declarations in their slots.
Declarations declarations_in(Graph& main) {
  Declarations found;
  const auto add = [&](const Value* value) {
    if (value->type.kind != Type::Kind::unknown && !value->is_graph_output()) found.emplace_back(value, value->type);
  };
  walk_graphs(main, [&](const Graph& graph) {
    if (&graph != &main) std::ranges::for_each(graph.inputs(), add);
    for (const Node& node : graph) std::ranges::for_each(node.outputs(), add);
  });
  return found;
}

void forget_stale_outputs(Graph& graph, FaultLog& log) {
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    OutputSlot& slot = graph.output_slot(index);
    const Type& actual = graph.outputs()[index]->type;
    if (!is_stale(slot.declared, actual)) continue;
    log.repair(graph.owner() != nullptr ? fault::stale_value_info : fault::output_type, "output " + slot.name,
               difference(slot.declared, actual));
    // Where only the dtype was wrong and inference knows no shape, the declared one is all there is.
    Type kept = actual;
    if (!kept.shape) kept.shape = slot.declared.shape;
    slot.declared = std::move(kept);
  }
}

/// MXNet gives PRelu one slope per channel as a vector, which ONNX lines up with the last axis instead.
bool has_channel_slopes(const Node& node) {
  constexpr int opset_of_broadcasting = 7;
  if (!node.is("PRelu") || node.signature().since_version < opset_of_broadcasting) return false;
  const Tensor* slope = node.input(0) && node.input(1) ? node.input(1)->constant() : nullptr;
  return slope != nullptr && slope->shape().size() == 1 && slope->element_count() > 1;
}

void align_slopes(Node& node, FaultLog& log) {
  const Tensor slope = *node.input(1)->constant();
  const Dim count = slope.element_count();
  const auto& shape = node.input(0)->type.shape;
  if (!shape || shape->size() < 3 || (*shape)[1] != count || shape->back() == count || !shape->back().is_named())
    return;
  log.repair(fault::prelu_slope, place_of(node), "it has a slope per channel, but they line up with the last axis");
  const RecordedExample example(log.examples(), fault::prelu_slope.name, node);
  Ints sizes(shape->size() - 1, 1);
  sizes.front() = slope.element_count();
  Value& old = *node.input(1);
  if (old.producer() == nullptr && old.uses().size() == 1) return old.set_initializer(slope.reshaped(sizes));
  node.set_input(1, &node.graph().add_initializer("", slope.reshaped(sizes)));
}

/// Converters to float16 narrow the empty tensor that stands for the absent scales of a Resize, or cast it back.
/// Runtimes take scales for absent only if they are an empty float32 constant.
bool has_converted_scales(const Node& node) {
  const Value* scales = node.is("Resize") && node.input(3) != nullptr ? node.input(2) : nullptr;
  return scales != nullptr && scales->type.shape == Shape{0} &&
         (scales->constant() == nullptr || scales->type.dtype != DType::float32);
}

void restore_scales(Node& node, FaultLog& log) {
  log.repair(fault::operand_dtype, place_of(node), "its empty scales are no float32 constant");
  node.set_input(2, &node.graph().add_initializer("", Tensor::from_reals(DType::float32, {0}, {})));
}

/// Keeps the shapes that inference cannot find by itself, such as those that a lowering stated.
void infer_again(Node& node) {
  std::vector<std::optional<Shape>> known;
  for (const Value* output : node.outputs()) known.push_back(output->type.shape);
  infer_node(node);
  for (Value* output : node.outputs()) {
    if (output->type.is_tensor() && !output->type.shape) output->type.shape = std::move(known[output->index()]);
  }
}

/// One walk, since each repair changes the types that the next one sees.
void repair_in_order(Graph& graph, DtypeRepair& dtypes, FaultLog& log) {
  for (Node& node : graph) {
    if (!node.is_standard()) continue;
    if (has_converted_scales(node)) restore_scales(node, log);
    dtypes.repair_inputs(node);
    if (has_channel_slopes(node)) align_slopes(node, log);
    infer_again(node);
    if (node.subgraphs().empty()) continue;
    for (const Subgraph& inner : node.subgraphs()) repair_in_order(*inner.graph, dtypes, log);
    dtypes.repair_subgraph_outputs(node);
    infer_again(node);
  }
}

/// A repair that depends on types cannot be made inside a function, whose callers may differ.
bool inline_faulty_functions(Model& model, const std::vector<Contradiction>& contradictions, Report& report) {
  std::set<const Function*> faulty;
  for (const Contradiction& each : contradictions) faulty.insert(model.function_called_by(*each.node));
  faulty.erase(nullptr);
  if (faulty.empty()) return false;
  report.changes["inline_function"] += faulty.size();
  inline_functions(model, [&](const Function& function) { return faulty.contains(&function); });
  return true;
}

}  // namespace

std::vector<Contradiction> repair_types(Model& model, InferOptions::Existing existing, FaultLog& log) {
  Graph& graph = *model.graph;
  const Declarations declarations =
      existing == InferOptions::Existing::distrust ? declarations_in(graph) : Declarations{};
  std::vector<Contradiction> contradictions = infer_model(model, {existing});
  bool is_suspect = !contradictions.empty();
  walk(graph, [&](const Node& node) {
    is_suspect =
        is_suspect || has_operand_of_wrong_dtype(node) || has_channel_slopes(node) || has_converted_scales(node);
  });
  if (is_suspect) {
    DtypeRepair dtypes(model, log);
    do {
      repair_in_order(graph, dtypes, log);
      contradictions = infer_model(model, {existing});
    } while (inline_faulty_functions(model, contradictions, log.report()));
    dtypes.restore_outputs(graph);
  }

  for (const auto& [value, declared] : declarations) {
    if (is_stale(declared, value->type)) {
      log.repair(fault::stale_value_info, "value " + value->name, difference(declared, value->type));
    }
  }
  walk_graphs(graph, [&](Graph& each) { forget_stale_outputs(each, log); });
  return contradictions;
}

}  // namespace suture
