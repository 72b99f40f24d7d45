// Operators on quantized tensors. Each becomes its floating form between DequantizeLinear and QuantizeLinear, which
// runtimes fuse into their integer kernels.
#include <algorithm>
#include <cmath>

#include <optional>
#include "passes/lower/aten/quantization.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// A list that is not the first argument holds packed parameters, which stay as they are.
Call on_reals(Call call) {
  for (Val& argument : call.arguments) {
    if (!argument.is_list() || &argument == &call.arguments.front()) argument = reals_of(argument);
  }
  return call;
}

Val requantized(Val y, const Quantization& quantization) {
  return map_items(y,
                   [&](Val x) { return is_floating(x.dtype()) ? Quantized::from_reals(x, quantization).record() : x; });
}

/// The first argument, or its first item.
Val leading_operand(const Call& call) {
  const Val first = call[std::size_t{0}];
  return first.is_list() && !first.elements().empty() ? first.elements().front() : first;
}

/// Packed parameters are a tuple, which opens with the weight and the bias.
Vals unpacked(const Call& call, std::size_t count) {
  const Val packed = call[1];
  if (!packed.is_list() || packed.elements().size() != count) decline("its packed weights cannot be read");
  return packed.elements();
}

Val linear(const Call& call) {
  const Vals packed = unpacked(call, 2);
  return op("aten::linear", {leading_operand(call), reals_of(packed[0]), packed[1]});
}

/// The parameters of one spatial axis are packed as those of two, the first of size 1.
Val convolution(const Call& call) {
  enum : std::uint8_t { weight, bias, stride, padding, dilation, groups, output_padding, transposed, count };
  const Vals packed = unpacked(call, count);
  Quantized kernel = Quantized::of(packed[weight]);
  const bool has_one_axis = call.signature->op_type.find("1d") != std::string::npos;
  if (has_one_axis && kernel.integers.rank() == 4) kernel.integers = squeeze(kernel.integers, {2});
  const auto used = [&](int which) { return list(sublist(packed[which].elements(), 2 - kernel.integers.rank())); };
  return op("aten::convolution", {leading_operand(call), kernel.reals(), packed[bias], used(stride), used(padding),
                                  used(dilation), packed[transposed], used(output_padding), packed[groups]});
}

Val batch_norm(const Call& call) {
  return op("aten::batch_norm",
            {call["qx"], call["weight"], call["bias"], call["mean"], call["var"], false, 0.0, call["eps"], false});
}

Val instance_norm(const Call& call) {
  return op("aten::instance_norm",
            {call["input"], call["weight"], call["bias"], {}, {}, true, 0.0, call["eps"], false});
}

using Formula = std::function<Val(const Call&)>;

/// The floating operator of the same name, which takes the first `count` arguments.
template <std::int64_t count>
Val first_arguments(const Call& call) {
  return op(call.is("quantized::add_relu") ? "aten::add" : "aten::" + call.signature->op_type,
            sublist(call.arguments, 0, count));
}

Val elu(const Call& call) { return op("aten::elu", {call["self"], call["alpha"], call["scale"], call["input_scale"]}); }

Val with_activation(Val y, const Call& call) {
  return call.signature->op_type.find("_relu") == std::string::npos || call.is("quantized::leaky_relu")
             ? y
             : op("Relu", {y});
}

/// An operator whose arguments say how to quantize its result.
Rule rescaling(std::string name, const Formula& formula) {
  const auto apply = [=](const Call& call) -> Results {
    const Quantization own = Quantized::of(leading_operand(call)).quantization;
    const Val scale = call["output_scale"].value_or(call["Y_scale_i"]).value_or(call["scale"]);
    const Val zero = call["output_zero_point"].value_or(call["Y_zero_point_i"]).value_or(call["zero_point"]);
    if (scale.is_none() && !call.arguments[0].is_list()) decline("only its forms with an output scale are supported");
    return requantized(with_activation(formula(on_reals(call)), call),
                       {scale.value_or(own.scale), zero.value_or(own.zero_point), own.zero_point.dtype()});
  };
  return {std::move(name), apply, Rule::Takes::anything};
}

/// Takes and returns reals, and quantizes its input by the range that it has, unless the weight is one of float16.
Results dynamic_linear(const Call& call) {
  if (!Quantized::is(unpacked(call, 2)[0])) return with_activation(linear(call), call);
  Call rounded = call;
  const Val x = call["X"];
  rounded.arguments[0] = Quantized::from_reals(x, dynamic_quantization(x, call["reduce_range"].boolean())).reals();
  return with_activation(linear(rounded), call);
}

Results relu6(const Call& call) {
  const Quantized x = Quantized::of(call["qx"]);
  return requantized(op("Clip", {x.reals(), 0, 6}), x.quantization);
}

