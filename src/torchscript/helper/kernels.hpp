#pragma once

#include <map>

#include "ir/graph.hpp"
#include "torchscript/helper/objects.hpp"

namespace suture::libtorch {

/// An absent argument is the parameter's default.
using Arguments = std::vector<std::optional<Object>>;

/// Calls PyTorch's operators, and moves tensors to and from it.
class Kernels {
 public:
  explicit Kernels(Torch& torch) : torch_(torch) {}

  Torch& torch() const { return torch_; }

  /// Whether PyTorch has an operator of the node's name.
  bool has(const Node& node);
  /// Calls the node's overload, or else the one that its arguments fit best.
  Objects call(const Node& node, Arguments arguments);
  /// Gives the first result.
  Object call(const std::string& name, const std::string& overload, const Arguments& arguments);

  /// The elements are read when they are asked for, so the tensor must not be written to until then.
  Tensor view(const Object& tensor);
  /// A copy of a tensor, or a number as `number_as_tensor` has it.
  Tensor from_torch(const Object& object);
  Object to_torch(const Tensor& tensor);
  /// A 0-d tensor as a Python number, and any other as a list.
  Object as_python(const Tensor& tensor);

 private:
  const std::vector<Overload>& overloads(const std::string& name);
  Objects call_best(const std::vector<const Overload*>& candidates, const Arguments& arguments);

  Torch& torch_;
  std::map<std::string, std::vector<Overload>> overloads_;
};

}  // namespace suture::libtorch
