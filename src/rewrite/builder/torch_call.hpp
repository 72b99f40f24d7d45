#pragma once

#include "rewrite/rule.hpp"

// Overload resolution for PyTorch's operators.
namespace suture {

/// Binds each parameter to its argument or default, converted to its kind. Nothing if the arguments do not match.
std::optional<Call> bind_arguments(const Signature& signature, const Vals& arguments, const Keywords& keywords = {});

/// Binds to the overload of `name` that matches best. `output_count`, if given, decides between those that match.
std::optional<Call> resolve_overload(std::string_view name, const Vals& arguments, const Keywords& keywords = {},
                                     std::optional<std::size_t> output_count = std::nullopt);

/// Binds to the overload that `name` names, or else to the one that matches best, or declines.
Call torch_call(std::string_view name, const Vals& arguments, const Keywords& keywords = {});

Val default_argument(const Parameter& parameter);

/// Whether the overload works on Python values alone, so that the rules for `python::` apply to it.
bool is_python_overload(const Signature& signature);

/// Splits `aten::add.Tensor` into `aten::add` and `Tensor`; `default` gives the empty overload.
std::pair<std::string_view, std::optional<std::string_view>> split_overload(std::string_view name);

}  // namespace suture
