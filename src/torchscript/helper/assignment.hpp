#pragma once

#include <string>
#include <vector>

#include "formats/exchange/exchange.hpp"
#include "torchscript/helper/kernels.hpp"

// How the tensors of a trial become a model's arguments, and its results tensors.
namespace suture::libtorch {

/// An input of a PyTorch model. A sequence takes any number of tensors, and an optional or one with a default may take
/// none.
struct Slot {
  std::string name;
  Type type;
  bool has_default = false;
};

/// The tensors that each slot takes.
using Assignment = std::vector<std::vector<Tensor>>;

/// Goes by name if every tensor has that of a slot. Otherwise it goes in order, and the tensors to spare are taken by
/// the first slots that can.
Assignment assign(const std::vector<Slot>& slots, const std::vector<exchange::NamedTensor>& tensors);

/// What the tensors of a slot are to PyTorch: None, a tensor or a list.
Object input_value(Kernels& kernels, const std::vector<Tensor>& given, const Type& type);

/// Appends the tensors and numbers of a result.
void flatten(Kernels& kernels, const Object& value, std::vector<exchange::NamedTensor>& into);

}  // namespace suture::libtorch
