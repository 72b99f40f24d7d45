// A Reshape to [1, -1] may be intended, so it is changed only on evidence: the shapes do not work out for a larger
// batch as the model is, and do once every such Reshape keeps the batch. Both are tried on a copy.
// Any other size that an exporter has baked into a Reshape is only noted.

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_set>

#include "analysis/shapes/infer.hpp"
#include "diagnostics/example_recorder.hpp"
#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "ir/dead_code.hpp"
#include "ir/ops/traits.hpp"
#include "ir/search.hpp"
#include "passes/repair/repair.hpp"

namespace suture {
namespace {

/// The dynamic first axes of the inputs.
Shape batch_sizes(const Graph& graph) {
  Shape sizes;
  for (const Value* input : graph.inputs()) {
    const auto& shape = input->type.shape;
    if (shape && !shape->empty() && !shape->front().is_constant()) sizes.push_back(shape->front());
  }
  return sizes;
}

/// What a constant holds, also after the Unsqueeze that makes a list of a size.
Ints constant_sizes_in(const Value* value) {
  if (value != nullptr && value->producer() != nullptr && value->producer()->is("Unsqueeze")) {
    value = value->producer()->input(0);
  }
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  return tensor != nullptr && tensor->dtype() == DType::int64 ? tensor->ints() : Ints{};
}

/// The Concat that puts the target of a Reshape together at run time, or null.
Node* assembler_of(const Node& reshape) {
  Node* producer = reshape.input(1)->producer();
  return producer != nullptr && producer->is("Concat") ? producer : nullptr;
}

/// The constant sizes that the target of a Reshape begins with.
Ints leading_sizes(const Node& reshape) {
  const Node* concat = assembler_of(reshape);
  return constant_sizes_in(concat != nullptr ? concat->input(0) : reshape.input(1));
}

bool reshapes_to_one(const Node& node) {
  if (!node.is("Reshape") || node.input(0) == nullptr || node.input(1) == nullptr) return false;
  const Ints sizes = leading_sizes(node);
  const bool has_true_zero = node.attribute_or<std::int64_t>("allowzero", 0) != 0 && std::ranges::count(sizes, 0) > 0;
  return !sizes.empty() && sizes.front() == 1 && !has_true_zero;
}

/// A 0 in a target copies the size. The target may have other readers, so the Reshape gets one of its own.
void keep_batch(Node& reshape) {
  Ints sizes = leading_sizes(reshape);
  sizes.front() = 0;
  Value* target = &reshape.graph().add_initializer("", Tensor::from_ints(DType::int64, {std::ssize(sizes)}, sizes));
  if (const Node* concat = assembler_of(reshape)) {
    ValueMap copies;
    Node& copy = clone_before(reshape, *concat, copies);
    copy.set_input(0, target);
    infer_node(copy);
    target = &copy.output();
  }
  reshape.set_input(1, target);
  reshape.remove_attribute("allowzero");
}

enum class Outcome : std::uint8_t {
  fails,
  /// It runs, but an output that is declared with the batch axis has a first size of 1.
  loses_batch,
  works,
};

Outcome outcome_for_batch(const Model& model, const Shape& batches, std::int64_t size) {
  const auto resized = [&](Dim dim) { return std::ranges::count(batches, dim) > 0 ? Dim(size) : dim; };
  Model copy = clone(model);
  const Graph& graph = *copy.graph;
  for (Value* input : graph.inputs()) {
    if (auto& shape = input->type.shape) std::ranges::transform(*shape, shape->begin(), resized);
  }
  if (!infer_model(copy).empty()) return Outcome::fails;
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    const auto& declared = graph.output_slot(index).declared.shape;
    const auto& actual = graph.outputs()[index]->type.shape;
    if (!declared || !actual || declared->empty() || actual->empty() || declared->front().is_constant()) continue;
    if (resized(declared->front()) == size && actual->front() == 1) return Outcome::loses_batch;
  }
  return Outcome::works;
}

/// Whether keeping the batch in this Reshape changes only the shapes of the outputs, and none of their numbers.
bool only_changes_shapes(Node& reshape) {
  const auto is_wide_constant = [](const Value* input) {
    return input != nullptr && input->constant() != nullptr && input->constant()->element_count() > 1;
  };
  return reshape.graph().owner() == nullptr &&
         std::ranges::all_of(downstream(reshape, [](const Node&) { return true; }), [&](const Node* node) {
           return node->is_exit() || has_trait(*node, trait::reshapes) ||
                  (has_trait(*node, trait::elementwise) && std::ranges::none_of(node->inputs(), is_wide_constant));
         });
}

/// Makes each Reshape keep the batch that would lose it, and returns their positions in the order of `walk`.
std::vector<std::size_t> keep_every_batch(Model& model, const Shape& batches) {
  std::vector<std::size_t> changed;
  const std::vector<Node*> nodes = all_nodes(*model.graph);
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    Node& node = *nodes[index];
    if (reshapes_to_one(node)) {
      const auto& shape = node.input(0)->type.shape;
      if (shape && !shape->empty() && std::ranges::count(batches, shape->front()) > 0) {
        keep_batch(node);
        changed.push_back(index);
      }
    }
    infer_node(node);
  }
  return changed;
}

