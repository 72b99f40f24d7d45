// Pooling. ONNX's pools are used where the windows are regular and known; any others are gathered one axis at a time.
#include <algorithm>

#include <cmath>
#include "ir/ops/traits.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The windows along one axis, as matrices of [windows, taps].
struct Taps {
  /// Where each tap reads; always within the axis.
  Val positions;
  /// Whether the tap is part of its window.
  Val inside;
  /// Whether it counts toward the divisor of an average.
  Val counted;
};

/// Replaces `axis` by the two axes of `taps`.
Val gather_windows(Val x, std::int64_t axis, const Taps& taps, Val filler) {
  return where(along_axis(taps.inside, axis, x.rank() + 1), gather(x, axis, taps.positions), filler);
}

Val gathered_average(Val x, const std::vector<Taps>& windows, Val divisor = {}) {
  Val sums = widened(x);
  Val counts = 1;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Taps& taps = windows[axis - 2];
    sums = reduce("ReduceSum", gather_windows(sums, axis, taps, 0), {axis + 1});
    counts = counts * along_axis(reduce("ReduceSum", taps.counted.to(sums.dtype()), {1}), axis, x.rank());
  }
  return (sums / divisor.value_or(counts)).to(x.dtype());
}

/// The last axis goes first, so that a tie falls to the first element in row-major order.
Results gathered_maximum(Val x, const std::vector<Taps>& windows) {
  const Vals plane = sublist(x.sizes(), 2);
  Val indices = expand(reshape(arange(product(plane)), plane), x.sizes());
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Taps& taps = windows[axis - 2];
    const Vals best = ops(2, "aten::max.dim", {gather_windows(x, axis, taps, lowest(x.dtype())), axis + 1, true});
    const Val chosen = gather_elements(gather(indices, axis, taps.positions), axis + 1, best[1]);
    x = squeeze(best[0], {axis + 1});
    indices = squeeze(chosen, {axis + 1});
  }
  return {x, indices};
}

bool has_max_pool(DType dtype) { return is_floating(dtype) || dtype == DType::uint8 || dtype == DType::int8; }

/// Whether -inf or NaN may reach `x` from an input, a constant or a logarithm. The search ends at the layers of a
/// network, which are taken to give finite results.
bool may_be_masked(Val x) {
  constexpr std::size_t max_values = 256;
  std::vector<const Value*> seen{&x.value()};
  for (std::size_t next = 0; next < seen.size(); ++next) {
    const Value& value = *seen[next];
    const Node* node = value.producer();
    if (!is_floating(value.type.dtype)) continue;
    const Tensor* held =
        node != nullptr && node->is("ConstantOfShape") ? node->attribute<Tensor>("value") : value.constant();
    if (held != nullptr) {
      if (!std::ranges::all_of(held->reals(), [](double number) { return std::isfinite(number); })) return true;
      continue;
    }
    if (node == nullptr || !node->subgraphs().empty() || seen.size() > max_values) return true;
    if (node->is("Log") || node->is("LogSoftmax") || node->is("SequenceAt") || node->is("ConcatFromSequence"))
      return true;
    const bool is_embedding = node->is("Gather") && node->input(0)->constant() && !node->input(0)->name.empty();
    const bool is_layer =
        has_trait(*node, trait::sums_products | trait::recurrent | trait::quantized | trait::softmax) ||
        node->signature().name.ends_with("Normalization");
    if (is_embedding || is_layer || node->is("Relu") || node->is("Sigmoid") || node->is("Tanh")) continue;
    for (const Value* input : node->inputs()) {
      if (input != nullptr && std::ranges::count(seen, input) == 0) seen.push_back(input);
    }
  }
  return false;
}

/// `name` is MaxPool or GlobalMaxPool. ONNX Runtime passes over NaN, and returns the lowest finite number for a window
/// of nothing but -inf. Where those may occur, a second pool finds such windows.
Results max_pool_node(std::string_view name, Val x, const Keywords& attributes, const std::vector<Taps>& windows) {
  const Val largest = op(name, {x}, attributes);
  if (may_be_masked(x)) {
    const Val kinds = (x != lowest(x.dtype())).to(x.dtype()) + op("IsNaN", {x}).to(x.dtype());
    const Val kind = op(name, {kinds}, attributes);
    return {where(kind == 1, largest, where(kind == 0, lowest(x.dtype()), std::nan(""))),
            gathered_maximum(x, windows).values[1]};
  }
  if (name != "MaxPool") return {largest, gathered_maximum(x, windows).values[1]};
  // The indices have a node of their own: it vanishes if they are not read, and many runtimes lack them.
  return {largest, op("Mod", {ops(2, name, {x}, attributes)[1], product(sublist(x.sizes(), 2))})};
}

