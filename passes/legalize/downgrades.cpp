// The steps to an older version of an operator that take more than moving its arguments. Where one declines, a rule
// may still replace the node by other operators.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "passes/legalize/heads.hpp"
#include "passes/legalize/versions.hpp"
#include "passes/legalize/windows.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture {
namespace {

[[noreturn]] void needs_this_version(const Call& call, std::string_view feature) {
  decline(fmt::format("{} needs opset {}", feature, call.signature->since_version));
}

/// `values`, given for `axes` only, spread over all the axes of `x` with `rest` for the others.
Val for_all_axes(Val x, const Ints& axes, const Vals& values, Vals rest, DType dtype) {
  const std::size_t rank = x.rank();
  for (std::size_t index = 0; index < values.size(); ++index) {
    rest.at((index / axes.size() * rank) + x.axis(axes[index % axes.size()])) = values[index];
  }
  return list(rest).to(dtype);
}

/// These attributes bear only on casts to 8-bit floats, and the schema says which of those an opset has.
Results float8_attributes(const Call& call) {
  const DType result = call.node->output().type.dtype;
  const bool is_float8 = result == DType::undefined || (is_floating(result) && bit_width(result) == 8);
  if (call.signature->since_version == 24) call.node->remove_attribute("round_mode");
  if (call.signature->since_version == 19 && !is_float8) call.node->remove_attribute("saturate");
  return edited();
}

/// Older versions take no 16-bit floats, which this one computes in the dtype that `stash_type` names.
Results range_in_stash_type(const Call& call) {
  if (!is_half(call[0].dtype())) {
    call.node->remove_attribute("stash_type");
    return edited();
  }
  const DType wide = call["stash_type"].is(static_cast<int>(DType::float64)) ? DType::float64 : DType::float32;
  return op("Range", {call[0].to(wide), call[1].to(wide), call[2].to(wide)}).to(call[0].dtype());
}

Results constant_as_tensor(const Call& call) {
  if (call.node->attributes.size() != 1) return edited();
  Attribute& attribute = call.node->attributes.front();
  if (attribute.name == "value_string" || attribute.name == "value_strings") needs_this_version(call, attribute.name);
  if (attribute.name.starts_with("value_")) {
    const Val value = call[attribute.name].to(attribute.name.starts_with("value_int") ? DType::int64 : DType::float32);
    attribute = {"value", *value.constant()};
  }
  return edited();
}

/// Sequences reached Identity and control flow in one version, and optionals in a later one.
template <Type::Kind kind>
Results no_containers(const Call& call) {
  const auto is_one = [](const Value* value) { return value->type.kind == kind; };
  if (std::ranges::none_of(call.node->outputs(), is_one)) return edited();
  if (call.is("Identity") && call[0].producer() != nullptr && !call.node->output().is_graph_output()) return call[0];
  needs_this_version(call, kind == Type::Kind::sequence ? "giving a sequence" : "giving an optional");
}

Results only_optionals(const Call& call) {
  if (call[0].is_none() || call[0].type().kind != Type::Kind::optional) needs_this_version(call, "a plain input");
  return edited();
}

Results inference_dropout(const Call& call) {
  if (!call["training_mode"].value_or(0).is(0) && !call["ratio"].is(0)) needs_this_version(call, "training");
  if (call.output_count == 1) return op("Identity", {call[0]});
  return {op("Identity", {call[0]}), full(call[0].sizes(), true, DType::boolean)};
}

Results first_of_ties(const Call& call) {
  if (call["select_last_index"].is(0)) return edited();
  const Val x = call[0];
  const std::int64_t axis = call["axis"].integer();
  const Val reversed = slice(x, axis, {}, {}, -1);
  return x.size(axis) - 1 - op(call.signature->name, {reversed}, {{"axis", axis}, {"keepdims", call["keepdims"]}});
}

Results dft_axis(const Call& call) {
  if (call["axis"].is_none()) call.node->set_attribute("axis", std::int64_t{call[0].rank() - 2});
  return edited();
}

Results planar_grid_sample(const Call& call) {
  if (call["X"].rank() != 4) needs_this_version(call, "an input that is not 4-D");
  const std::string& mode = call["mode"].text();
  call.node->set_attribute("mode", mode == "linear" || mode == "cubic" ? "bi" + mode : mode);
  return edited();
}

Results time_major(const Call& call) {
  if (call["layout"].is(0)) return edited();
  Keywords keywords;
  for (const Attribute& attribute : call.node->attributes) {
    if (attribute.name != "layout") keywords.push_back({attribute.name, call[attribute.name]});
  }
  Vals arguments = call.arguments;
  for (const std::size_t index : {0, 5, 6}) {
    if (!call[index].is_none()) arguments[index] = transpose(call[index], 0, 1);
  }
  Vals results = ops(call.output_count, call.signature->name, arguments, keywords);
  for (Val& result : results) result = move_axis(result, -2, 0);
  return Results::of(results);
}

Results pad_all_axes(const Call& call) {
  if (call["axes"].is_none()) return edited();
  if (!call["axes"].is_constant()) needs_this_version(call, "padding axes given at run time");
  const Val x = call["data"];
  const Vals none(2 * static_cast<std::size_t>(x.rank()), 0);
  set_input(call, "pads", for_all_axes(x, call["axes"].integers(), call["pads"].elements(), none, DType::int64));
  set_input(call, "axes", {});
  return edited();
}

Results pad_by_wrapping(const Call& call) {
  if (call["mode"].text() != "wrap") return edited();
  Val x = call["data"];
  const Ints axes = call["axes"].is_none() ? axes_between(0, x.rank()) : call["axes"].integers();
  const Vals pads = call["pads"].elements();
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const Val before = pads.at(index);
    const Val after = pads.at(index + axes.size());
    if (before.is(0) && after.is(0)) continue;
    // A negative pad crops first.
    const Val first = maximum(-before, 0);
    const Val kept = x.size(axes[index]) - first - maximum(-after, 0);
    const Val places = arange(x.size(axes[index]) + before + after) - maximum(before, 0);
    x = gather(x, axes[index], floor_mod(places, kept) + first);
  }
  return x;
}

