#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.hpp"
#include "support/file.hpp"

namespace suture {

using Ints = std::vector<std::int64_t>;
using Reals = std::vector<double>;

/// An immutable array, cheap to copy. Its bytes are owned, or lie in a file and are read only when asked for, or are
/// computed when asked for. Bytes are little-endian, and types under 8 bits are packed, as in ONNX's `raw_data`.
class Tensor {
 public:
  static Tensor from_bytes(DType dtype, Ints shape, std::string bytes);
  /// `strides` count elements, and are empty for row-major order. Throws unless every element lies in `range`.
  static Tensor from_file(DType dtype, Ints shape, FileRange range, Ints strides = {});
  /// `compute` returns the row-major bytes each time they are needed, so a weight made from others costs no memory.
  static Tensor deferred(DType dtype, Ints shape, std::function<std::string()> compute);
  static Tensor from_ints(DType dtype, Ints shape, const Ints& values);
  static Tensor from_reals(DType dtype, Ints shape, const Reals& values);
  static Tensor from_strings(Ints shape, std::vector<std::string> values);

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  std::int64_t element_count() const { return element_count_; }
  std::uint64_t byte_count() const;
  /// With contents, if it is a small integer or bool tensor.
  Type type() const;

  /// The elements in row-major order.
  std::string bytes() const;
  /// The same, in place if they are owned or lie in a file in that order; the file is then mapped.
  std::shared_ptr<const char> data() const;
  /// Where `bytes()` lies in a file, if it does, so that it can be copied without being read.
  std::optional<FileRange> file_range() const;
  /// Whether `ints` and `reals` work: bool, the integers from 8 bits, float16, bfloat16, float32 and float64.
  bool has_numbers() const;
  Ints ints() const;
  Reals reals() const;
  const std::vector<std::string>& strings() const;

  // None of these reads an element.
  Tensor reshaped(Ints shape) const;
  Tensor transposed(const Ints& permutation) const;
  Tensor cast(DType dtype) const;
  /// A complex tensor as a real one with a last axis of 2.
  Tensor as_real() const;

  /// Whether both are the same view of the same storage, as tied weights are. Reads nothing.
  bool is_tied_to(const Tensor& other) const;
  /// A hash that is equal for tied tensors.
  std::size_t storage_hash() const;
  /// Same dtype, shape and bytes.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  struct Storage;
  Tensor(DType dtype, Ints shape, std::shared_ptr<const Storage> storage);
  std::uint64_t spanned_bytes() const;

  DType dtype_;
  Ints shape_;
  std::int64_t element_count_ = 1;
  Ints strides_;
  std::shared_ptr<const Storage> storage_;
};

}  // namespace suture
