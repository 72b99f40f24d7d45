#include "verify/original.hpp"

#include <algorithm>

#include "analysis/shapes/infer.hpp"
#include "formats/onnx/write.hpp"
#include "ir/clone.hpp"
#include "pipeline/files.hpp"
#include "support/temporary_folder.hpp"
#include "torchscript/client.hpp"
#include "verify/compare.hpp"
#include "verify/runtime.hpp"

namespace suture::verification {

Original::Original(std::string path)
    : path_(std::move(path)),
      kind_(identify(path_)),
      model_(read_model(path_, kind_, ignored_)),
      is_standard_(kind_ == FileKind::onnx && loads(path_)) {}

std::string_view Original::runtime() const {
  if (kind_ != FileKind::onnx) return "libtorch";
  return is_standard_ ? "ONNX Runtime" : "libtorch and ONNX Runtime, node by node";
}

DType Original::precision() const {
  DType narrowest = DType::undefined;
  for (const auto* values : {&model_.graph->inputs(), &model_.graph->initializers()}) {
    for (const Value* value : *values) narrowest = narrower(narrowest, value->type.dtype);
  }
  return narrowest;
}

int Original::cpu_seconds() const { return cpu_seconds_for(model_); }

ExampleSizes Original::examples_for(const std::vector<Port>& ports) const {
  const ExampleSizes recorded = example_sizes(model_);
  const std::vector<Value*>& inputs = model_.graph->inputs();
  auto sizes = recorded;
  for (std::size_t index = 0; index < std::min(ports.size(), inputs.size()); ++index) {
    const auto named = std::ranges::find(inputs, ports[index].name, &Value::name);
    const auto& own = (named != inputs.end() ? *named : inputs[index])->type.shape;
    const auto& shape = ports[index].type.shape;
    for (std::size_t axis = 0; own && shape && axis < std::min(own->size(), shape->size()); ++axis) {
      const std::optional<std::int64_t> size = size_in_example((*own)[axis], recorded);
      if (size && (*shape)[axis].is_symbol()) sizes[(*shape)[axis]] = *size;
    }
  }
  return sizes;
}

const Tensor* Original::weight(const std::string& name) const {
  const auto found = std::ranges::find(model_.graph->initializers(), name, &Value::name);
  return found == model_.graph->initializers().end() ? nullptr : (*found)->initializer();
}

std::vector<Trial> Original::run(const std::vector<Trial>& trials) const {
  return is_standard_ ? run_file(path_, trials, cpu_seconds(), Session::Optimize::not_at_all)
                      : run_each(*libtorch_worker(path_, {cpu_seconds()}), trials);
}

std::vector<NamedTensor> Original::values(const Trial& trial) const {
  if (is_standard_) return values_of(model_, trial, cpu_seconds());
  // libtorch's interpreter does not show its values, so its graph is run node by node.
  const TemporaryFolder folder;
  const std::string path = kind_ == FileKind::torchscript ? folder.file("placeholders.onnx") : path_;
  if (kind_ == FileKind::torchscript) write_onnx(model_, path);
  return libtorch_worker(path, {cpu_seconds()}, Wanted::all_values)->run(trial.tensors).tensors;
}

std::vector<NamedTensor> values_of(const Model& model, const Trial& trial, int cpu_seconds) {
  Model exposed = clone(model);
  infer_model(exposed);
  Graph& graph = *exposed.graph;
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (const Node& node : graph) {
    for (Value* value : node.outputs()) {
      if (!value->name.empty() && value->type.is_tensor()) graph.add_output(*value, value->name);
    }
  }
  return run_model(exposed, {trial}, cpu_seconds).front().tensors;
}

}  // namespace suture::verification
