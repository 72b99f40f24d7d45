#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/ops/signature.hpp"

// Which results of PyTorch's operators share storage with an argument, and which are contiguous. Schemas say most of
// the first and none of the second. bench/views.py checks this table against PyTorch.
namespace suture {

/// How a result relates to the storage of the operator's first tensor argument.
enum class ViewKind : std::uint8_t {
  none,             ///< It has storage of its own.
  view,             ///< Always a view, or the argument itself.
  reshape,          ///< Always a view, with all the elements in their order.
  reshape_or_copy,  ///< A reshape if the strides allow it, and otherwise a copy.
  self_if_dense,    ///< The argument itself if it has the requested memory format, and otherwise a copy.
  self_if_idle,     ///< The argument itself if there is nothing to do, as for `to` with the same dtype.
  sometimes,        ///< A view for some arguments.
};

ViewKind view_kind(const Signature& signature, std::size_t result = 0);

/// Whether several elements of the view may be one element of its argument.
bool may_overlap(const Signature& signature);

/// The strides of a result that has storage of its own, unless a `memory_format` is requested.
enum class ResultStrides : std::uint8_t {
  contiguous,
  like_arguments,  ///< Contiguous if all the arguments are.
  unknown,
};

ResultStrides result_strides(const Signature& signature);

}  // namespace suture
