// The two sources of noise that random.rules draws on.

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val noise(const std::string& distribution, const Vals& sizes, DType dtype) {
  note("random operators draw from the ONNX runtime's generator, so their numbers differ from PyTorch's");
  if (!sizes.empty() && list(sizes).is_constant()) {
    return op(distribution, {}, {{"shape", list(sizes)}, {"dtype", dtype}});
  }
  return op(distribution + "Like", {full(sizes, 0, dtype)});
}

DType floating_dtype(const Call& call) {
  const DType dtype = call["dtype"].as_dtype_or(DType::float32);
  if (!is_floating(dtype)) decline("ONNX draws only real floating-point numbers");
  return dtype;
}

Results uniform(const Call& call) {
  const DType dtype = floating_dtype(call);
  const Val drawn = noise("RandomUniform", call["size"].elements(), compute_dtype(dtype));
  // Rounding to a coarser dtype must not reach 1.
  return is_half(dtype) ? minimum(drawn, 1 - float_limits(dtype).epsilon / 2).to(dtype) : drawn;
}

Results normal(const Call& call) {
  const DType dtype = floating_dtype(call);
  return noise("RandomNormal", call["size"].elements(), compute_dtype(dtype)).to(dtype);
}

const BuiltInRules rules{Phase::lower, {{"aten::rand", uniform}, {"aten::randn", normal}}};

}  // namespace
}  // namespace suture
