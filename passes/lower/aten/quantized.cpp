// Operators on quantized tensors. Each becomes its floating form between DequantizeLinear and QuantizeLinear, which
// runtimes fuse into their integer kernels.
#include <algorithm>

#include "passes/lower/aten/quantization.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val reals_of(Val x) {
  if (!x.is_list()) return Quantized::is(x) ? Quantized::of(x).reals() : x;
  Vals items = x.elements();
  for (Val& item : items) item = reals_of(item);
  return items;
}

/// A list that is not the first argument holds packed parameters, which stay as they are.
Call on_reals(Call call) {
  for (Val& argument : call.arguments) {
    if (!argument.is_list() || &argument == &call.arguments.front()) argument = reals_of(argument);
  }
  return call;
}

Val requantized(Val y, const Quantization& quantization) {
  if (!y.is_list()) return is_floating(y.dtype()) ? Quantized::from_reals(y, quantization).record() : y;
  Vals items = y.elements();
  for (Val& item : items) item = requantized(item, quantization);
  return items;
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

/// The floating operator `name`, which takes the first `count` arguments.
Formula same_as(const char* name, std::int64_t count) {
  return [=](const Call& call) { return op(name, sublist(call.arguments, 0, count)); };
}

Val elu(const Call& call) { return op("aten::elu", {call["self"], call["alpha"], call["scale"], call["input_scale"]}); }

Val with_activation(Val y, const Call& call) {
  return call.signature->op_type.find("_relu") == std::string::npos || call.is("quantized::leaky_relu")
             ? y
             : op("Relu", {y});
}

/// An operator that is told how to quantize its result.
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

/// Takes and gives reals, and quantizes its input by the range that it has.
Results dynamic_linear(const Call& call) {
  Call rounded = call;
  const Val x = call["X"];
  rounded.arguments[0] = Quantized::from_reals(x, dynamic_quantization(x, call["reduce_range"].boolean())).reals();
  return with_activation(linear(rounded), call);
}

Results relu6(const Call& call) {
  const Quantized x = Quantized::of(call["qx"]);
  return requantized(op("Clip", {x.reals(), 0, 6}), x.quantization);
}

template <std::size_t count>
bool is_among(std::string_view name, const char* const (&names)[count]) {
  return std::ranges::find(names, name) != std::end(names);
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

const BuiltInRules rules{Phase::lower,
                         {{"quantized::linear_dynamic", dynamic_linear, Rule::Takes::anything},
                          {"quantized::linear_relu_dynamic", dynamic_linear, Rule::Takes::anything},
                          {"quantized::linear_dynamic_fp16", linear},
                          {"quantized::relu6", relu6, Rule::Takes::anything},
                          rescaling("quantized::linear", linear),
                          rescaling("quantized::linear_relu", linear),
                          rescaling("quantized::conv1d", convolution),
                          rescaling("quantized::conv1d_relu", convolution),
                          rescaling("quantized::conv2d", convolution),
                          rescaling("quantized::conv2d_relu", convolution),
                          rescaling("quantized::conv3d", convolution),
                          rescaling("quantized::conv3d_relu", convolution),
                          rescaling("quantized::conv_transpose1d", convolution),
                          rescaling("quantized::conv_transpose2d", convolution),
                          rescaling("quantized::add", same_as("aten::add", 2)),
                          rescaling("quantized::add_relu", same_as("aten::add", 2)),
                          rescaling("quantized::mul", same_as("aten::mul", 2)),
                          rescaling("quantized::matmul", same_as("aten::matmul", 2)),
                          rescaling("quantized::cat", same_as("aten::cat", 2)),
                          rescaling("quantized::batch_norm2d", batch_norm),
                          rescaling("quantized::batch_norm2d_relu", batch_norm),
                          rescaling("quantized::instance_norm", instance_norm),
                          rescaling("quantized::layer_norm", same_as("aten::layer_norm", 5)),
                          rescaling("quantized::group_norm", same_as("aten::group_norm", 5)),
                          rescaling("quantized::softmax", same_as("aten::softmax", 2)),
                          rescaling("quantized::sigmoid", same_as("aten::sigmoid", 1)),
                          rescaling("quantized::hardswish", same_as("aten::hardswish", 1)),
                          rescaling("quantized::leaky_relu", same_as("aten::leaky_relu", 2)),
                          rescaling("quantized::elu", elu),
                          {"*", ordinary_operator, Rule::Takes::anything, "quantized tensors"}}};

}  // namespace
}  // namespace suture
