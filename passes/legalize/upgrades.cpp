// The steps to a newer version of an operator that take more than moving its arguments.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "passes/legalize/heads.hpp"
#include "passes/legalize/versions.hpp"
#include "passes/legalize/windows.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

void rename_attribute(Node& node, std::string_view from, std::string_view to) {
  for (Attribute& attribute : node.attributes) {
    if (attribute.name == from) attribute.name = to;
  }
}

/// Aligns the second input with the first from `axis` on, where broadcasting would align their ends.
void align_second_input(const Call& call, std::int64_t axis) {
  const std::int64_t rank = call[1].rank();
  if (rank > 0) call.node->set_input(1, &unsqueeze(call[1], axes_between(rank, call[0].rank() - axis)).value());
}

Results explicit_broadcast(const Call& call) {
  if (call["broadcast"].is(1) && !call["axis"].is_none()) {
    align_second_input(call, call[0].axis(call["axis"].integer()));
  }
  call.node->remove_attribute("broadcast");
  call.node->remove_attribute("axis");
  return edited();
}

Results slope_per_channel(const Call& call) {
  if (call["slope"].rank() == 1 && call["X"].rank() > 2) align_second_input(call, 1);
  return edited();
}

/// Old exporters set these attributes carelessly, and the number of outputs says the same.
Results drop_mode_flags(const Call& call) {
  call.node->remove_attribute("is_test");
  call.node->remove_attribute("output_sequence");
  return edited();
}

Results spatial_statistics(const Call& call) {
  if (call["spatial"].is(0) && call["scale"].rank() != 1) decline("it has statistics for each position");
  call.node->remove_attribute("spatial");
  return edited();
}

Results training_by_outputs(const Call& call) {
  const auto statistics = call.node->outputs().subspan(1);
  if (std::ranges::any_of(statistics, [](const Value* output) { return !output->name.empty(); })) {
    decline("it is in training mode, whose outputs changed in opset 14");
  }
  while (call.node->outputs().size() > 1) call.node->remove_output(call.node->outputs().size() - 1);
  return edited();
}

Results dtype_by_name(const Call& call) {
  const auto dtype = parse_dtype(call.node->attribute_or<std::string>("to", ""));
  if (!dtype) decline("its attribute `to` names no dtype");
  call.node->set_attribute("to", static_cast<std::int64_t>(*dtype));
  return edited();
}

Results concat_axis(const Call& call) {
  call.node->set_attribute("axis", call["axis"].value_or(1).integer());
  return edited();
}

Results dft_axis(const Call& call) {
  call.node->set_attribute("axis", call["axis"].integer());
  return edited();
}

Results boolean_mask(const Call& call) {
  if (call.output_count < 2 || call.node->output(1).uses().empty()) {
    if (call.output_count == 2) call.node->remove_output(1);
    return edited();
  }
  return {call[0], expand(Val(1).to(call[0].dtype()), call[0].sizes())};
}

Results misspelt_direction(const Call& call) {
  if (call["direction"].text() == "foward") call.node->set_attribute("direction", "forward");
  return edited();
}

Results grid_sample_mode(const Call& call) {
  const std::string mode = call["mode"].text();
  call.node->set_attribute("mode", mode.starts_with("bi") ? mode.substr(2) : mode);
  return edited();
}

Results integer_norm(const Call& call) {
  const double p = call["p"].real();
  const auto whole = static_cast<std::int64_t>(p);
  if (static_cast<double>(whole) != p) decline("its p is no integer");
  call.node->set_attribute("p", whole);
  return edited();
}

Results pad_names(const Call& call) {
  rename_attribute(*call.node, "paddings", "pads");
  if (call.signature->since_version == 2) rename_attribute(*call.node, "value", "constant_value");
  return edited();
}

/// Also Upsample. Its nearest neighbour is the one before when it enlarges, and the one after when it shrinks.
Results asymmetric_resize(const Call& call) {
  const bool is_nearest = call["mode"].text() == "nearest";
  const auto resize = [&](Val x, Val scales, const char* rounding) {
    return op("Resize", {x, {}, scales},
              {{"mode", is_nearest ? "nearest" : "linear"},
               {"coordinate_transformation_mode", "asymmetric"},
               {"nearest_mode", is_nearest ? Val(rounding) : Val()}});
  };
  const Val x = call["X"];
  Val scales = call["scales"];
  if (scales.is_none()) scales = list({1.0, 1.0, call["height_scale"], call["width_scale"]});
  scales = scales.to(DType::float32);
  if (!is_nearest || call.is("Upsample")) return resize(x, scales, "floor");
  if (scales.is_constant()) {
    const Reals factors = scales.reals();
    if (std::ranges::all_of(factors, [](double factor) { return factor >= 1; })) return resize(x, scales, "floor");
    if (std::ranges::all_of(factors, [](double factor) { return factor <= 1; })) return resize(x, scales, "ceil");
  }
  return resize(resize(x, minimum(scales, 1), "ceil"), maximum(scales, 1), "floor");
}

