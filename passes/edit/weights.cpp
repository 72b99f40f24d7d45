// The edits that put the user's numbers into a model, and the one that says where weights are stored.

#include "passes/edit/weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "formats/containers/npz.hpp"
#include "ir/elements.hpp"
#include "passes/edit/literal.hpp"
#include "passes/edit/lookup.hpp"
#include "passes/edit/steps.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

Tensor tensor_in(const edits::Array& array) {
  const std::optional<DType> dtype = parse_dtype(array.dtype);
  if (!dtype || dtype == DType::string) fail(Status::usage, "{} is not a dtype of numbers", array.dtype);
  return Tensor::from_bytes(*dtype, array.shape, array.bytes);
}

Tensor tensor_in(const std::string& text) {
  if (text.empty()) fail(Status::usage, "the value is empty. Give numbers, or a .npy file.");
  if (!text.ends_with(".npy")) {
    const Literal literal(text);
    if (const auto ints = literal.ints()) return Tensor::from_ints(DType::int64, literal.shape(), *ints);
    if (const auto reals = literal.reals()) return Tensor::from_reals(DType::float64, literal.shape(), *reals);
    if (text.front() == '[') fail(Status::usage, "{} holds something that is not a number", text);
  }
  const std::shared_ptr<const File> file = File::open(text);
  return read_npy(file->read(0, file->size()), text);
}

/// Whether the cast at most rounds a float.
bool survives(const Tensor& tensor, DType dtype) {
  if (!tensor.has_numbers() || !elements::convertible(dtype)) return false;
  const Tensor cast = tensor.cast(dtype);
  if (!is_floating(dtype)) {
    // From 2^53 on, a float may have been rounded before it came here.
    const auto is_exact = [&](double number) { return !is_floating(tensor.dtype()) || std::abs(number) < 0x1p53; };
    return cast.reals() == tensor.reals() && std::ranges::all_of(tensor.reals(), is_exact);
  }
  return std::ranges::equal(cast.reals(), tensor.reals(),
                            [](double a, double b) { return std::isfinite(a) == std::isfinite(b); });
}

/// One number stands for a tensor full of it.
Tensor filled(const Tensor& tensor, const Type& type) {
  const std::optional<Ints> sizes = type.shape ? constant_sizes(*type.shape) : std::nullopt;
  if (!tensor.shape().empty() || !sizes) return tensor;
  return Tensor::deferred(tensor.dtype(), *sizes, [element = tensor.bytes(), count = element_count(*type.shape)] {
    std::string bytes;
    for (std::int64_t index = 0; index < count.constant(); ++index) bytes += element;
    return bytes;
  });
}

/// The other inputs may still take any size, but mostly the model then no longer does.
void note_shared_sizes(const Editor& editor, const Value& frozen, const Ints& sizes) {
  std::unordered_set<Dim> open;
  for (const Value* other : fed_inputs(editor.graph())) {
    if (other != &frozen && other->type.shape) open.insert(other->type.shape->begin(), other->type.shape->end());
  }
  for (std::size_t axis = 0; frozen.type.shape && axis < sizes.size(); ++axis) {
    const Dim size = (*frozen.type.shape)[axis];
    if (size.is_constant() || open.erase(size) == 0) continue;
    editor.report.note(fmt::format(
        "The size {0} is now {1} in {2}, but still free in other inputs. If they must agree, add --pin {0} {1}.", size,
        sizes[axis], frozen.name));
  }
}

}  // namespace

Tensor read_data(const edits::Data& data, DType dtype, std::string_view name) {
  Tensor tensor = std::visit([](const auto& each) { return tensor_in(each); }, data);
  if (dtype == DType::undefined || dtype == tensor.dtype()) return tensor;
  if (!survives(tensor, dtype))
    fail(Status::usage, "`{}` is {}, which cannot hold the {} numbers given for it", name, dtype, tensor.dtype());
  return tensor.cast(dtype);
}

void set_weight(Value& weight, Tensor tensor) {
  weight.type = tensor.type();
  if (weight.is_graph_input()) weight.type.contents.reset();
  if (Node* constant = weight.producer()) return constant->set_attribute("value", std::move(tensor));
  weight.set_initializer(std::move(tensor));
}

void apply(const Editor& editor, const edits::FreezeInput& edit) {
  const std::size_t index = find_input(editor.graph(), edit.name);
  Value& input = *editor.graph().inputs()[index];
  const Tensor tensor = filled(read_data(edit.value, input.type.dtype, edit.name), input.type);
  if (contradicts(tensor.type(), input.type))
    fail(Status::usage, "the input `{}` is {}, but its value is {}", edit.name, input.type, tensor.type());
  note_shared_sizes(editor, input, tensor.shape());
  input.set_initializer(tensor);
  editor.graph().remove_input(index);
}

void apply(const Editor& editor, const edits::SetWeight& edit) {
  Value& weight = find_weight(editor.model, edit.name);
  const Type old = (weight.initializer() != nullptr ? weight.initializer() : weight.constant())->type();
  const Tensor tensor = filled(read_data(edit.value, old.dtype, edit.name), old);
  if (tensor.type().shape != old.shape)
    editor.report.note(fmt::format("The weight {} was {}, and is now {}.", edit.name, old, tensor.type()));
  set_weight(weight, tensor);
}

void apply(const Editor& editor, const edits::StoreWeights& edit) {
  editor.model.has_external_data = edit.outside;
  if (edit.outside) return;
  editor.prune();
  std::uint64_t bytes = 0;
  walk_graphs(editor.graph(), [&](const Graph& graph) {
    for (const Value* weight : graph.initializers()) bytes += weight->initializer()->byte_count();
  });
  if (bytes >= std::numeric_limits<std::int32_t>::max())
    fail(Status::model, "the weights take {} bytes, and an ONNX file holds at most 2 GB. Leave them outside.", bytes);
}

}  // namespace suture::editing
