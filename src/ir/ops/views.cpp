#include "ir/ops/views.hpp"

#include <set>
#include <string_view>

namespace suture {
namespace {

using Names = std::set<std::string_view>;

/// Views whose schemas do not say so.
const Names view{"unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes"};
const Names reshape{"_unsafe_view", "atleast_1d", "atleast_2d", "atleast_3d", "squeeze",
                    "unflatten",    "unsqueeze",  "view",       "view_as"};
const Names reshape_or_copy{"flatten", "ravel", "reshape", "reshape_as"};
const Names self_if_dense{"contiguous"};
const Names self_if_idle{"alpha_dropout",   "conj_physical", "dequantize", "dropout", "feature_alpha_dropout",
                         "feature_dropout", "sum_to_size",   "to",         "type_as"};
const Names sometimes{"broadcast_tensors", "cartesian_prod", "einsum", "histogramdd", "meshgrid", "to_dense"};

const Names overlapping{"as_strided", "broadcast_to", "expand", "expand_as", "unfold"};

const Names contiguous{"addmm", "bmm",       "contiguous", "embedding", "layer_norm", "linear", "masked_fill",
                       "mm",    "new_empty", "new_full",   "new_ones",  "new_zeros",  "repeat", "reshape"};
/// Each also stands for its family: `fft` does for `fft_rfft` and `_fft_r2c`.
const Names unknown_strides{"argwhere",
                            "cholesky",
                            "einsum",
                            "empty_permuted",
                            "empty_strided",
                            "fft",
                            "geqrf",
                            "gru",
                            "index",
                            "inverse",
                            "linalg",
                            "lstm",
                            "lu",
                            "matmul",
                            "nanquantile",
                            "new_empty_strided",
                            "nonzero",
                            "ormqr",
                            "pinverse",
                            "qr",
                            "quantile",
                            "rnn",
                            "rot90",
                            "scaled",
                            "stft",
                            "svd",
                            "tensordot",
                            "triangular"};

std::string_view family_of(std::string_view name) {
  if (name.starts_with('_')) name.remove_prefix(1);
  return name.substr(0, name.find('_'));
}

}  // namespace

ViewKind view_kind(const Signature& signature, std::size_t result) {
  const std::string_view name = signature.op_type;
  if (view.contains(name)) return ViewKind::view;
  if (reshape.contains(name) && signature.overload != "dtype") return ViewKind::reshape;
  if (reshape_or_copy.contains(name)) return ViewKind::reshape_or_copy;
  if (self_if_dense.contains(name)) return ViewKind::self_if_dense;
  if (self_if_idle.contains(name) || name.starts_with("_cast_")) return ViewKind::self_if_idle;
  if (sometimes.contains(name)) return ViewKind::sometimes;
  return result < signature.outputs.size() && signature.outputs[result].alias != 0 ? ViewKind::view : ViewKind::none;
}

bool may_overlap(const Signature& signature) { return overlapping.contains(signature.op_type); }

ResultStrides result_strides(const Signature& signature) {
  const std::string_view name = signature.op_type;
  if (signature.domain != "aten") return ResultStrides::unknown;
  if (contiguous.contains(name)) return ResultStrides::contiguous;
  const bool is_unknown = unknown_strides.contains(name) || unknown_strides.contains(family_of(name));
  return is_unknown ? ResultStrides::unknown : ResultStrides::like_arguments;
}

}  // namespace suture
