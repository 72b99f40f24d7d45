#pragma once

#include "torchscript/helper/kernels.hpp"

namespace suture::libtorch {

/// Fits values to the parameters of one overload, and counts the conversions that this takes.
class Fitting {
 public:
  explicit Fitting(Kernels& kernels) : kernels_(kernels) {}

  /// A value for each parameter, if the arguments fit.
  std::optional<Objects> fit_all(const Arguments& arguments, const Overload& overload);
  /// `list_length` is how often a number is repeated where a list is wanted.
  std::optional<Object> fit(const Object& value, const Annotation& type, int list_length = 0);
  int conversions() const { return conversions_; }

 private:
  std::optional<Object> fit_number(const Object& value, std::string_view kind);
  std::optional<Object> fit_list(const Object& value, const Annotation& item_type, int length);
  bool is_tensor_up_to(std::size_t rank, const Object& value) const;

  Kernels& kernels_;
  int conversions_ = 0;
};

}  // namespace suture::libtorch