Results no_dilations(const Call& call) {
  const Ints dilations = call["dilations"].integers();
  if (std::ranges::count(dilations, 1) == std::ssize(dilations)) call.node->remove_attribute("dilations");
  return edited();
}

/// Before opset 19, `count_include_pad` also counts the part of a window that lies beyond the padding. So the padding
/// becomes part of the input, and nothing else is counted.
Results uncounted_overhang(const Call& call) {
  no_dilations(call);
  if (call.node->attribute("dilations") != nullptr) needs_this_version(call, "dilation");
  if (call["count_include_pad"].is(0)) return edited();
  const Windows windows(call);
  Ints extra = windows.extra_padding(call["X"]);
  if (std::ranges::count(extra, 0) == windows.rank()) return edited();
  const Val x = op("Pad", {call["X"], windows.pads, {}, axes_between(2, 2 + windows.rank())});
  extra.insert(extra.begin(), windows.rank(), 0);
  return op("AveragePool", {x}, {{"kernel_shape", windows.kernel}, {"strides", windows.strides}, {"pads", extra}});
}

/// Since opset 22, `ceil_mode` makes no window that starts in the padding. Runtimes never made one, but older shape
/// inference counts it. Where it would, the padding is made to end with the last true window.
Results no_window_in_padding(const Call& call) {
  Val x = call["X"];
  if (call["ceil_mode"].is(0) || call["auto_pad"].text() != "NOTSET" || !x.has_rank()) return edited();
  const Windows windows(call);
  Ints pads = windows.pads;
  Ints exact_pads = pads;
  for (std::int64_t index = 0; index < windows.rank(); ++index) {
    const auto size = x.dim(index + 2).constant();
    const auto overhang = size ? std::optional(windows.overhang(*size, index).integer()) : std::nullopt;
    exact_pads[index + windows.rank()] = std::max<std::int64_t>(overhang.value_or(0), 0);
    if (!overhang || *overhang >= pads[index + windows.rank()]) continue;
    pads[index + windows.rank()] = exact_pads[index + windows.rank()];
    // Cutting the input would change the indices that MaxPool returns.
    if (*overhang < 0 && call.output_count == 1) x = slice(x, index + 2, {}, *overhang);
  }
  // MaxPool ignores its padding, so more of that can take the place of `ceil_mode`.
  const bool is_static = std::ranges::all_of(sublist(x.sizes(), 2), &Val::is_constant);
  if (call.output_count > 1 && is_static) {
    pads = exact_pads;
    call.node->remove_attribute("ceil_mode");
  }
  set_input(call, "X", x);
  call.node->set_attribute("pads", pads);
  return edited();
}

