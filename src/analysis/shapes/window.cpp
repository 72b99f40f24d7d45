// Operators that slide a window over an image or a signal, or resample it.
#include <algorithm>

#include "analysis/shapes/contents.hpp"
#include "analysis/shapes/handlers.hpp"

namespace suture::inference {
namespace {

/// The attributes of a sliding window along one spatial axis.
struct Window {
  Window(const Site& site, std::size_t axis, std::size_t axis_count, Dim kernel)
      : stride(item(site, "strides", axis, 1)),
        extent((kernel - 1) * item(site, "dilations", axis, 1) + 1),
        keeps_size(site.text("auto_pad").starts_with("SAME")) {
    if (stride.lower_bound() < 1) reject("a stride is {}", stride);
    if (site.text("auto_pad") == "VALID") return;
    before = item(site, "pads", axis, 0);
    after = item(site, "pads", axis + axis_count, 0);
  }

  static Dim item(const Site& site, std::string_view attribute, std::size_t index, std::int64_t fallback) {
    const auto* list = site.node.attribute<Ints>(attribute);
    return list && !list->empty() ? list->at(index) : fallback;
  }

  Dim positions(Dim size, bool rounds_up, bool may_exceed_input) const {
    if (keeps_size) return ceil_div(size, stride);
    const Dim room = size + before + after - extent;
    // A last window that would start in the padding is left out.
    if (rounds_up) return min(ceil_div(room, stride) + 1, ceil_div(size + before, stride));
    const Dim count = floor_div(room, stride) + 1;
    const Dim least_room = room.is_constant() ? room : before + after - extent + 1;
    if (stride == 1 || least_room.lower_bound() >= 0 || !(may_exceed_input || room.is_constant())) return count;
    // ONNX divides toward zero, so a window that exceeds its input by less than a stride still has one position.
    return max(count, (least_room + stride).lower_bound() > 0 ? 1 : min(ceil_div(room, stride) + 1, 1));
  }

  Dim covered(Dim positions) const {
    return keeps_size ? positions * stride : (positions - 1) * stride + extent - before - after;
  }

  Dim stride;
  Dim extent;
  Dim before = 0;
  Dim after = 0;
  bool keeps_size;
};

Shape spatial(const Shape& shape) { return axes_between(shape, 2, shape.size()); }

Shape slid(const Site& site, const Shape& input, Dim channels, const Shape& kernel, bool may_exceed_input = false) {
  if (input.size() != kernel.size() + 2)
    reject("a kernel of {} does not fit {}", shape_text(kernel), shape_text(input));
  Shape shape{input[0], channels};
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    const Window window(site, axis, kernel.size(), kernel[axis]);
    shape.push_back(window.positions(input[axis + 2], site.integer("ceil_mode") != 0, may_exceed_input));
  }
  return shape;
}

struct Operands {
  Shape input;
  Shape weights;
  Shape kernel;
};

/// The rank of either tells that of the other.
std::optional<Operands> convolution_operands(const Site& site) {
  const std::size_t weights = site.node.is("QLinearConv") ? 3 : 1;
  if (!site.has_shape(0) && !site.has_shape(weights)) return std::nullopt;
  Operands operands{site.has_shape(0) ? site.shape() : fresh_shape(site.rank(weights)),
                    site.has_shape(weights) ? site.shape(weights) : fresh_shape(site.rank())};
  operands.kernel = site.elements("kernel_shape").value_or(spatial(operands.weights));
  return operands;
}

void convolution(Site& site) {
  const std::optional<Operands> operands = convolution_operands(site);
  if (!operands) return;
  const auto& [input, weights, kernel] = *operands;
  site.set_shape(slid(site, input, weights.at(0), kernel));
  site.same(input.at(1), weights.at(1) * site.integer("group", 1));
}

void transposed_convolution(Site& site) {
  const std::optional<Operands> operands = convolution_operands(site);
  if (!operands) return;
  const auto& [input, weights, kernel] = *operands;
  site.same(input.at(1), weights.at(0));
  Shape shape{input[0], weights.at(1) * site.integer("group", 1)};
  const std::optional<Dims> given = site.elements("output_shape");
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    const Window window(site, axis, kernel.size(), kernel[axis]);
    const Dim extra = Window::item(site, "output_padding", axis, 0);
    Dim size = window.covered(input.at(axis + 2)) + (window.keeps_size ? 0 : extra);
    // Runtimes disagree on whether a stride that is longer than the window pads the end.
    if (window.keeps_size && (extra != 0 || less_or_equal(window.stride, window.extent) != true)) size = Dim::fresh();
    shape.push_back(given ? given->at(given->size() - kernel.size() + axis) : size);
  }
  site.set_shape(std::move(shape));
  if (given || site.text("auto_pad") != "NOTSET") forget_disputed_sizes(site);
}

void pool(Site& site) {
  const std::optional<Dims> kernel = site.elements("kernel_shape");
  if (!kernel) return;
  const Shape input = site.has_shape(0) ? site.shape() : fresh_shape(kernel->size() + 2);
  // A lowered pool stands for one of PyTorch, which rejects a window that exceeds its input.
  Shape shape = slid(site, input, input.at(1), *kernel, site.node.origin == nullptr);
  for (std::size_t axis = 0; axis < kernel->size(); ++axis) {
    // Runtimes disagree on whether automatic padding allows for dilation.
    const bool is_dilated = Window::item(site, "dilations", axis, 1) != 1;
    if (is_dilated && site.text("auto_pad").starts_with("SAME")) shape[axis + 2] = Dim::fresh();
  }
  site.set_all_shapes(shape);
  if (site.integer("ceil_mode") != 0) forget_disputed_sizes(site);
}