/// An expression in dynamic sizes, and the only value of it at which a node runs.
struct BakedSize {
  Dim size;
  std::int64_t value;
};

/// A Reshape keeps the number of elements. If its input has a dynamic factor where its result has a constant one, the
/// two must be equal, unless the tensor is empty.
std::optional<BakedSize> baked_size_of(const Node& node) {
  if (!node.is("Reshape") || node.input(0) == nullptr) return std::nullopt;
  const std::optional<Shape>& before = node.input(0)->type.shape;
  const std::optional<Shape>& after = node.output().type.shape;
  if (!before || !after) return std::nullopt;
  const Dim count = element_count(*after);
  const std::vector<Dim> kept = count.symbols();
  const auto without_kept = [&](Dim size) {
    return size.substitute([&](Dim symbol) { return std::ranges::count(kept, symbol) > 0 ? Dim(1) : symbol; });
  };
  Dim fixed = 1;
  Dim dynamic = 1;
  for (const Dim size : *before) {
    const Dim rest = without_kept(size);
    Dim& product = rest.is_constant() ? fixed : dynamic;
    product = product * rest;
  }
  const std::int64_t factor = fixed.constant().value_or(0);
  const std::int64_t wanted = without_kept(count).constant().value_or(0);
  if (dynamic.is_constant() || !dynamic.is_named() || factor <= 0 || wanted <= 0) return std::nullopt;
  // The symbols that the result keeps may be left out only if they form the same factor on both sides.
  if (element_count(*before) * wanted != dynamic * factor * count) return std::nullopt;
  const std::int64_t common = std::gcd(factor, wanted);
  return BakedSize{dynamic * (factor / common), wanted / common};
}

}  // namespace

void repair_baked_batch(Model& model, bool is_independent, FaultLog& log) {
  const Shape batches = batch_sizes(*model.graph);
  const std::vector<Node*> nodes = all_nodes(*model.graph);
  const auto is_suspect = [](const Node* node) { return reshapes_to_one(*node); };
  if (batches.empty() || std::ranges::none_of(nodes, is_suspect)) return;
  const Outcome as_it_is = outcome_for_batch(model, batches, 3);
  if (as_it_is == Outcome::works) return;

  Model trial = clone(model);
  const std::vector<std::size_t> changed = keep_every_batch(trial, batches);
  if (changed.empty()) return;
  if (outcome_for_batch(trial, batches, 3) != Outcome::works) {
    log.report().note(
        fmt::format("The model seems to work only for a batch of 1, from {} on, and could not be made to "
                    "work for others. Export it again with a dynamic batch.",
                    place_of(*nodes[changed.front()])));
    return;
  }
  // A model that runs on several rows may be meant to combine them, as one that averages over time does.
  const bool runs = as_it_is != Outcome::fails || outcome_for_batch(model, batches, 2) != Outcome::fails;
  const auto is_harmless = [&](std::size_t index) { return only_changes_shapes(*nodes[index]); };
  if (runs && !is_independent && !std::ranges::all_of(changed, is_harmless)) {
    return log.report().note(fmt::format(
        "From {} on, the model combines the rows of its input, and still does. If they are the samples of a "
        "batch, pass --assume independent_samples.",
        place_of(*nodes[changed.front()])));
  }
  for (const std::size_t index : changed) {
    Node& reshape = *nodes[index];
    if (!log.repair(fault::baked_batch, place_of(reshape), "its target has 1 where the batch size belongs")) continue;
    const RecordedExample example(log.examples(), fault::baked_batch.name, reshape);
    keep_batch(reshape);
  }
  if (!log.skips(fault::baked_batch)) remove_dead_code(*model.graph);
}

void note_baked_sizes(const Model& model, Report& report) {
  const Shape batches = batch_sizes(*model.graph);
  std::unordered_set<Dim> unnoted;
  for (const Value* input : model.graph->inputs()) {
    for (const Dim size : input->type.shape.value_or(Shape())) unnoted.insert(size);
  }
  // A node in a subgraph may be meant for just the sizes at which it is reached.
  for (const Node& node : *model.graph) {
    const std::optional<BakedSize> baked = baked_size_of(node);
    if (!baked) continue;
    const std::vector<Dim> symbols = baked->size.symbols();
    if (!std::ranges::all_of(symbols, [&](Dim symbol) { return unnoted.contains(symbol); })) continue;
    for (const Dim symbol : symbols) unnoted.erase(symbol);
    // `repair_baked_batch` has spoken of this one.
    if (baked->value == 1 && reshapes_to_one(node) && std::ranges::count(batches, baked->size) > 0) continue;
    report.note(fmt::format(
        "The model runs only where {} is {}, as {} reshapes {} to {}. If the exporter baked in a size of its example, "
        "export the model again, or give it fixed sizes.",
        baked->size, baked->value, place_of(node), node.input(0)->type, node.output().type));
  }
}

}  // namespace suture
