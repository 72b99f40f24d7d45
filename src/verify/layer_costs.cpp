// Each layer of the converted model is given the original's inputs, so that it is blamed only for its own error.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/shapes/infer.hpp"
#include "ir/clone.hpp"
#include "ir/dead_code.hpp"
#include "ir/floats.hpp"
#include "ir/ops/traits.hpp"
#include "run/onnx_worker.hpp"
#include "verify/similarity.hpp"

namespace suture::verification {
namespace {

using Results = std::map<std::string, Value*>;

Results results_by_name(const Graph& graph) {
  Results results;
  for (const Node& node : graph) {
    for (Value* value : node.outputs()) results.emplace(value->name, value);
  }
  results.erase("");
  return results;
}

/// Makes the model return the values with these names, and runs it.
std::map<std::string, Tensor> run_for(Model& model, const std::set<std::string>& names, const Tensors& inputs,
                                      int cpu_seconds) {
  Graph& graph = *model.graph;
  const Results results = results_by_name(graph);
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (const std::string& name : names) graph.add_output(*results.at(name), name);
  remove_dead_code(graph);
  std::map<std::string, Tensor> tensors;
  for (auto& [name, tensor] : OnnxWorker(model, {cpu_seconds}).run(inputs).tensors) tensors.emplace(name, tensor);
  return tensors;
}

Tensors cast_for(const Graph& graph, Tensors inputs) {
  for (auto& [name, tensor] : inputs) {
    const auto input = std::ranges::find(graph.inputs(), name, &Value::name);
    if (input != graph.inputs().end() && tensor.has_numbers()) tensor = tensor.cast((*input)->type.dtype);
  }
  return inputs;
}

}  // namespace

std::vector<LayerCost> layer_costs(const Model& original, const Model& converted, const Tensors& inputs,
                                   int cpu_seconds) {
  Model exact = clone(original);
  Model lossy = clone(converted);
  infer_model(exact);
  infer_model(lossy);
  const Results namesakes = results_by_name(*lossy.graph);
  const auto is_shared = [&](const Value* value) {
    return value != nullptr && value->producer() != nullptr && value->constant() == nullptr &&
           namesakes.contains(value->name) && is_floating(namesakes.at(value->name)->type.dtype);
  };
  // By the names of their results.
  std::map<std::string, std::string> layers;
  std::set<std::string> layer_inputs;
  for (const Node& node : *exact.graph) {
    if (!has_trait(node, trait::sums_products | trait::recurrent) || !is_shared(&node.output())) continue;
    layers.emplace(node.output().name, node.name.empty() ? node.output().name : node.name);
    if (is_shared(node.input(0))) layer_inputs.insert(node.input(0)->name);
    const Node* second = node.input(1) != nullptr ? node.input(1)->producer() : nullptr;
    const bool is_weight = second == nullptr || second->input(0) == nullptr || second->input(0)->constant() != nullptr;
    if (!is_weight && is_shared(node.input(1))) layer_inputs.insert(node.input(1)->name);
  }
  if (layers.empty()) return {};
  std::set<std::string> results;
  for (const auto& [result, name] : layers) results.insert(result);
  std::set<std::string> wanted = results;
  wanted.insert(layer_inputs.begin(), layer_inputs.end());
  const std::map<std::string, Tensor> expected = run_for(exact, wanted, inputs, cpu_seconds);
  if (expected.size() != wanted.size()) return {};

  Tensors feed = inputs;
  for (const std::string& name : layer_inputs) {
    Value& own = *namesakes.at(name);
    feed.push_back({name + ".original", expected.at(name)});
    own.replace_uses_with(lossy.graph->add_input(feed.back().name, feed.back().tensor.cast(own.type.dtype).type()));
  }
  std::vector<LayerCost> costs;
  for (const auto& [name, got] : run_for(lossy, results, cast_for(*lossy.graph, feed), cpu_seconds)) {
    if (!layers.contains(name) || got.shape() != expected.at(name).shape()) continue;
    numeric::Closeness closeness;
    closeness.add(Floats(got).span(), Floats(expected.at(name)).span());
    const double error = closeness.relative_error();
    if (error != 0) costs.push_back({layers.at(name), std::isnan(error) ? HUGE_VAL : error});
  }
  std::ranges::stable_sort(costs, std::greater{}, &LayerCost::relative_error);
  return costs;
}

}  // namespace suture::verification
