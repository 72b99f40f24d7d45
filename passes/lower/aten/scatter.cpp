// Reading and writing along one axis by an index tensor.
//
// Updates are combined by ScatterElements, never by ScatterND: ONNX Runtime runs the latter on several threads, and
// loses updates where an index repeats.
#include "passes/lower/aten/scatter.hpp"

#include <fmt/format.h>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val scatter_elements(Val x, std::int64_t axis, Val index, Val values, Val reduction = {}) {
  return op("ScatterElements", {x, index, values}, {{"axis", axis}, {"reduction", reduction}});
}

Val scatter_mean(Val x, std::int64_t axis, Val index, Val values, bool include_self) {
  const Val sums = scatter_elements(x, axis, index, values, "add");
  const Val own_counts = full(x.sizes(), include_self ? 1 : 0, x.dtype());
  const Val counts = maximum(scatter_elements(own_counts, axis, index, full(index.sizes(), 1, x.dtype()), "add"), 1);
  return is_floating(x.dtype()) ? sums / counts : floor_div(sums, counts);
}

/// ONNX leaves open what the `max` and `min` of a NaN are, so NaNs are added in afterwards.
Val scatter_extreme(Val x, std::int64_t axis, Val index, Val values, const char* reduction) {
  const Val extremes = scatter_elements(x, axis, index, values, reduction);
  if (!is_floating(x.dtype())) return extremes;
  const Val nans = where(op("IsNaN", {values}), values, 0);
  return scatter_elements(where(op("IsNaN", {x}), x, extremes), axis, index, nans, "add");
}

/// The arguments that `gather` and the `scatter` family share, with 0-d tensors as 1-D ones.
struct Along {
  Val x;
  std::int64_t axis;
  Val index;

  explicit Along(const Call& call)
      : x(with_rank(call["self"], 1)),
        axis(x.axis(call["dim"].integer())),
        index(with_rank(call["index"], 1).to(DType::int64)) {}
};

Results gather_along(const Call& call) {
  const auto [x, axis, index] = Along(call);
  // An empty index may have any rank.
  if (index.numel().is(0)) return full(index.sizes(), 0, x.dtype());
  const Val gathered = gather_elements(x, axis, index);
  return call["index"].rank() == 0 ? squeeze(gathered, {0}) : gathered;
}

Results take_along_dim(const Call& call) {
  const Val x = call["self"];
  const Val index = call["indices"];
  if (call["dim"].is_none() || x.rank() == 0) {
    const Val taken = gather(flatten(x), 0, flatten(index));
    return call["dim"].is_none() ? taken : reshape(taken, index.sizes());
  }
  const std::int64_t axis = x.axis(call["dim"].integer());
  return gather_elements(expand(x, sizes_with(index, axis, {1})), axis, expand(index, sizes_with(x, axis, {1})));
}

/// What `scatter` writes: a number everywhere, or the corner of `src` that the index covers.
Val scattered_values(const Call& call, Val index, DType dtype) {
  if (call["src"].is_none()) return full(index.sizes(), call["value"], dtype);
  Val values = with_rank(call["src"].to(dtype), 1);
  for (int axis = 0; axis < index.rank(); ++axis) {
    if (!known_equal(values.size(axis), index.size(axis))) values = slice(values, axis, {}, index.size(axis));
  }
  return values;
}

bool includes_self(const Call& call) { return call["include_self"].value_or(true).boolean(); }

Val shaped_like_self(const Call& call, Val result) { return call["self"].rank() == 0 ? squeeze(result, {0}) : result; }

Results scatter(const Call& call) {
  const auto [x, axis, index] = Along(call);
  if (index.numel().is(0)) return call["self"];
  const Val values = scattered_values(call, index, x.dtype());
  const Val reduction = call.is("aten::scatter_add") ? "sum" : call["reduce"];
  if (reduction.is_none()) return shaped_like_self(call, scatter_elements(x, axis, index, values));
  const Combine combine = combine_named(reduction.text());
  return shaped_like_self(call, scatter_combined(x, axis, index, values, combine, includes_self(call)));
}

/// `index_reduce` and `index_add`.
Results index_reduce(const Call& call) {
  const auto [x, axis, index] = Along(call);
  Val values = with_rank(call["source"].to(x.dtype()), 1);
  if (const Val alpha = call["alpha"].value_or(1); !alpha.is(1))
    values = op("aten::mul", {values, alpha.to(x.dtype())});
  const Combine combine = combine_named(call["reduce"].value_or("sum").text());
  return shaped_like_self(call, scatter_slices(x, axis, index, values, combine, includes_self(call)));
}

/// `index_copy` and `index_fill`.
Results index_copy(const Call& call) {
  const auto [x, axis, index] = Along(call);
  return shaped_like_self(call, put_along(x, axis, index, call[3]));
}

Results index_select(const Call& call) {
  const auto [x, axis, index] = Along(call);
  return shaped_like_self(call, gather(x, axis, index));
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::gather", gather_along},
                          {"aten::take_along_dim", take_along_dim},
                          {"aten::scatter", scatter},
                          {"aten::scatter_add", scatter},
                          {"aten::scatter_reduce", scatter},
                          {"aten::index_reduce", index_reduce},
                          {"aten::index_add", index_reduce},
                          {"aten::index_copy", index_copy},
                          {"aten::index_fill", index_copy},
                          {"aten::index_select", index_select}}};

}  // namespace

Combine combine_named(std::string_view name) {
  if (name == "sum" || name == "add") return Combine::sum;
  if (name == "prod" || name == "multiply") return Combine::product;
  if (name == "mean") return Combine::mean;
  if (name == "amax" || name == "max") return Combine::max;
  if (name == "amin" || name == "min") return Combine::min;
  decline(fmt::format("there is no reduction '{}'", name));
}

Val neutral_element(Combine combine, DType dtype) {
  if (combine == Combine::max) return lowest(dtype);
  if (combine == Combine::min) return highest(dtype);
  return Val(combine == Combine::product ? 1 : 0).to(dtype);
}

Val put_along(Val x, std::int64_t axis, Val positions, Val values) {
  const Vals indices = joined({Vals(axis), {positions}});
  return op("aten::index_put", {x, indices, values.to(x.dtype())});
}

Val scatter_combined(Val x, std::int64_t axis, Val index, Val values, Combine combine, bool include_self) {
  const DType dtype = x.dtype();
  // Runtimes combine neither bool nor float16.
  const DType wide = dtype == DType::boolean ? DType::int32 : compute_dtype(dtype);
  x = x.to(wide);
  values = values.to(wide);
  if (!include_self) x = scatter_elements(x, axis, index, full(index.sizes(), neutral_element(combine, wide), wide));
  switch (combine) {
    case Combine::sum: return scatter_elements(x, axis, index, values, "add").to(dtype);
    case Combine::product: return scatter_elements(x, axis, index, values, "mul").to(dtype);
    case Combine::mean: return scatter_mean(x, axis, index, values, include_self).to(dtype);
    default: return scatter_extreme(x, axis, index, values, combine == Combine::max ? "max" : "min").to(dtype);
  }
}

Val scatter_slices(Val x, std::int64_t axis, Val positions, Val values, Combine combine, bool include_self) {
  const Val index = broadcast_to(laid_along(positions, axis, x.rank()), values.sizes());
  return scatter_combined(x, axis, index, values, combine, include_self);
}

}  // namespace suture