/// Before opset 12, both inputs are floats of one dtype. float64 holds every exponent that matters, and int32.
Results same_dtype_power(const Call& call) {
  const Val x = call["X"];
  const Val y = call["Y"];
  if (is_floating(x.dtype()) && x.dtype() == y.dtype()) return edited();
  if (is_integer(x.dtype()) && bit_width(x.dtype()) == 64) needs_this_version(call, "a 64-bit integer base");
  const bool is_held = is_floating(x.dtype()) && y.is_constant() && y.to(x.dtype()).reals() == y.reals();
  const DType dtype = is_held ? x.dtype() : DType::float64;
  return op("Pow", {x.to(dtype), y.to(dtype)}).to(x.dtype());
}

/// Only since opset 24 may the mask be shorter than the keys.
Results whole_mask(const Call& call) {
  if (!call["attn_mask"].is_none()) set_input(call, "attn_mask", padded_mask(call["attn_mask"], key_count(call)));
  return edited();
}

/// The old attribute cannot be empty. Runtimes disagree on whether a Squeeze of no axes removes those of size 1.
Results some_axes(const Call& call) {
  if (call["axes"].is_none() || !call["axes"].has_rank() || !call["axes"].numel().is(0)) return edited();
  const auto may_be_one = [](Dim size) { return equal(size, 1) != false; };
  if (call.is("Squeeze") && std::ranges::any_of(call[0].shape(), may_be_one))
    needs_this_version(call, "an empty list of axes");
  return op("Identity", {call[0]});
}

/// In older opsets, no axes means all of them. Reducing an added axis of size 1 equals reducing none.
Results reduce_over_nothing(const Call& call) {
  if (call["noop_with_empty_axes"].is(0)) return edited();
  const Val axes = call["axes"];
  if (axes.is_none() || axes.numel().is(0)) return reduce(call.signature->name, unsqueeze(call["data"], {0}), {0});
  if (axes.numel().is_constant()) call.node->remove_attribute("noop_with_empty_axes");
  return edited();
}

/// A size of 0 used to mean "as in the input". That is right too if all the sizes of an empty input are 0.
Results zero_copies_size(const Call& call) {
  if (call["allowzero"].is(0)) return edited();
  const Val x = call["data"];
  const Type type = x.type();
  const std::optional<std::vector<Dim>> sizes = call["shape"].type().contents;
  if (sizes && std::ranges::count(*sizes, Dim(0)) > 0) return op("ConstantOfShape", {call["shape"]}).to(x.dtype());
  std::vector<Dim> maybe_zero;
  for (std::size_t axis = 0; sizes && axis < sizes->size(); ++axis) {
    const Dim size = (*sizes)[axis];
    const bool is_as_input = type.shape && axis < type.shape->size() && size == (*type.shape)[axis];
    if (size.lower_bound() <= 0 && !is_as_input) maybe_zero.push_back(size);
  }
  const auto* stated = Builder::current().context().assumptions;
  const bool is_never_empty = type.shape && element_count(*type.shape).lower_bound() > 0;
  if (is_never_empty || (sizes && (maybe_zero.empty() || std::ranges::count(maybe_zero, Dim(-1)) > 0))) {
    // No size can be 0.
  } else if (sizes && std::ranges::all_of(maybe_zero, &Dim::is_named) && stated &&
             stated->contains("no_empty_inputs")) {
    assume("no_empty_inputs", "no input is empty");
  } else if (const std::int64_t rank = call["shape"].fixed_dim(0); rank > 0) {
    Ints column(rank, 1);
    column[0] = -1;
    const Vals ends(rank, op("Size", {x}).as_number());
    set_input(call, "data", op("Slice", {op("Reshape", {x, column}), Ints(rank, 0), ends}));
  }
  call.node->remove_attribute("allowzero");
  return edited();
}

