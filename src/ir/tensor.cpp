#include "ir/tensor.hpp"

#include <fmt/ranges.h>

#include <variant>

#include "ir/elements.hpp"
#include "support/fail.hpp"

namespace suture {

struct Tensor::Storage {
  std::variant<std::string, FileRange, std::function<std::string()>, std::vector<std::string>> content;
};

namespace {

/// More than any machine holds, and small enough that counts of bits cannot overflow.
constexpr std::int64_t max_elements = std::int64_t{1} << 48;

Ints row_major_strides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Gives no strides where they amount to row-major order.
Ints unless_row_major(const Ints& shape, Ints strides) {
  const Ints dense = row_major_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return strides;
  }
  return {};
}

}  // namespace

Tensor::Tensor(DType dtype, Ints shape, std::shared_ptr<const Storage> storage)
    : dtype_(dtype), shape_(std::move(shape)), storage_(std::move(storage)) {
  std::int64_t extent = 1;
  for (const std::int64_t size : shape_) {
    if (size < 0 || (size > 0 && extent > max_elements / size)) {
      fail(Status::file, "a tensor has the impossible shape {}; the file is damaged", shape_);
    }
    extent *= std::max<std::int64_t>(size, 1);
    element_count_ *= size;
  }
}

Tensor Tensor::from_bytes(DType dtype, Ints shape, std::string bytes) {
  const std::size_t given = bytes.size();
  Tensor tensor(dtype, std::move(shape), std::make_shared<const Storage>(Storage{std::move(bytes)}));
  if (given != tensor.byte_count()) {
    fail(Status::file, "a {}{} tensor needs {} bytes but has {}; the file is damaged", dtype, tensor.shape_,
         tensor.byte_count(), given);
  }
  return tensor;
}

Tensor Tensor::from_file(DType dtype, Ints shape, FileRange range, Ints strides) {
  Tensor tensor(dtype, std::move(shape), std::make_shared<const Storage>(Storage{range}));
  if (!strides.empty() && tensor.element_count_ > 0) {
    bool possible = strides.size() == tensor.shape_.size() && bit_width(dtype) >= 8;
    for (std::size_t axis = 0; possible && axis < strides.size(); ++axis) {
      possible = strides[axis] >= 0 && strides[axis] <= max_elements / tensor.shape_[axis];
    }
    if (!possible) fail(Status::file, "{} holds a tensor with the impossible strides {}", range.file->path(), strides);
    tensor.strides_ = unless_row_major(tensor.shape_, std::move(strides));
  }
  const std::uint64_t available =
      std::min(range.length, range.file->size() - std::min(range.offset, range.file->size()));
  if (tensor.spanned_bytes() > available) {
    fail(Status::file, "{} is cut short: a {}{} tensor needs {} bytes but has {}. Fetch or save it again.",
         range.file->path(), dtype, tensor.shape_, tensor.spanned_bytes(), available);
  }
  return tensor;
}

Tensor Tensor::deferred(DType dtype, Ints shape, std::function<std::string()> compute) {
  return {dtype, std::move(shape), std::make_shared<const Storage>(Storage{std::move(compute)})};
}

Tensor Tensor::from_ints(DType dtype, Ints shape, const Ints& values) {
  return from_bytes(dtype, std::move(shape), elements::encode(dtype, values));
}

Tensor Tensor::from_reals(DType dtype, Ints shape, const Reals& values) {
  return from_bytes(dtype, std::move(shape), elements::encode(dtype, values));
}

Tensor Tensor::from_strings(Ints shape, std::vector<std::string> values) {
  const auto given = std::ssize(values);
  Tensor tensor(DType::string, std::move(shape), std::make_shared<const Storage>(Storage{std::move(values)}));
  if (given != tensor.element_count_) {
    fail(Status::file, "a string{} tensor has {} elements; the file is damaged", tensor.shape_, given);
  }
  return tensor;
}

std::uint64_t Tensor::byte_count() const {
  return static_cast<std::uint64_t>((element_count_ * bit_width(dtype_)) + 7) / 8;
}

std::uint64_t Tensor::spanned_bytes() const {
  if (strides_.empty()) return byte_count();
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) last += (shape_[axis] - 1) * strides_[axis];
  return static_cast<std::uint64_t>((last + 1) * (bit_width(dtype_) / 8));
}