/// Windows of one size at regular steps.
class Sliding {
 public:
  Sliding(const Call& call, Val x)
      : sizes_(sublist(x.sizes(), 2)),
        kernel_(per_axis(call["kernel_size"], rank())),
        stride_(per_axis(call["stride"], rank(), kernel_)),
        dilation_(per_axis(call["dilation"], rank(), 1)),
        before_(per_axis(call["padding"], rank())),
        overhang_(rank(), 0) {
    if (!call["ceil_mode"].boolean()) return;
    for (int axis = 0; axis < rank(); ++axis) {
      overhang_[axis] = minimum(stride_[axis] - 1, extent(axis) - before_[axis] - 1);
      const Val needed = maximum((count(axis) - 1) * stride_[axis] - slack(axis), 0);
      if (needed.is_constant()) overhang_[axis] = needed;
    }
  }

  const Vals& padding() const { return before_; }
  bool overhangs() const { return !all_are(overhang_, 0); }
  Val volume() const { return product(kernel_); }
  bool is_known() const { return all_constant(joined({kernel_, stride_, dilation_, before_})); }

  /// Whether there is one window, which is the whole plane.
  bool is_global() const {
    return all_are(before_, 0) && all_are(dilation_, 1) &&
           std::ranges::equal(kernel_, sizes_, {}, &Val::symbolic, &Val::symbolic);
  }

  /// ONNX Runtime wants less padding than the kernel has taps, however far apart they are.
  bool pads_fit_kernel() const {
    for (int axis = 0; axis < rank(); ++axis) {
      if ((before_[axis] + overhang_[axis] >= kernel_[axis]).boolean()) return false;
    }
    return true;
  }

  /// For MaxPool or AveragePool. `padded` says that the input has been given its padding already.
  Keywords attributes(bool padded = false) const {
    const Vals before = padded ? Vals(rank(), 0) : before_;
    Vals pads = before;
    for (int axis = 0; axis < rank(); ++axis) pads.push_back(before[axis] + overhang_[axis]);
    Keywords attributes{{"kernel_shape", kernel_}, {"strides", stride_}, {"pads", pads}};
    if (!all_are(dilation_, 1)) attributes.push_back({"dilations", dilation_});
    return attributes;
  }

  std::vector<Taps> taps(bool counts_padding = false) const {
    std::vector<Taps> windows;
    for (int axis = 0; axis < rank(); ++axis) {
      const Val size = sizes_[axis];
      const Val at = window_positions(arange(count(axis)) * stride_[axis] - before_[axis],
                                      arange(kernel_[axis]) * dilation_[axis]);
      const Val inside = at >= 0 && at < size;
      const Val nearest = minimum(where(at < 0, floor_mod(at, dilation_[axis]), at), size - 1);
      windows.push_back({nearest, inside, counts_padding ? at < size + before_[axis] : inside});
    }
    return windows;
  }

 private:
  int rank() const { return static_cast<int>(sizes_.size()); }
  Val extent(int axis) const { return (kernel_[axis] - 1) * dilation_[axis] + 1; }
  /// How far a window can move within the padded axis.
  Val slack(int axis) const { return sizes_[axis] + before_[axis] * 2 - extent(axis); }
  Val count(int axis) const { return floor_div(slack(axis) + overhang_[axis], stride_[axis]) + 1; }

  Vals sizes_, kernel_, stride_, dilation_, before_;
  /// How far `ceil_mode` lets the last window pass the padding. As more padding at the end it means the same in every
  /// opset, which ONNX's own `ceil_mode` does not: before opset 22 a window may start beyond the input.
  Vals overhang_;
};

Results max_pool(const Call& call, Val x) {
  const Sliding windows(call, x);
  if (windows.is_known() && windows.pads_fit_kernel() && has_max_pool(x.dtype())) {
    return max_pool_node("MaxPool", x, windows.attributes(), windows.taps());
  }
  return gathered_maximum(x, windows.taps());
}

Results average_pool(const Call& call, Val x) {
  const Sliding windows(call, x);
  const Val divisor = call["divisor_override"];
  const bool counts_padding = call["count_include_pad"].boolean();
  if (is_floating(x.dtype()) && divisor.is_none() && windows.is_global()) return op("GlobalAveragePool", {x});
  if (!is_floating(x.dtype()) || !windows.is_known()) return gathered_average(x, windows.taps(counts_padding), divisor);

  // The overhang never counts, so padding that does is made part of the input.
  const bool pads_first = divisor.is_none() && counts_padding && windows.overhangs();
  if (pads_first) x = pad_spatial(x, windows.padding(), windows.padding());
  Keywords attributes = windows.attributes(pads_first);
  attributes.push_back({"count_include_pad", !divisor.is_none() || (counts_padding && !pads_first) ? 1 : 0});
  const Val average = op("AveragePool", {x}, attributes);
  return divisor.is_none() ? average : average * (windows.volume() / divisor);
}

