#pragma once

#include <span>
#include <string>

#include "ir/tensor.hpp"

namespace suture {

/// A copy of a tensor's elements as float32, for loops to which `Tensor::reals` would be too slow or too large.
class Floats {
 public:
  explicit Floats(const Tensor& tensor) : bytes_(tensor.cast(DType::float32).bytes()) {}
  /// From bytes that hold float32 elements.
  explicit Floats(std::string bytes) : bytes_(std::move(bytes)) {}

  std::span<const float> span() const {
    return {reinterpret_cast<const float*>(bytes_.data()), bytes_.size() / sizeof(float)};
  }

 private:
  std::string bytes_;
};

}  // namespace suture
