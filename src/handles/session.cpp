#include "suture/graph/session.hpp"

#include "handles/translation.hpp"
#include "run/worker.hpp"

namespace suture::graph {

struct Session::Loaded {
  /// Holds a model that was only in memory.
  TemporaryFolder folder;
  std::optional<detail::Worker> worker;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  void open(const std::string& path, const Model& model) {
    worker.emplace(path);
    for (const Value& input : model.inputs()) {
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
  // Of a clone, since asking for types infers them.
  loaded_->open(path, model.clone());
}

std::vector<Session::Port> Session::inputs() const { return loaded_->inputs; }
std::vector<Session::Port> Session::outputs() const { return loaded_->outputs; }

std::vector<Tensor> Session::run(const std::map<std::string, Tensor>& feed) const {
  exchange::Trial inputs;
  for (const auto& [name, tensor] : feed) inputs.tensors.push_back({name, detail::Elements::of(tensor)});
  std::vector<Tensor> results;
  for (auto& output : loaded_->worker->run(inputs).tensors)
    results.push_back(detail::to_public(std::move(output.tensor)));
  return results;
}

}  // namespace suture::graph
