#pragma once

#include "rewrite/builder/build.hpp"

// Writing by index, for the lowerings that build on it. Axes here count from the front.
namespace suture {

/// How the values that land on one element are combined.
enum class Combine : std::uint8_t { sum, product, mean, max, min };

/// From any of the names that PyTorch's operators give it.
Combine combine_named(std::string_view name);
/// The 0-d tensor that changes nothing when it is combined with another.
Val neutral_element(Combine combine, DType dtype);

/// `x` with `values`, which broadcast, at the 1-D `positions` along `axis`.
Val put_along(Val x, std::int64_t axis, Val positions, Val values);
/// `torch.scatter_reduce`, where `index` and `values` have one shape.
Val scatter_combined(Val x, std::int64_t axis, Val index, Val values, Combine combine, bool include_self = true);
/// The same for whole slices of `x`, one for each of the 1-D `positions`, as `torch.index_reduce` has it.
Val scatter_slices(Val x, std::int64_t axis, Val positions, Val values, Combine combine, bool include_self = true);

}  // namespace suture
