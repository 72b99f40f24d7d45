#include "suture/graph/tensor.hpp"

#include <fmt/ranges.h>

#include "handles/translation.hpp"
#include "ir/elements.hpp"
#include "support/fail.hpp"

namespace suture::graph {
namespace {

/// A smaller weight is read, since a mapping costs a system call and dies with a file that someone cuts short.
constexpr std::uint64_t least_mapped_bytes = 16 << 20;

/// Checked here, because the IR's own error for a size mismatch speaks of a damaged file.
template <class Make>
Tensor made(const Tensor::Sizes& shape, std::size_t count, std::string_view unit, const Make& make) {
  try {
    return detail::to_public(make());
  } catch (const Error& error) {
    if (error.status() != Status::file) throw;
    fail(Status::usage, "{} {} do not make a tensor of the shape {}", count, unit, shape);
  }
}

DType numeric(DType dtype) {
  if (!elements::convertible(dtype)) fail(Status::usage, "the elements of a {} tensor are no plain numbers", dtype);
  return dtype;
}

DType with_bytes(DType dtype) {
  if (dtype == DType::string) fail(Status::usage, "a tensor of strings has no bytes");
  return dtype;
}

}  // namespace

Tensor Tensor::from_bytes(std::string_view dtype, Sizes shape, std::string bytes) {
  const DType named = with_bytes(detail::dtype_named(dtype));
  return made(shape, bytes.size(), "bytes", [&] { return ir::Tensor::from_bytes(named, shape, std::move(bytes)); });
}

Tensor Tensor::from_integers(std::string_view dtype, Sizes shape, const std::vector<std::int64_t>& values) {
  const DType named = numeric(detail::dtype_named(dtype));
  return made(shape, values.size(), "numbers", [&] { return ir::Tensor::from_ints(named, shape, values); });
}

Tensor Tensor::from_reals(std::string_view dtype, Sizes shape, const std::vector<double>& values) {
  const DType named = numeric(detail::dtype_named(dtype));
  return made(shape, values.size(), "numbers", [&] { return ir::Tensor::from_reals(named, shape, values); });
}

Tensor Tensor::from_strings(Sizes shape, std::vector<std::string> values) {
  return made(shape, values.size(), "strings", [&] { return ir::Tensor::from_strings(shape, std::move(values)); });
}

std::string Tensor::dtype() const { return std::string(format_as(elements_->tensor.dtype())); }
const Tensor::Sizes& Tensor::shape() const { return elements_->tensor.shape(); }
std::size_t Tensor::byte_count() const { return elements_->tensor.byte_count(); }

std::shared_ptr<const char> Tensor::data() const {
  if (std::shared_ptr<const char> known = elements_->bytes.lock()) return known;
  ir::Tensor tensor = elements_->tensor;
  with_bytes(tensor.dtype());
  if (tensor.file_range() && tensor.byte_count() < least_mapped_bytes)
    tensor = ir::Tensor::from_bytes(tensor.dtype(), tensor.shape(), tensor.bytes());
  const std::shared_ptr<const char> bytes = tensor.data();
  // The deleter holds the elements, so that the model finds these bytes again for as long as they are in use.
  const std::shared_ptr<const char> lent(bytes.get(),
                                         [held = std::pair(bytes, elements_)](const char*) mutable { held = {}; });
  elements_->bytes = lent;
  return lent;
}

std::vector<std::int64_t> Tensor::integers() const {
  numeric(elements_->tensor.dtype());
  return elements_->tensor.ints();
}

std::vector<double> Tensor::reals() const {
  numeric(elements_->tensor.dtype());
  return elements_->tensor.reals();
}

std::vector<std::string> Tensor::strings() const {
  if (elements_->tensor.dtype() != DType::string) fail(Status::usage, "a {} tensor holds no strings", dtype());
  return elements_->tensor.strings();
}

}  // namespace suture::graph