Type Tensor::type() const {
  Type type = Type::tensor(dtype_, Shape(shape_.begin(), shape_.end()));
  // Large uint64 values do not fit a Dim.
  if (has_numbers() && !is_floating(dtype_) && dtype_ != DType::uint64 && element_count_ <= max_contents) {
    const Ints values = ints();
    type.contents.emplace(values.begin(), values.end());
  }
  return type;
}

std::string Tensor::bytes() const {
  const auto in_order = [this](std::string stored) {
    return strides_.empty() ? std::move(stored) : elements::gather(stored, bit_width(dtype_) / 8, shape_, strides_);
  };
  if (const auto* owned = std::get_if<std::string>(&storage_->content)) return in_order(*owned);
  if (const auto* range = std::get_if<FileRange>(&storage_->content)) {
    return element_count_ == 0 ? "" : in_order(range->file->read(range->offset, spanned_bytes()));
  }
  if (const auto* compute = std::get_if<std::function<std::string()>>(&storage_->content))
    return in_order((*compute)());
  return {};
}

std::shared_ptr<const char> Tensor::data() const {
  if (const auto range = file_range(); range && range->length > 0)
    return range->file->map(range->offset, range->length);
  const auto* owned = std::get_if<std::string>(&storage_->content);
  if (owned != nullptr && strides_.empty()) return {storage_, owned->data()};
  const auto copy = std::make_shared<const std::string>(bytes());
  return {copy, copy->data()};
}

std::optional<FileRange> Tensor::file_range() const {
  const auto* range = std::get_if<FileRange>(&storage_->content);
  if (range == nullptr || !strides_.empty()) return std::nullopt;
  return FileRange{range->file, range->offset, byte_count()};
}

bool Tensor::has_numbers() const { return elements::convertible(dtype_); }
Ints Tensor::ints() const { return elements::decode_ints(dtype_, bytes()); }
Reals Tensor::reals() const { return elements::decode_reals(dtype_, bytes()); }
const std::vector<std::string>& Tensor::strings() const {
  return std::get<std::vector<std::string>>(storage_->content);
}

Tensor Tensor::reshaped(Ints shape) const {
  Tensor result = strides_.empty() ? Tensor(dtype_, std::move(shape), storage_)
                                   : deferred(dtype_, std::move(shape), [source = *this] { return source.bytes(); });
  if (result.element_count_ != element_count_) fail(Status::model, "cannot reshape {} to {}", shape_, result.shape_);
  return result;
}

Tensor Tensor::transposed(const Ints& permutation) const {
  if (bit_width(dtype_) < 8) fail(Status::model, "a {} tensor cannot be transposed", dtype_);
  const Ints old_strides = strides_.empty() ? row_major_strides(shape_) : strides_;
  Ints shape;
  Ints strides;
  for (const std::int64_t axis : permutation) {
    shape.push_back(shape_.at(axis));
    strides.push_back(old_strides.at(axis));
  }
  Tensor result(dtype_, shape, storage_);
  if (element_count_ > 0) result.strides_ = unless_row_major(shape, std::move(strides));
  return result;
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  return deferred(dtype, shape_, [source = *this, dtype] {
    return is_floating(source.dtype_) ? elements::encode(dtype, source.reals())
                                      : elements::encode(dtype, source.ints());
  });
}

Tensor Tensor::as_real() const {
  Ints shape = shape_;
  shape.push_back(2);
  return {real_dtype(dtype_), std::move(shape), reshaped(shape_).storage_};
}

bool Tensor::is_tied_to(const Tensor& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_ || strides_ != other.strides_) return false;
  const auto* mine = std::get_if<FileRange>(&storage_->content);
  const auto* theirs = std::get_if<FileRange>(&other.storage_->content);
  if (mine != nullptr && theirs != nullptr) return mine->file == theirs->file && mine->offset == theirs->offset;
  return storage_ == other.storage_;
}

std::size_t Tensor::storage_hash() const {
  const auto* range = std::get_if<FileRange>(&storage_->content);
  return range != nullptr ? range->offset : std::hash<const Storage*>{}(storage_.get());
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.shape_ != b.shape_) return false;
  if (a.is_tied_to(b)) return true;
  return a.dtype_ == DType::string ? a.strings() == b.strings() : a.bytes() == b.bytes();
}

}  // namespace suture