Results no_symmetric_pixels(const Call& call) {
  const std::string& mode = call["coordinate_transformation_mode"].text();
  if (mode == "half_pixel_symmetric") needs_this_version(call, mode);
  return edited();
}

Results resize_all_axes(const Call& call) {
  if (call["mode"].text() == "nearest") call.node->remove_attribute("antialias");
  if (call.node->attribute_or<std::int64_t>("antialias", 0) != 0) needs_this_version(call, "antialiasing");
  if (call["keep_aspect_ratio_policy"].text() != "stretch") needs_this_version(call, "keeping the aspect ratio");
  const Ints axes = call["axes"].integers();
  if (axes.empty()) return edited();
  const Val x = call["X"];
  const auto spread = [&](std::string_view name, const Vals& rest) {
    const Vals values = call[name].elements();
    return values.empty() ? Val() : for_all_axes(x, axes, values, rest, call[name].dtype());
  };
  const Vals ones(x.rank(), 1.0);
  const Vals inputs{spread("roi", joined({Vals(x.rank(), 0.0), ones})), spread("scales", ones),
                    spread("sizes", x.sizes())};
  set_input(call, "roi", inputs[0]);
  set_input(call, "scales", inputs[1]);
  set_input(call, "sizes", inputs[2]);
  call.node->remove_attribute("axes");
  return edited();
}

Results absent_as_empty(const Call& call) {
  for (const char* name : {"roi", "scales"}) {
    if (call[name].is_none()) set_input(call, name, Tensor::from_reals(DType::float32, {0}, {}));
  }
  return edited();
}

Results roi_without_shift(const Call& call) {
  if (call["coordinate_transformation_mode"].text() == "half_pixel") needs_this_version(call, "half_pixel alignment");
  call.node->remove_attribute("coordinate_transformation_mode");
  return edited();
}

Results add_or_multiply(const Call& call) {
  const std::string& reduction = call["reduction"].text();
  if (reduction == "max" || reduction == "min") needs_this_version(call, "the reduction " + reduction);
  return edited();
}

Results whole_shape(const Call& call) {
  if (call["start"].is(0) && call["end"].is_none()) return edited();
  return slice(op("Shape", {call[0]}), 0, call["start"], call["end"]);
}

/// Softmax and its kin used to work on all the axes from `axis` on, which is the same only for the last.
Results over_last_axis(const Call& call) {
  const Val x = call[0];
  const std::int64_t axis = call["axis"].integer();
  if (axis == -1 || axis == x.rank() - 1) return edited();
  return transpose(op(call.signature->name, {transpose(x, axis, -1)}, {{"axis", -1}}), axis, -1);
}

Results explicit_parts(const Call& call) {
  if (call["num_outputs"].is_none()) return edited();
  const std::int64_t count = call["num_outputs"].integer();
  if (std::cmp_not_equal(count, call.output_count)) decline("its num_outputs is not the number of its outputs");
  const std::int64_t axis = call["axis"].integer();
  const Val whole = call[0].has_rank() ? call[0].size(axis) : gather(op("Shape", {call[0]}), 0, axis).as_number();
  if (mod(whole.symbolic(), count) != Dim(0)) {
    Vals parts(count, ceil_div(whole, count));
    parts.back() = whole - (parts.front() * (count - 1));
    set_input(call, "split", parts);
  }
  call.node->remove_attribute("num_outputs");
  return edited();
}

