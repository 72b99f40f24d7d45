#include "torchscript/helper/assignment.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace suture::libtorch {
namespace {

bool is_required(const Slot& slot) { return !slot.has_default && slot.type.kind != Type::Kind::optional; }

/// Undoes what export may have done to the type of an input: complex numbers as pairs, and another precision.
Object as_declared(Kernels& kernels, const Tensor& given, const Type& declared) {
  Object tensor = kernels.to_torch(given);
  if (!is_floating(given.dtype())) return tensor;
  if (is_complex(declared.dtype)) return kernels.call("aten::view_as_complex", "", {tensor});
  return is_half(declared.dtype) ? kernels.call("aten::to", "dtype", {tensor, *torch_scalar_type(declared.dtype)})
                                 : tensor;
}

}  // namespace

Assignment assign(const std::vector<Slot>& slots, const std::vector<exchange::NamedTensor>& tensors) {
  const auto slot_of = [&](const exchange::NamedTensor& given) {
    return static_cast<std::size_t>(std::ranges::find(slots, given.name, &Slot::name) - slots.begin());
  };
  const auto required = std::ranges::count_if(slots, is_required);
  std::ptrdiff_t spare = std::ssize(tensors) - required;
  if (spare < 0) fail(Status::model, "it takes {} inputs, not {}", required, tensors.size());

  Assignment assigned(slots.size());
  if (std::ranges::all_of(tensors, [&](const auto& given) { return slot_of(given) < slots.size(); })) {
    for (const exchange::NamedTensor& given : tensors) assigned[slot_of(given)].push_back(given.tensor);
    return assigned;
  }
  auto next = tensors.begin();
  for (std::size_t index = 0; index < slots.size(); ++index) {
    if (is_required(slots[index])) assigned[index].push_back((next++)->tensor);
    const auto has_room = [&] { return assigned[index].empty() || slots[index].type.kind == Type::Kind::sequence; };
    const auto is_for_later = [&] { return slot_of(*next) > index && slot_of(*next) < slots.size(); };
    for (; spare > 0 && has_room() && !is_for_later(); --spare) assigned[index].push_back((next++)->tensor);
  }
  if (spare > 0) fail(Status::model, "it takes {} inputs, not {}", std::ssize(tensors) - spare, tensors.size());
  return assigned;
}

Object input_value(Kernels& kernels, const std::vector<Tensor>& given, const Type& type) {
  if (type.kind != Type::Kind::sequence) return given.empty() ? Object() : as_declared(kernels, given.front(), type);
  Objects items;
  for (const Tensor& tensor : given) items.push_back(kernels.to_torch(tensor));
  return kernels.torch().container(Handle::Kind::list, items);
}

void flatten(Kernels& kernels, const Object& value, std::vector<exchange::NamedTensor>& into) {
  if (is_number(value) || is_tensor(value)) return into.push_back({"", kernels.from_torch(value)});
  const bool is_dict = is(Handle::Kind::dict, value);
  if (!is_dict && !is_sequence(value)) return;
  const Objects items = kernels.torch().items(handle_of(value));
  for (std::size_t at = is_dict ? 1 : 0; at < items.size(); at += is_dict ? 2 : 1) flatten(kernels, items[at], into);
}

}  // namespace suture::libtorch
