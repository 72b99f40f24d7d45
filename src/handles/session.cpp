#include "suture/graph/session.hpp"

#include <optional>
#include <set>

#include "handles/translation.hpp"
#include "run/onnx_worker.hpp"
#include "support/fail.hpp"

namespace suture::graph {

struct Session::Loaded {
  /// Holds a model that was only in memory.
  TemporaryFolder folder;
  std::optional<OnnxWorker> worker;
  /// Includes the inputs that have a default.
  std::set<std::string> input_names;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  void open(const std::string& path, const Model& model) {
    worker.emplace(path, ir::Session::Optimize::as_users_do);
    if (const std::string failure = worker->load_failure(); !failure.empty()) fail(Status::model, "{}", failure);
    for (const Value& input : model.inputs()) {
      input_names.insert(input.name());
      if (!input.constant()) inputs.push_back({input.name(), input.type()});
    }
    for (const Value& output : model.outputs()) outputs.push_back({output.name(), output.type()});
  }
};

Session::Session(const std::string& path) : loaded_(std::make_shared<Loaded>()) {
  loaded_->open(path, Model::load(path));
}

Session::Session(const Model& model) : loaded_(std::make_shared<Loaded>()) {
  const std::string path = loaded_->folder.file("model.onnx");
  model.save(path);
  // This works on a clone, because asking for types changes the model.
  loaded_->open(path, model.clone());
}

std::vector<Session::Port> Session::inputs() const { return loaded_->inputs; }
std::vector<Session::Port> Session::outputs() const { return loaded_->outputs; }

std::vector<Tensor> Session::run(const std::map<std::string, Tensor>& feed) const {
  // The worker would match inputs with wrong names by their order.
  for (const Port& port : loaded_->inputs) {
    if (!feed.contains(port.name))
      fail(Status::model, "ONNX Runtime cannot run the model without the input {}", port.name);
  }
  Tensors inputs;
  for (const auto& [name, tensor] : feed) {
    if (!loaded_->input_names.contains(name))
      fail(Status::model, "ONNX Runtime cannot run the model: it has no input {}", name);
    inputs.push_back({name, detail::Elements::of(tensor)});
  }
  const RunResult outputs = loaded_->worker->run(inputs);
  if (!outputs.failure.empty()) fail(Status::model, "{}", outputs.failure);
  std::vector<Tensor> results;
  results.reserve(outputs.tensors.size());
  for (const NamedTensor& output : outputs.tensors) results.push_back(detail::to_public(output.tensor));
  return results;
}

}  // namespace suture::graph