/// Windows that share out each axis among a given number of outputs.
class Adaptive {
 public:
  Adaptive(const Call& call, Val x)
      : sizes_(sublist(x.sizes(), 2)), counts_(per_axis(call["output_size"], x.rank() - 2)) {}

  bool is_global() const { return all_are(counts_, 1); }

  /// For MaxPool or AveragePool; none unless every axis is known to divide evenly.
  Keywords attributes() const {
    Vals kernel;
    for (std::size_t axis = 0; axis < sizes_.size(); ++axis) {
      const Dim size = sizes_[axis].symbolic();
      const Dim count = counts_[axis].symbolic();
      const auto ratio = size == count ? 1 : floor_div(size, count).constant().value_or(0);
      if (ratio == 0 || count * ratio != size) return {};
      kernel.emplace_back(ratio);
    }
    return {{"kernel_shape", kernel}, {"strides", kernel}};
  }

  std::vector<Taps> taps() const {
    std::vector<Taps> windows;
    for (std::size_t axis = 0; axis < sizes_.size(); ++axis) {
      const Val size = sizes_[axis];
      const Val count = counts_[axis];
      const Val scaled_starts = arange(count) * size;
      const Val stops = unsqueeze((scaled_starts + (size + count - 1)) / count, {1});
      const Val longest = ceil_div(size + count - 1, count);
      const Val at = window_positions(scaled_starts / count, arange(longest));
      const Val inside = at < stops;
      windows.push_back({minimum(at, stops - 1), inside, inside});
    }
    return windows;
  }

 private:
  Vals sizes_, counts_;
};

Results adaptive_average_pool(const Call& call, Val x) {
  const Adaptive windows(call, x);
  if (windows.is_global()) return op("GlobalAveragePool", {x});
  const Keywords regular = windows.attributes();
  return regular.empty() ? gathered_average(x, windows.taps()) : op("AveragePool", {x}, regular);
}

Results adaptive_max_pool(const Call& call, Val x) {
  const Adaptive windows(call, x);
  if (windows.is_global()) return max_pool_node("GlobalMaxPool", x, {}, windows.taps());
  const Keywords regular = windows.attributes();
  return regular.empty() ? gathered_maximum(x, windows.taps()) : max_pool_node("MaxPool", x, regular, windows.taps());
}

Results max_unpool(const Call& call, Val x) {
  const Vals plane = per_axis(call["output_size"], x.rank() - 2);
  const auto flat = [&](Val y) { return reshape(y, {x.size(0), x.size(1), product(sublist(x.sizes(), 2))}); };
  const Val zeros = full({x.size(0), x.size(1), product(plane)}, 0, x.dtype());
  const Val scattered = op("ScatterElements", {zeros, flat(call["indices"]), flat(x)}, {{"axis", 2}});
  return reshape(scattered, joined({{x.size(0), x.size(1)}, plane}));
}

/// The rule for an operator on `rank` spatial axes, with or without a batch axis.
Rule pool(std::string name, int rank, Results (*lower)(const Call&, Val)) {
  return {std::move(name), [=](const Call& call) {
            Results results = with_batch(call["self"], rank, [&](Val x) { return lower(call, x); });
            results.values.resize(call.signature->outputs.size());
            return results;
          }};
}

const BuiltInRules rules{
    Phase::lower,
    {pool("aten::max_pool1d", 1, max_pool), pool("aten::max_pool2d", 2, max_pool),
     pool("aten::max_pool3d", 3, max_pool), pool("aten::max_pool1d_with_indices", 1, max_pool),
     pool("aten::max_pool2d_with_indices", 2, max_pool), pool("aten::max_pool3d_with_indices", 3, max_pool),
     pool("aten::avg_pool1d", 1, average_pool), pool("aten::avg_pool2d", 2, average_pool),
     pool("aten::avg_pool3d", 3, average_pool), pool("aten::adaptive_avg_pool1d", 1, adaptive_average_pool),
     pool("aten::adaptive_avg_pool2d", 2, adaptive_average_pool),
     pool("aten::adaptive_avg_pool3d", 3, adaptive_average_pool),
     pool("aten::_adaptive_avg_pool2d", 2, adaptive_average_pool),
     pool("aten::_adaptive_avg_pool3d", 3, adaptive_average_pool),
     pool("aten::adaptive_max_pool1d", 1, adaptive_max_pool), pool("aten::adaptive_max_pool2d", 2, adaptive_max_pool),
     pool("aten::adaptive_max_pool3d", 3, adaptive_max_pool), pool("aten::max_unpool2d", 2, max_unpool),
     pool("aten::max_unpool3d", 3, max_unpool)}};

}  // namespace
}  // namespace suture