Results empty_means_absent(const Call& call) {
  if (call["coordinate_transformation_mode"].text() == "tf_half_pixel_for_nn") {
    decline("its mode tf_half_pixel_for_nn was removed in opset 13");
  }
  if (call["coordinate_transformation_mode"].text() != "tf_crop_and_resize") call.node->set_input(1, nullptr);
  const auto is_empty = [](Val list) { return list.is_none() || (list.has_rank() && list.numel().is(0)); };
  call.node->set_input(is_empty(call["sizes"]) ? 3 : 2, nullptr);
  return edited();
}

Results roi_without_shift(const Call& call) {
  call.node->set_attribute("coordinate_transformation_mode", "output_half_pixel");
  return edited();
}

/// Softmax and its kin used to work on all the axes from `axis` on, taken together.
Results over_trailing_axes(const Call& call) {
  const Val x = call[0];
  const std::int64_t axis = call["axis"].integer();
  if (axis == -1 || (x.has_rank() && axis == x.rank() - 1)) return edited();
  const Val rows = op(call.signature->name, {op("Flatten", {x}, {{"axis", axis}})}, {{"axis", -1}});
  if (x.has_rank()) return reshape(rows, x.sizes());
  return op("Reshape", {rows, op("Shape", {x})}, {{"allowzero", 1}});
}

Results equal_parts(const Call& call) {
  if (call["split"].is_none()) call.node->set_attribute("num_outputs", static_cast<std::int64_t>(call.output_count));
  return edited();
}

Results count_as_tensor(const Call& call) {
  call.node->set_attribute("K", Ints{call["k"].integer()});
  call.node->remove_attribute("k");
  return edited();
}

/// From opset 19, `count_include_pad` leaves out the part of a window beyond the padding, so the padding grows.
Results counted_overhang(const Call& call) {
  if (call["count_include_pad"].is(0)) return edited();
  const Windows windows(call);
  Ints pads = windows.pads;
  for (std::size_t index = windows.rank(); const std::int64_t extra : windows.extra_padding(call["X"])) {
    pads[index++] += extra;
  }
  if (pads == windows.pads) return edited();
  call.node->set_attribute("pads", pads);
  call.node->remove_attribute("auto_pad");
  call.node->remove_attribute("ceil_mode");
  return edited();
}

/// From opset 24, a mask with a last axis of 1 is padded rather than broadcast.
Results broadcast_mask(const Call& call) {
  if (!call["attn_mask"].is_none()) set_input(call, "attn_mask", expand(call["attn_mask"], {key_count(call)}));
  return edited();
}

template <int version>
Results changed_wholly(const Call& /*call*/) {
  decline(fmt::format("its meaning changed in opset {}", version));
}

constexpr auto adapters = std::to_array<Adapter>({
    {"Add", 7, explicit_broadcast},
    {"And", 7, explicit_broadcast},
    {"Attention", 24, broadcast_mask},
    {"AveragePool", 19, counted_overhang},
    {"BatchNormalization", 7, drop_mode_flags},
    {"BatchNormalization", 9, spatial_statistics},
    {"BatchNormalization", 14, training_by_outputs},
    {"Cast", 6, dtype_by_name},
    {"Concat", 4, concat_axis},
    {"DFT", 20, dft_axis},
    {"Div", 7, explicit_broadcast},
    {"Dropout", 7, drop_mode_flags},
    {"Dropout", 10, boolean_mask},
    {"Equal", 7, explicit_broadcast},
    {"GRU", 3, misspelt_direction},
    {"GRU", 7, drop_mode_flags},
    {"Gemm", 7, explicit_broadcast},
    {"GlobalLpPool", 2, integer_norm},
    {"Greater", 7, explicit_broadcast},
    {"GridSample", 20, grid_sample_mode},
    {"GroupNormalization", 21, changed_wholly<21>},
    {"Hardmax", 13, over_trailing_axes},
    {"LSTM", 7, drop_mode_flags},
    {"Less", 7, explicit_broadcast},
    {"LogSoftmax", 13, over_trailing_axes},
    {"LpPool", 2, integer_norm},
    {"Mul", 7, explicit_broadcast},
    {"Or", 7, explicit_broadcast},
    {"PRelu", 7, slope_per_channel},
    {"Pad", 2, pad_names},
    {"Pad", 11, pad_names},
    {"Pow", 7, explicit_broadcast},
    {"RNN", 7, drop_mode_flags},
    {"Resize", 11, asymmetric_resize},
    {"Resize", 13, empty_means_absent},
    {"RoiAlign", 16, roi_without_shift},
    {"Scan", 9, changed_wholly<9>},
    {"Softmax", 13, over_trailing_axes},
    {"Split", 18, equal_parts},
    {"Sub", 7, explicit_broadcast},
    {"Tile", 6, changed_wholly<6>},
    {"TopK", 10, count_as_tensor},
    {"Upsample", 7, asymmetric_resize},
    {"Xor", 7, explicit_broadcast},
});

Results scatter(const Call& call) { return op("ScatterElements", call.arguments, {{"axis", call["axis"]}}); }

const BuiltInRules removed_operators{Phase::legalize, {{"Scatter", scatter}, {"Upsample", asymmetric_resize}}};

}  // namespace

std::span<const Adapter> upgrades() { return adapters; }

}  // namespace suture