/// The number is rounded to a level and moves the zero point. Where that would leave the range, the scale grows.
Results add_scalar(const Call& call) {
  const Quantized x = Quantized::of(call["qa"]);
  const DType dtype = x.integers.dtype();
  const Val scale = x.quantization.scale;
  const double least = lowest(dtype).real();
  const double greatest = highest(dtype).real();
  const Val levels = op("Round", {call["b"].to(DType::float32) / scale});
  const Val zero = x.quantization.zero_point.to(DType::float32) - levels;
  const Val span = maximum(zero, greatest) - minimum(zero, least);
  return requantized(x.reals() + levels * scale,
                     {scale * (span / (greatest - least)), op("Clip", {zero, least, greatest}), dtype});
}

/// Only the scale changes, and the order of the levels for a negative number.
Results mul_scalar(const Call& call) {
  const Quantized x = Quantized::of(call["qa"]);
  const DType dtype = x.integers.dtype();
  const double factor = call["b"].real();
  const Val zero = x.quantization.zero_point.to(DType::int32);
  const Val mirrored = lowest(dtype).integer() + highest(dtype).integer() - zero;
  if (factor == 0) return requantized(x.reals() * 0, {1.0, 0, dtype});
  return requantized(x.reals() * factor,
                     {x.quantization.scale * std::abs(factor), factor > 0 ? zero : mirrored, dtype});
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool keeps_quantization(const std::string& name) {
  return name.find("_pool") != std::string::npos || name.starts_with("upsample_") ||
         is_among(name, {"alias",     "cat",    "channel_shuffle",  "chunk",
                         "clamp",     "clone",  "contiguous",       "detach",
                         "dropout",   "expand", "flatten",          "hardtanh",
                         "mean",      "narrow", "permute",          "pixel_shuffle",
                         "relu",      "relu6",  "reshape",          "select",
                         "slice",     "split",  "split_with_sizes", "squeeze",
                         "stack",     "t",      "transpose",        "unbind",
                         "unsqueeze", "view"});
}

/// How PyTorch quantizes what an `aten` operator makes of a quantized tensor, if that is known here.
std::optional<Quantization> result_quantization(const std::string& name, const Quantization& own) {
  if (!own.axis.is_none()) return std::nullopt;
  if (keeps_quantization(name)) return own;
  const DType dtype = own.zero_point.dtype();
  if (dtype == DType::int32) return std::nullopt;
  const int least = dtype == DType::uint8 ? 0 : -128;
  if (is_among(name, {"sigmoid", "hardsigmoid"})) return Quantization(1.0 / 256, least, dtype);
  if (name == "tanh") return Quantization(1.0 / 128, least + 128, dtype);
  return std::nullopt;
}

Results ordinary_operator(const Call& call) {
  if (!Quantized::is(leading_operand(call)) || call.signature->domain == "quantized") return Results::no_match();
  if (call.is("prim::is_quantized")) return Val(true);
  const std::string& name = call.signature->op_type;
  const Quantized x = Quantized::of(leading_operand(call));
  if (is_among(name, {"size", "dim", "numel"})) return Results::of(invoke(on_reals(call)));
  const std::optional<Quantization> quantization = result_quantization(name, x.quantization);
  if (!quantization) decline("it is not supported for a quantized tensor");
  Vals results = invoke(on_reals(call));
  for (Val& result : results) result = requantized(result, *quantization);
  return Results::of(results);
}

std::vector<Rule> all_rules() {
  std::vector<Rule> result{{"quantized::linear_dynamic", dynamic_linear, Rule::Takes::anything},
                           {"quantized::linear_relu_dynamic", dynamic_linear, Rule::Takes::anything},
                           {"quantized::linear_dynamic_fp16", linear},
                           {"quantized::add_scalar", add_scalar, Rule::Takes::anything},
                           {"quantized::mul_scalar", mul_scalar, Rule::Takes::anything},
                           {"quantized::relu6", relu6, Rule::Takes::anything},
                           {"*", ordinary_operator, Rule::Takes::anything, "quantized tensors"}};
  const auto add = [&](std::initializer_list<std::string> names, const Formula& formula) {
    for (const std::string& name : names) result.push_back(rescaling("quantized::" + name, formula));
  };
  add({"linear", "linear_relu"}, linear);
  add({"conv1d", "conv1d_relu", "conv2d", "conv2d_relu", "conv3d", "conv3d_relu"}, convolution);
  add({"conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}, convolution);
  add({"batch_norm2d", "batch_norm2d_relu", "batch_norm3d", "batch_norm3d_relu"}, batch_norm);
  add({"instance_norm"}, instance_norm);
  add({"elu"}, elu);
  add({"sigmoid", "hardswish"}, first_arguments<1>);
  add({"add", "add_relu", "mul", "matmul", "cat", "softmax", "leaky_relu"}, first_arguments<2>);
  add({"layer_norm", "group_norm"}, first_arguments<5>);
  return result;
}

const BuiltInRules rules{Phase::lower, all_rules()};

}  // namespace
}  // namespace suture
