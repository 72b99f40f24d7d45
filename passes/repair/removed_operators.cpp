// The experimental operators of ONNX's first opsets. No schema has them any more, so they arrive as placeholders.

#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Results affine(const Call& call) { return (call[0] * call["alpha"].value_or(1.0)) + call["beta"].value_or(0.0); }

Results scale(const Call& call) { return call[0] * call["scale"].value_or(1.0); }

Results image_scaler(const Call& call) {
  const Val scaled = call[0] * call["scale"].value_or(1.0);
  const Reals bias = call["bias"].reals();
  return bias.empty() ? scaled : scaled + Val(Tensor::from_reals(call[0].dtype(), {std::ssize(bias), 1, 1}, bias));
}

Results scaled_tanh(const Call& call) { return call["alpha"] * op("Tanh", {call[0] * call["beta"]}); }

Results parametric_softplus(const Call& call) { return call["alpha"] * op("Softplus", {call[0] * call["beta"]}); }

Results dynamic_slice(const Call& call) { return op("Slice", call.arguments); }

/// `border` is left, top, right, bottom. `scale`, if given, is the height and width to keep.
Results crop(const Call& call) {
  const Val x = call[0];
  const Ints border = call["border"].integers();
  const Ints kept = call["scale"].integers();
  if (border.size() != 4 || (!kept.empty() && kept.size() != 2))
    decline("it needs four borders, and two sizes or none");
  const auto along = [&](Val image, std::int64_t axis, std::int64_t before, std::int64_t after) {
    const Val from_end = after == 0 ? Val() : Val(-after);
    return slice(image, axis, before, kept.empty() ? from_end : Val(before + kept[axis - 2]));
  };
  return along(along(x, 2, border[1], border[3]), 3, border[0], border[2]);
}

Results constant_fill(const Call& call) {
  const auto dtype = dtype_from_onnx(call["dtype"].value_or(1).integer());
  if (!dtype) decline("its dtype is unknown");
  const Val given = call[0].is_none() ? call["shape"] : call[0];
  const bool is_shape = call[0].is_none() || call["input_as_shape"].is(1);
  const Vals sizes = joined({is_shape ? given.elements() : given.sizes(), call["extra_shape"].elements()});
  return full(sizes, call["value"].value_or(0.0), *dtype);
}

const BuiltInRules rules{Phase::lower,
                         {{"Affine", affine},
                          {"ConstantFill", constant_fill},
                          {"Crop", crop},
                          {"DynamicSlice", dynamic_slice},
                          {"ImageScaler", image_scaler},
                          {"ParametricSoftplus", parametric_softplus},
                          {"Scale", scale},
                          {"ScaledTanh", scaled_tanh}}};

}  // namespace
}  // namespace suture
