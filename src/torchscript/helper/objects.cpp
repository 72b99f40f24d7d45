#include "torchscript/helper/objects.hpp"

#include <algorithm>
#include <cstring>

#include "support/fail.hpp"

namespace suture::libtorch {

bool is_number(const Object& object) {
  return !is_none(object) && !std::holds_alternative<std::string>(object) && !std::holds_alternative<Handle>(object);
}

bool is(Handle::Kind kind, const Object& object) {
  const auto* handle = std::get_if<Handle>(&object);
  return handle != nullptr && handle->kind == kind;
}

bool is_tensor(const Object& object) {
  return is(Handle::Kind::tensor, object) || is(Handle::Kind::sparse, object) || is(Handle::Kind::quantized, object);
}

bool is_sequence(const Object& object) { return is(Handle::Kind::list, object) || is(Handle::Kind::tuple, object); }

const Handle& handle_of(const Object& object) {
  const auto* handle = std::get_if<Handle>(&object);
  if (handle == nullptr) fail(Status::model, "it has None, a number or a string in place of a tensor or a container");
  return *handle;
}

Tensor number_as_tensor(const Object& number) {
  if (const auto* truth = std::get_if<bool>(&number)) return Tensor::from_ints(DType::boolean, {}, {*truth ? 1 : 0});
  if (const auto* integer = std::get_if<std::int64_t>(&number)) return Tensor::from_ints(DType::int64, {}, {*integer});
  if (const auto* real = std::get_if<double>(&number)) return Tensor::from_reals(DType::float64, {}, {*real});
  const auto* complex = std::get_if<std::complex<double>>(&number);
  if (complex == nullptr) fail(Status::model, "it has something else in place of a number or a tensor");
  return Tensor::from_bytes(DType::complex128, {}, {reinterpret_cast<const char*>(complex), sizeof(*complex)});
}

Objects numbers_in(const Tensor& tensor) {
  Objects numbers;
  if (is_complex(tensor.dtype())) {
    const Reals parts = tensor.as_real().reals();
    for (std::size_t at = 0; at < parts.size(); at += 2) numbers.emplace_back(std::complex(parts[at], parts[at + 1]));
  } else if (is_floating(tensor.dtype())) {
    for (const double real : tensor.reals()) numbers.emplace_back(real);
  } else {
    for (const std::int64_t integer : tensor.ints())
      numbers.push_back(tensor.dtype() == DType::boolean ? Object(integer != 0) : Object(integer));
  }
  return numbers;
}

bool is_contiguous(const Memory& memory) {
  std::int64_t expected = 1;
  for (std::size_t axis = memory.shape.size(); axis-- > 0; expected *= memory.shape[axis]) {
    if (memory.shape[axis] != 1 && memory.strides[axis] != expected) return false;
  }
  return true;
}

DType dtype_of(const Memory& memory) {
  const std::optional<DType> dtype = dtype_from_torch(memory.scalar_type);
  if (!dtype) fail(Status::model, "ONNX has no dtype for a tensor of {}", memory.dtype_name);
  return *dtype;
}

std::string cause_of(const std::exception& error) {
  std::string_view text = error.what();
  // The interpreter puts a traceback first.
  if (const std::size_t last = text.rfind("Error: ");
      text.find("Traceback of TorchScript") != text.npos && last != text.npos) {
    text.remove_prefix(last + std::strlen("Error: "));
  }
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
  text = text.substr(0, std::min({text.find('\n'), text.find(" This is an internal"), std::size_t{300}}));
  // What the code points at follows on other lines.
  for (const std::string_view ending : {" here:", ":", "."}) {
    if (text.ends_with(ending)) text.remove_suffix(ending.size());
  }
  return std::string(text);
}

}  // namespace suture::libtorch
