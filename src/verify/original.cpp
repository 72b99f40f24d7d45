#include "verify/original.hpp"

#include "formats/placeholders/saved_attributes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "analysis/shapes/infer.hpp"
#include "formats/containers/zip.hpp"
#include "formats/onnx/write.hpp"
#include "ir/clone.hpp"
#include "pipeline/files.hpp"
#include "run/onnx_worker.hpp"
#include "support/temporary_folder.hpp"
#include "torchscript/client.hpp"
#include "verify/compare.hpp"

namespace suture::verification {
namespace {

/// Whether `own` fixes a size that is free in `theirs`, or ties together two that differ there.
bool is_narrower(const Type& own, const Type& theirs, std::unordered_map<Dim, Dim>& meanings) {
  if (!own.shape || !theirs.shape || own.shape->size() != theirs.shape->size()) return false;
  return !std::ranges::equal(*own.shape, *theirs.shape, [&](Dim size, Dim wanted) {
    if (wanted.is_constant()) return true;
    return !size.is_constant() && (!wanted.is_named() || meanings.emplace(size, wanted).first->second == wanted);
  });
}

/// An autocast region shows only in PyTorch's casts.
DType dtype_cast_to(const Node& node) {
  if (!node.is("aten::to") && !node.is("aten::_to_copy")) return DType::undefined;
  const std::optional<std::size_t> index = node.signature().input_index("dtype");
  const Value* dtype = index ? node.input(*index) : nullptr;
  const Node* maker = dtype != nullptr ? dtype->producer() : nullptr;
  const Tensor* code = maker != nullptr && maker->is("prim::Constant") ? maker->attribute<Tensor>("value") : nullptr;
  if (code == nullptr || code->dtype() != DType::int64 || code->element_count() != 1) return DType::undefined;
  return dtype_from_torch(code->ints().front()).value_or(DType::undefined);
}

}  // namespace

Original::Original(std::string path)
    : path_(std::move(path)),
      kind_(identify(path_)),
      model_(read_model(path_, kind_, ignored_)),
      limits_{cpu_seconds_for(model_)} {
  if (kind_ == FileKind::onnx) worker_ = std::make_unique<OnnxWorker>(path_, Session::Optimize::not_at_all, limits_);
  is_standard_ = worker_ && worker_->load_failure().empty();
  if (!is_standard_) worker_ = libtorch_worker(path_, limits_);
}

std::string_view Original::runtime() const {
  if (kind_ != FileKind::onnx) return "libtorch";
  return is_standard_ ? "ONNX Runtime" : "libtorch and ONNX Runtime, node by node";
}

DType Original::precision() const {
  DType narrowest = DType::undefined;
  for (const auto* values : {&model_.graph->inputs(), &model_.graph->initializers()}) {
    for (const Value* value : *values) narrowest = narrower(narrowest, value->type.dtype);
  }
  walk(*model_.graph, [&](const Node& node) { narrowest = narrower(narrowest, dtype_cast_to(node)); });
  return narrowest;
}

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

std::vector<Port> Original::with_own_dtypes(std::vector<Port> ports) const {
  const std::vector<Value*>& inputs = model_.graph->inputs();
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const auto named = std::ranges::find(inputs, ports[index].name, &Value::name);
    const Value* input = named != inputs.end() ? *named : inputs.size() == ports.size() ? inputs[index] : nullptr;
    DType dtype = input != nullptr && input->type.is_tensor() ? input->type.dtype : DType::undefined;
    if (index < declared_inputs_.size()) dtype = declared_inputs_[index].dtype.value_or(dtype);
    if (dtype != DType::undefined && !is_complex(dtype)) ports[index].type.dtype = dtype;
  }
  return ports;
}

void Original::declare_inputs(const std::vector<std::string>& specs) {
  if (kind_ == FileKind::torchscript)
    std::ranges::transform(specs, std::back_inserter(declared_inputs_), parse_input_spec);
}

std::vector<std::string> Original::untried_inputs(const std::vector<Port>& ports,
                                                  const std::vector<std::string>& data) const {
  std::vector<std::string> gaps;
  if (!is_onnx()) return gaps;
  std::unordered_map<Dim, Dim> meanings;
  for (const Value* input : model_.graph->inputs()) {
    if (input->initializer() != nullptr) continue;
    const auto port = std::ranges::find(ports, input->name, &Port::name);
    if (port == ports.end() || !is_narrower(port->type, input->type, meanings)) continue;
    gaps.push_back(fmt::format("The original takes {} as {}, but the converted model only as {}.", input->name,
                               input->type, port->type));
  }
  for (const std::string& path : data) {
    const Zip npz(File::open(path));
    for (const Value* weight : model_.graph->initializers()) {
      if (weight->is_graph_input() && npz.contains(weight->name + ".npy"))
        gaps.push_back(fmt::format("The array {} of {} was not fed: that input kept its default.", weight->name, path));
    }
  }
  return gaps;
}

std::optional<Tensor> Original::saved_state(const std::string& name) const {
  const Graph& graph = *model_.graph;
  if (std::optional<Tensor> attribute = saved_attribute(graph, name)) return attribute;
  const auto found = std::ranges::find(graph.initializers(), name, &Value::name);
  if (found == graph.initializers().end() || (is_onnx() && (*found)->is_graph_input())) return std::nullopt;
  return *(*found)->initializer();
}

Tensors Original::values(const Tensors& inputs) const {
  if (is_standard_) return values_of(model_, inputs, limits_.cpu_seconds);
  return libtorch_worker(graph_path(), limits_, Wanted::all_values)->run(inputs).tensors;
}

std::vector<RunResult> Original::run_another_way(const std::vector<Tensors>& calls) const {
  if (!other_worker_ && is_standard_)
    other_worker_ = std::make_unique<OnnxWorker>(path_, Session::Optimize::as_users_do, limits_);
  if (!other_worker_) other_worker_ = libtorch_worker(graph_path(), limits_, Wanted::float64_outputs);
  return other_worker_->run_in_a_row(calls);
}

std::string Original::graph_path() const {
  if (kind_ != FileKind::torchscript) return path_;
  if (!folder_) write_onnx(model_, folder_.emplace().file("placeholders.onnx"));
  return folder_->file("placeholders.onnx");
}

bool Original::sets_attributes() const {
  return any_node(*model_.graph, [](const Node& node) { return node.is("prim::SetAttr"); });
}

Tensors values_of(const Model& model, const Tensors& inputs, int cpu_seconds) {
  Model exposed = clone(model);
  infer_model(exposed);
  Graph& graph = *exposed.graph;
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (const Node& node : graph) {
    for (Value* value : node.outputs()) {
      if (!value->name.empty() && value->type.is_tensor()) graph.add_output(*value, value->name);
    }
  }
  return OnnxWorker(exposed, {cpu_seconds}).run(inputs).tensors;
}

}  // namespace suture::verification