void global_pool(Site& site) {
  site.set_shape(concatenated(axes_between(site.shape(), 0, 2), Shape(spatial(site.shape()).size(), 1)));
}

Shape sizes_from(const std::optional<Dims>& numbers, std::size_t rank) {
  Shape sizes = numbers.value_or(fresh_shape(rank));
  std::ranges::transform(sizes, sizes.begin(), as_size);
  return sizes;
}

void unpool(Site& site) {
  if (site.has("output_shape")) return site.set_shape(sizes_from(site.elements("output_shape"), site.rank()));
  const Dims kernel = site.elements("kernel_shape").value();
  Shape shape = site.shape();
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    shape.at(axis + 2) = Window(site, axis, kernel.size(), kernel[axis]).covered(shape.at(axis + 2));
  }
  site.set_shape(std::move(shape));
}

void col2im(Site& site) {
  const std::optional<Dims> image = site.elements("image_shape");
  if (!image) return;
  const Dim block = element_count(sizes_from(site.elements("block_shape"), 1));
  site.set_shape(concatenated({site.shape().at(0), floor_div(site.shape().at(1), block)}, sizes_from(image, 0)));
}

void grid_sample(Site& site) {
  site.set_shape(concatenated(axes_between(site.shape(), 0, 2), axes_between(site.shape(1), 1, site.rank(1) - 1)));
}

Dim scaled_size(const Site& site, Dim size, std::size_t index) {
  const Value* scales = site.argument("scales");
  const Tensor* tensor = scales ? scales->constant() : nullptr;
  const Reals known = tensor && tensor->has_numbers() ? tensor->reals() : site.node.attribute_or("scales", Reals{});
  if (!known.empty() && size.is_constant()) {
    const float scaled = static_cast<float>(*size.constant()) * static_cast<float>(known.at(index));
    return std::abs(scaled) < 1e18F ? static_cast<std::int64_t>(scaled) : Dim::fresh();
  }
  std::optional<Ratio> scale = known.empty() ? std::nullopt : exact_ratio(known.at(index));
  if (const auto ratios = scales && known.empty() ? exact_ratios(*scales) : std::nullopt) scale = ratios->at(index);
  return scale && is_exact(*scale) ? floor_div(size * scale->numerator, scale->denominator) : Dim::fresh();
}

void resize(Site& site) {
  const std::optional<Dims> sizes = site.elements("sizes");
  const bool is_sized = site.has("sizes") && !(sizes && sizes->empty());
  if (!site.has_shape(0)) return sizes && is_sized && !site.has("axes") ? site.set_shape(sizes_from(sizes, 0)) : void();
  if (is_sized && site.text("keep_aspect_ratio_policy").starts_with("not_")) return infer_by_schema(site);
  // Runtimes disagree on whether the region of interest scales the size.
  const bool crops = site.text("coordinate_transformation_mode") == "tf_crop_and_resize";
  Shape shape = site.shape();
  const Ints axes = site.axes_or_first(shape.size()).value();
  for (std::size_t index = 0; index < axes.size(); ++index) {
    Dim& size = shape[axis_in(axes[index], shape.size())];
    if (is_sized) {
      size = sizes ? as_size(sizes->at(index)) : Dim::fresh();
    } else {
      size = crops ? Dim::fresh() : scaled_size(site, size, index);
    }
  }
  site.set_shape(std::move(shape));
  if (!is_sized) forget_disputed_sizes(site);
}

void dft(Site& site) {
  Shape shape = site.shape();
  const bool is_onesided = site.integer("onesided") != 0;
  // Runtimes disagree on what a one-sided inverse gives.
  if (is_onesided && site.integer("inverse") != 0) return site.set_shape(fresh_shape(shape.size()));
  const Dim given_axis = site.has("axis") ? site.scalar("axis") : -2;
  if (given_axis.is_constant()) {
    Dim& size = shape[axis_in(*given_axis.constant(), shape.size())];
    if (site.has("dft_length")) size = as_size(site.scalar("dft_length"));
    if (is_onesided) size = floor_div(size, 2) + 1;
  } else if (is_onesided || site.has("dft_length")) {
    shape = fresh_shape(shape.size());
  }
  shape.at(shape.size() - 1) = 2;
  site.set_shape(std::move(shape));
}

void stft(Site& site) {
  Dim length = site.has_shape(2) ? site.shape(2).at(0) : Dim::fresh();
  if (site.has("frame_length") && !site.has_shape(2)) length = as_size(site.scalar("frame_length"));
  const Dim frames = floor_div(site.shape().at(1) - length, as_size(site.scalar("frame_step"))) + 1;
  site.set_shape({site.shape().at(0), frames, site.integer("onesided", 1) != 0 ? floor_div(length, 2) + 1 : length, 2});
  forget_disputed_sizes(site);
}

}  // namespace

Handlers window_handlers() {
  return {
      {"Conv ConvInteger DeformConv QLinearConv", 0, convolution},
      {"ConvTranspose", 0, transposed_convolution},
      {"AveragePool LpPool MaxPool", 0, pool},
      {"GlobalAveragePool GlobalLpPool GlobalMaxPool", 1, global_pool},
      {"MaxUnpool", 1, unpool},
      {"Col2Im", 1, col2im},
      {"GridSample", 2, grid_sample},
      {"Resize Upsample", 0, resize},
      {"DFT", 1, dft},
      {"STFT", 1, stft},
  };
}

}  // namespace suture::inference
