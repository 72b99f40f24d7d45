#pragma once

#include "torchscript/helper/torch.hpp"

// What can be told of a value of TorchScript without asking PyTorch.
namespace suture::libtorch {

inline bool is_none(const Object& object) { return std::holds_alternative<std::monostate>(object); }
bool is_number(const Object& object);
bool is(Handle::Kind kind, const Object& object);
/// Dense, sparse or quantized.
bool is_tensor(const Object& object);
/// A list or a tuple.
bool is_sequence(const Object& object);
/// Throws if it is None, a number or a string.
const Handle& handle_of(const Object& object);

/// A Python number as a 0-d tensor of the widest dtype of its kind.
Tensor number_as_tensor(const Object& number);
/// The elements in row-major order, as Python numbers.
Objects numbers_in(const Tensor& tensor);

bool is_contiguous(const Memory& memory);
/// Throws if ONNX has none for it.
DType dtype_of(const Memory& memory);

/// The line of one of PyTorch's long errors that tells the cause.
std::string cause_of(const std::exception& error);

}  // namespace suture::libtorch
