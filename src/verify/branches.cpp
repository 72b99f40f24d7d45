#include "verify/branches.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "ir/inline_functions.hpp"
#include "ir/placeholder.hpp"

namespace suture::verification {
namespace {

std::string place_of(const Node& node) {
  if (node.origin && !node.origin->source.empty()) return "at " + node.origin->source;
  return node.name.empty() ? "that computes " + node.output().name : node.name;
}

/// Adds to a graph the values that count how often each side of its If nodes ran.
class Counters {
 public:
  Counters(int opset, std::vector<std::string>& sides) : opset_(opset), sides_(sides) {}

  /// Returns them in the order of `sides`.
  std::vector<Value*> add_to(Graph& graph) {
    std::vector<Value*> counters;
    for (Node& node : graph) {
      if (node.is("If") && !node.outputs().empty()) add_to_if(node, counters);
      if (!node.is("Loop") && !node.is("Scan")) continue;
      // A Scan's attributes may list its outputs, so that none can be added.
      if (node.attribute("scan_output_axes") != nullptr || node.attribute("scan_output_directions") != nullptr)
        continue;
      Graph& body = *node.subgraph("body");
      for (Value* inner : add_to(body)) {
        body.add_output(*inner);
        Node& sum = graph.append(*onnx_signature("ReduceSum", opset_), {&node.add_output()});
        sum.set_attribute("keepdims", std::int64_t{0});
        sum.output().type = inner->type;
        counters.push_back(&sum.output());
      }
    }
    return counters;
  }

 private:
  Value& constant(Graph& graph, double value) const {
    Node& node = graph.append(*onnx_signature("Constant", opset_), {});
    node.set_attribute("value", Tensor::from_reals(DType::float32, {}, {value}));
    node.output().type = Type::tensor(DType::float32, Shape{});
    return node.output();
  }

  void add_to_if(Node& node, std::vector<Value*>& counters) {
    for (const bool is_then : {true, false}) {
      Graph& side = *node.subgraph(is_then ? "then_branch" : "else_branch");
      Graph& other = *node.subgraph(is_then ? "else_branch" : "then_branch");
      std::vector<Value*> inner = add_to(side);
      sides_.push_back(fmt::format("the {} branch of the If {}", is_then ? "then" : "else", place_of(node)));
      inner.push_back(&constant(side, 1));
      for (Value* counter : inner) {
        side.add_output(*counter);
        other.add_output(constant(other, 0));
        counters.push_back(&node.add_output());
        counters.back()->type = counter->type;
      }
    }
  }

  int opset_;
  std::vector<std::string>& sides_;
};

}  // namespace

Branches::Branches(const Model& model, int cpu_seconds) {
  bool has_if = false;
  for (const Graph* body : bodies_of(model)) walk(*body, [&](const Node& node) { has_if |= node.is("If"); });
  are_hidden_ = has_if && (has_pytorch_operators(model) || !model.opsets.contains(""));
  if (!has_if || are_hidden_) return;
  Model probe = clone(model);
  Report ignored;
  inline_functions_holding(probe, [](const Node& node) { return node.is("If"); }, ignored);
  Graph& graph = *probe.graph;
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (Value* counter : Counters(model.opsets.at(""), sides_).add_to(graph)) graph.add_output(*counter);
  reached_.resize(sides_.size());
  probe_.emplace(probe, RunLimits{cpu_seconds});
}

std::vector<std::string> Branches::unreached() const {
  std::vector<std::string> names;
  for (std::size_t side = 0; side < sides_.size(); ++side) {
    if (!reached_[side]) names.push_back(sides_[side]);
  }
  return names;
}

void Branches::record(const Tensors& inputs) { reached_ = reached_with(inputs); }

std::vector<bool> Branches::reached_with(const Tensors& inputs) {
  std::vector<bool> reached = reached_;
  if (!probe_ || std::ranges::count(reached, false) == 0) return reached;
  const Tensors counts = probe_->run(inputs).tensors;
  for (std::size_t side = 0; side < counts.size(); ++side) {
    if (counts[side].tensor.reals().at(0) > 0) reached.at(side) = true;
  }
  return reached;
}

}  // namespace suture::verification