Results implied_result_dtype(const Call& call) {
  const DType result = call.node->output().type.dtype;
  if (call.is("DequantizeLinear")) {
    if (result == call[1].dtype()) call.node->remove_attribute("output_dtype");
  } else if (call.signature->since_version == 23) {
    if (call[0].dtype() != call[1].dtype()) needs_this_version(call, "a scale of another dtype");
  } else {
    if (call[2].is_none() && result != DType::uint8 && bit_width(result) >= 8) {
      set_input(call, "y_zero_point", full(call[1].sizes(), 0, result));
    }
    if (call.node->input(2) != nullptr || result == DType::uint8) call.node->remove_attribute("output_dtype");
  }
  return edited();
}

Results one_scale(const Call& call) {
  if (!call[1].numel().is(1)) needs_this_version(call, "a scale for each channel");
  call.node->remove_attribute("axis");
  return edited();
}

constexpr auto no_sequences = no_containers<Type::Kind::sequence>;
constexpr auto no_optionals = no_containers<Type::Kind::optional>;

constexpr auto adapters = std::to_array<Adapter>({
    {"ArgMax", 12, first_of_ties},
    {"ArgMin", 12, first_of_ties},
    {"Attention", 24, whole_mask},
    {"AveragePool", 19, uncounted_overhang},
    {"AveragePool", 22, no_window_in_padding},
    {"Cast", 19, float8_attributes},
    {"Cast", 24, float8_attributes},
    {"CastLike", 19, float8_attributes},
    {"CastLike", 24, float8_attributes},
    {"Constant", 12, constant_as_tensor},
    {"DFT", 20, dft_axis},
    {"DequantizeLinear", 13, one_scale},
    {"DequantizeLinear", 23, implied_result_dtype},
    {"Dropout", 12, inference_dropout},
    {"GRU", 14, time_major},
    {"GridSample", 20, planar_grid_sample},
    {"Hardmax", 13, over_last_axis},
    {"Identity", 14, no_sequences},
    {"Identity", 16, no_optionals},
    {"If", 13, no_sequences},
    {"If", 16, no_optionals},
    {"LSTM", 14, time_major},
    {"LogSoftmax", 13, over_last_axis},
    {"Loop", 13, no_sequences},
    {"Loop", 16, no_optionals},
    {"LpPool", 18, no_dilations},
    {"LpPool", 22, no_window_in_padding},
    {"MaxPool", 22, no_window_in_padding},
    {"OptionalGetElement", 18, only_optionals},
    {"OptionalHasElement", 18, only_optionals},
    {"Pad", 18, pad_all_axes},
    {"Pad", 19, pad_by_wrapping},
    {"Pow", 12, same_dtype_power},
    {"QuantizeLinear", 13, one_scale},
    {"QuantizeLinear", 19, float8_attributes},
    {"QuantizeLinear", 21, implied_result_dtype},
    {"QuantizeLinear", 23, implied_result_dtype},
    {"RNN", 14, time_major},
    {"Range", 27, range_in_stash_type},
    {"ReduceL1", 18, reduce_over_nothing},
    {"ReduceL2", 18, reduce_over_nothing},
    {"ReduceLogSum", 18, reduce_over_nothing},
    {"ReduceLogSumExp", 18, reduce_over_nothing},
    {"ReduceMax", 18, reduce_over_nothing},
    {"ReduceMean", 18, reduce_over_nothing},
    {"ReduceMin", 18, reduce_over_nothing},
    {"ReduceProd", 18, reduce_over_nothing},
    {"ReduceSum", 13, reduce_over_nothing},
    {"ReduceSumSquare", 18, reduce_over_nothing},
    {"Reshape", 14, zero_copies_size},
    {"Resize", 13, absent_as_empty},
    {"Resize", 18, resize_all_axes},
    {"Resize", 19, no_symmetric_pixels},
    {"RoiAlign", 16, roi_without_shift},
    {"ScatterElements", 18, add_or_multiply},
    {"ScatterND", 18, add_or_multiply},
    {"Shape", 15, whole_shape},
    {"Softmax", 13, over_last_axis},
    {"Split", 18, explicit_parts},
    {"Squeeze", 13, some_axes},
    {"Unsqueeze", 13, some_axes},
});

}  // namespace

std::span<const Adapter> downgrades() { return adapters; }

}  // namespace suture
