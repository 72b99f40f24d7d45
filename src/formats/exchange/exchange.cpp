#include "formats/exchange/exchange.hpp"

#include <algorithm>

#include "formats/onnx/skeleton.hpp"
#include "formats/onnx/write.hpp"
#include "formats/read.hpp"
#include "support/fail.hpp"

namespace suture::exchange {
namespace {

using Strings = std::vector<std::string>;

constexpr std::string_view weight_operator = "suture.exchange::Weight";
constexpr std::string_view notes_operator = "suture.exchange::Notes";
constexpr std::string_view run_operator = "suture.exchange::Run";

Node& weight_node(Node& position, const std::string& name, std::vector<Value*> inputs) {
  Node& node = position.graph().insert_before(position, open_signature(weight_operator), std::move(inputs));
  node.set_attribute("name", name);
  return node;
}

Tensor weight_of(const Node& node, const std::shared_ptr<const File>& file) {
  if (node.input(0) != nullptr) return *node.input(0)->initializer();
  const Ints range = node.attribute_or<Ints>("range", {0, 0});
  return Tensor::from_file(static_cast<DType>(node.attribute_or<std::int64_t>("dtype", 0)),
                           node.attribute_or<Ints>("shape", {}),
                           {file, static_cast<std::uint64_t>(range.at(0)), static_cast<std::uint64_t>(range.at(1))},
                           node.attribute_or<Ints>("strides", {}));
}

int depth_of(const Graph& graph) {
  int deepest = 0;
  for (const Node& node : graph) {
    for (const Subgraph& inner : node.subgraphs()) deepest = std::max(deepest, depth_of(*inner.graph));
  }
  return deepest + 1;
}

void write(Model& model, const std::string& path) {
  model.opsets.emplace("", rule_opset);
  write_onnx(model, path);
}

}  // namespace

Value& add_weight(Node& position, const std::string& name, const StoredTensor& tensor) {
  Node& node = weight_node(position, name, {});
  node.set_attribute("dtype", static_cast<std::int64_t>(tensor.dtype));
  node.set_attribute("shape", tensor.shape);
  node.set_attribute("strides", tensor.strides);
  node.set_attribute("range", Ints{static_cast<std::int64_t>(tensor.offset), static_cast<std::int64_t>(tensor.length)});
  return node.output();
}

Value& add_weight(Node& position, const std::string& name, Tensor tensor) {
  return weight_node(position, name, {&position.graph().add_initializer("", std::move(tensor))}).output();
}

void set_storage(Value& weight, const WeightStorage& storage) {
  weight.producer()->set_attribute("storage", Ints{storage.number, storage.offset, storage.is_contiguous ? 1 : 0});
}

void write_transcript(Model model, const Report& report, const std::string& path) {
  if (const int depth = depth_of(*model.graph); depth > max_graph_depth) {
    fail(Status::model,
         "its branches and loops nest {} deep, and an ONNX file holds at most {}. Each `elif`, and each `if` "
         "that returns, adds a level: split the chain of cases in halves, or use torch.where.",
         depth - 1, max_graph_depth - 1);
  }
  model.graph->append(open_signature(notes_operator), {}).set_attribute("notes", report.notes);
  write(model, path);
}

Model read_transcript(const std::string& path, const std::string& torchscript_path, Report& report) {
  const std::shared_ptr<const File> file = File::open(torchscript_path);
  Model model = read_onnx(path, report);
  Graph& graph = *model.graph;
  for (Node& node : graph) {
    if (node.is(weight_operator)) {
      Value& weight = graph.add_initializer(node.attribute_or<std::string>("name", ""), weight_of(node, file));
      if (const auto* storage = node.attribute<Ints>("storage"))
        record_storage(weight, {storage->at(0), storage->at(1), storage->at(2) != 0});
      node.output().replace_uses_with(weight);
      graph.erase(node);
    } else if (node.is(notes_operator)) {
      for (std::string& note : node.attribute_or<Strings>("notes", {})) report.note(std::move(note));
      graph.erase(node);
    }
  }
  graph.remove_unused_initializers();
  model.opsets.clear();
  model.ir_version = 0;
  model.has_external_data = false;
  return model;
}

void write_runs(const std::vector<RunResult>& runs, const std::string& path) {
  Model model;
  for (const RunResult& run : runs) {
    std::vector<Value*> values;
    Strings names;
    for (const auto& [name, tensor] : run.tensors) {
      values.push_back(&model.graph->add_initializer("", tensor));
      names.push_back(name);
    }
    Node& node = model.graph->append(open_signature(run_operator), std::move(values));
    node.set_attribute("names", std::move(names));
    node.set_attribute("failure", run.failure);
    model.graph->add_output(node.output());
  }
  write(model, path);
}

std::vector<RunResult> read_runs(const std::string& path) {
  Report ignored;
  const Model model = read_onnx(path, ignored);
  std::vector<RunResult> runs;
  for (const Node& node : *model.graph) {
    RunResult& run = runs.emplace_back(RunResult{.failure = node.attribute_or<std::string>("failure", "")});
    for (std::string& name : node.attribute_or<Strings>("names", {})) {
      run.tensors.push_back({std::move(name), *node.input(run.tensors.size())->initializer()});
    }
  }
  return runs;
}

}  // namespace suture::exchange
