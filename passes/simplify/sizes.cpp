// A trace reads the same few sizes again in every layer. Two values whose symbolic contents are the same hold the same
// numbers at run time, however each was computed, so the first can serve for both.
#include <algorithm>

#include "passes/simplify/scoped_map.hpp"
#include "passes/simplify/steps.hpp"

namespace suture::simplification {
namespace {

/// The first in which Shape can give a part of a shape.
constexpr int partial_shape_opset = 15;

struct HashOfContents {
  std::size_t operator()(const Type& type) const {
    std::size_t seed = type.shape->size();
    for (const Dim element : *type.contents) seed = mixed(seed, element.hash());
    return seed;
  }
};

class SizeSharing {
 public:
  SizeSharing(int opset, const NodeSet& kept) : opset_(opset), kept_(kept) {}

  std::size_t changes = 0;

  void run(Graph& graph) {
    const std::size_t holders_mark = holders_.mark();
    const std::size_t values_mark = values_.mark();
    for (Value* input : graph.inputs()) note_axes(*input);
    for (Node& node : graph) {
      for (const Subgraph& inner : node.subgraphs()) run(*inner.graph);
      for (Value* output : node.outputs()) {
        if (output->uses().empty()) continue;
        if (output->type.contents && output->type.is_ranked() && !kept_.contains(&node)) share(*output);
        note_axes(*output);
      }
    }
    holders_.forget_since(holders_mark);
    values_.forget_since(values_mark);
  }

 private:
  struct Axis {
    Value* tensor;
    std::int64_t index;
  };

  void note_axes(Value& value) {
    if (!value.type.is_tensor() || !value.type.shape) return;
    for (std::int64_t index = 0; const Dim size : *value.type.shape) {
      if (!size.is_constant()) holders_.add(size, {&value, index});
      ++index;
    }
  }

  void share(Value& value) {
    Value* const* known = values_.find(value.type);
    Value* source = known ? *known : values_.add(value.type, &read_directly(value));
    if (source == &value) return;
    value.replace_uses_with(*source);
    ++changes;
  }

  /// One Shape node that gives the same as `value`, if that saves anything; else `value`.
  Value& read_directly(Value& value) {
    Node& producer = *value.producer();
    const std::vector<Dim>& sizes = *value.type.contents;
    const auto symbolic = std::ranges::find_if_not(sizes, &Dim::is_constant);
    const Axis* holder = symbolic == sizes.end() ? nullptr : holders_.find(*symbolic);
    if (!holder || value.type.dtype != DType::int64 || value.type.shape->size() != 1) return value;
    if (producer.is("Shape") && (producer.input(0) == holder->tensor || producer.input(0)->uses().size() > 1))
      return value;
    const Shape& shape = *holder->tensor->type.shape;
    const std::int64_t start = holder->index - (symbolic - sizes.begin());
    const std::int64_t end = start + std::ssize(sizes);
    const bool is_whole = sizes.size() == shape.size();
    // The optimizer that fuses attention in ONNX Runtime ignores `start` and `end` when it infers shapes.
    const bool may_be_partial = opset_ >= partial_shape_opset && kept_.empty();
    if (start < 0 || end > std::ssize(shape) || (!is_whole && !may_be_partial)) return value;
    if (!std::equal(sizes.begin(), sizes.end(), shape.begin() + start)) return value;
    Node& read = producer.graph().insert_before(producer, *onnx_signature("Shape", opset_), {holder->tensor});
    if (!is_whole) read.attributes = {{"start", start}, {"end", end}};
    read.origin = producer.origin;
    read.output().name = value.name;
    read.output().type = value.type;
    return read.output();
  }

  int opset_;
  const NodeSet& kept_;
  ScopedMap<Dim, Axis> holders_;
  ScopedMap<Type, Value*, HashOfContents> values_;
};

}  // namespace

std::size_t share_sizes(Graph& graph, int opset, const NodeSet& kept) {
  SizeSharing sharing(opset, kept);
  sharing.run(graph);
  return sharing.changes;
}

}  // namespace suture::simplification
