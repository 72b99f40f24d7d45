// torch.fft, as one DFT for each axis.

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Which side is real. The other then holds only the first half of its last axis, as the rest mirrors that.
enum class Real : std::uint8_t { neither, input, output };
enum class Sign : std::uint8_t { forward, inverse };

struct Transform {
  Real real;
  Sign sign;
  Ints axes;
  /// Of the full signal, along each axis.
  Vals lengths;
  /// The sums are divided by this power of the square root of their number of terms.
  std::int64_t normalization;
};

Val half_length(Val length) { return floor_div(length, 2) + 1; }

/// Cuts an axis short, or fills it up with zeros.
Val resized(Val x, std::int64_t axis, Val size) {
  const Val missing = maximum(size - x.size(axis), 0);
  return slice(pad_axis(x, axis, 0, missing), axis, 0, size).assume_shape(sizes_with(x, axis, {size}));
}

/// `x` has a last axis of 1 if it is real, and of 2 if not.
Val dft(Val x, std::int64_t axis, Sign sign, bool only_half) {
  // Up to opset 19 the first axis is the batch.
  if (axis == 0) return squeeze(dft(unsqueeze(x, {0}), 1, sign, only_half), {0});
  const bool is_inverse = sign == Sign::inverse;
  Vals sizes = x.sizes();
  sizes.back() = 2;
  if (only_half && !is_inverse) sizes[axis] = half_length(x.size(axis));
  const Keywords options{
      {"axis", axis}, {"inverse", is_inverse ? 1 : 0}, {"onesided", only_half && !is_inverse ? 1 : 0}};
  const Val spectrum = op("DFT", {x}, options).assume_shape(sizes);
  return only_half ? resized(spectrum, axis, half_length(x.size(axis))) : spectrum;
}

/// The mirrored half of a spectrum adds as much to the real part as the stored one, so doubling can stand in for it.
Val real_dft_of_half(Val x, std::int64_t axis, Val length, Sign sign) {
  const Val bins = laid_along(arange(half_length(length)), axis, x.rank());
  const Val copies = (bins > 0 && bins * 2 < length).to(x.dtype()) + 1;
  return gather(dft(resized(resized(x, axis, half_length(length)) * copies, axis, length), axis, sign, false), -1, 0);
}

Val normalized(Val x, const Transform& transform) {
  // ONNX's inverse has divided by the length already.
  const std::int64_t power = (transform.sign == Sign::inverse ? 2 : 0) - transform.normalization;
  if (power == 0) return x;
  return x * op("Pow", {product(transform.lengths).to(DType::float64), power / 2.0}).to(x.dtype());
}

Val apply(const Transform& transform, Val input) {
  const auto& [real, sign, axes, lengths, normalization] = transform;
  if (axes.empty()) return input;
  Val x = input.is_complex() ? input.as_real() : unsqueeze(input, {-1});
  const DType dtype = result_type({x}, Promotion::floating);
  x = x.to(compute_dtype(dtype));

  const std::size_t last = axes.size() - 1;
  if (real != Real::output) x = dft(resized(x, axes[last], lengths[last]), axes[last], sign, real == Real::input);
  for (std::size_t i = 0; i < last; ++i) x = dft(resized(x, axes[i], lengths[i]), axes[i], sign, false);
  if (real == Real::output) x = real_dft_of_half(x, axes[last], lengths[last], sign);
  x = normalized(x, transform).to(dtype);
  return real == Real::output ? x : x.as_complex();
}

Ints transformed_axes(const Call& call) {
  const Val x = call["self"];
  const std::int64_t count = call["s"].is_none() ? x.rank() : std::ssize(call["s"].elements());
  Ints axes = call["dim"].is_none() ? axes_between(-count, 0) : call["dim"].integers();
  for (std::int64_t& axis : axes) axis = x.axis(axis);
  return axes;
}

/// A length that is not given, or is -1, follows from the input's.
Vals signal_lengths(Val x, const Ints& axes, Vals given, Real real) {
  if (given.size() > axes.size()) decline("there are more lengths than axes");
  given.resize(axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (!given[i].is_none() && !given[i].is(-1)) continue;
    const bool is_half = real == Real::output && i + 1 == axes.size();
    given[i] = is_half ? (x.size(axes[i]) - 1) * 2 : x.size(axes[i]);
  }
  return given;
}

/// The `norm` argument names the direction that is divided by the length.
std::int64_t normalization_of(Val norm, Sign sign) {
  const std::string name = norm.value_or("backward").text();
  if (name == "ortho") return 1;
  return (name == "forward") == (sign == Sign::forward) ? 2 : 0;
}

template <Real real, Sign sign>
Results public_transform(const Call& call) {
  const Val x = call["self"];
  const Ints axes = transformed_axes(call);
  const Vals given = call["n"].is_none() ? call["s"].elements() : Vals{call["n"]};
  return apply({real, sign, axes, signal_lengths(x, axes, given, real), normalization_of(call["norm"], sign)}, x);
}

/// `_fft_c2c`, `_fft_r2c` and `_fft_c2r`, which the others decompose into.
Results core_transform(const Call& call) {
  const Val x = call["self"];
  const Ints axes = transformed_axes(call);
  const bool gives_real = call.is("aten::_fft_c2r");
  const Real real = gives_real                                   ? Real::output
                    : call["onesided"].value_or(false).boolean() ? Real::input
                                                                 : Real::neither;
  const Sign sign = call["forward"].value_or(!gives_real).boolean() ? Sign::forward : Sign::inverse;
  Vals given(axes.size());
  if (!given.empty()) given.back() = call["last_dim_size"];
  return apply({real, sign, axes, signal_lengths(x, axes, given, real), call["normalization"].integer()}, x);
}

Results shift(const Call& call) {
  const Val x = call["self"];
  const Ints axes = transformed_axes(call);
  Vals shifts;
  for (const std::int64_t axis : axes) {
    shifts.push_back(call.is("aten::fft_fftshift") ? floor_div(x.size(axis), 2) : ceil_div(x.size(axis), 2));
  }
  return axes.empty() ? x : op("aten::roll", {x, shifts, axes});
}

Results frequencies(const Call& call) {
  const Val n = call["n"];
  const Val bins = call.is("aten::fft_rfftfreq") ? arange(half_length(n)) : arange(n);
  const Val signed_bins = call.is("aten::fft_rfftfreq") ? bins : where(bins * 2 < n, bins, bins - n);
  const DType dtype = call["dtype"].as_dtype_or(DType::float32);
  return (signed_bins.to(compute_dtype(dtype)) * (1.0 / (call["d"] * n))).to(dtype);
}

// The short-time transform

Val hop_length(const Call& call) { return call["hop_length"].value_or(floor_div(call["n_fft"], 4)); }

/// The window, or ones in its place, in the middle of a frame.
Val frame_window(const Call& call, DType dtype) {
  const Val n = call["n_fft"];
  const Val window = call["window"].is_none() ? full({call["win_length"].value_or(n)}, 1, dtype) : call["window"];
  const Val missing = n - window.size(0);
  if (missing.is(0)) return window;
  return op("aten::constant_pad_nd", {window, list({floor_div(missing, 2), ceil_div(missing, 2)})});
}

/// The spectra of a batch of real signals, as [batch, frame, bin].
Val real_stft(Val signals, Val window, Val n, Val hop, bool only_half) {
  const DType dtype = result_type({signals, window});
  const DType working = compute_dtype(dtype);
  const Vals inputs{unsqueeze(signals.to(working), {-1}), hop, window.to(working), n};
  const Val frame_count = floor_div(signals.size(1) - n, hop) + 1;
  const Val spectra = op("STFT", inputs, {{"onesided", only_half ? 1 : 0}});
  return spectra.assume_shape({signals.size(0), frame_count, only_half ? half_length(n) : n, 2}).to(dtype).as_complex();
}

Results stft(const Call& call) {
  const Val x = call["self"];
  const Val n = call["n_fft"];
  const Val window = frame_window(call, real_dtype(x.dtype()));
  Val signals = x.rank() == 1 ? op("aten::unsqueeze", {x, 0}) : x;
  if (call["center"].value_or(false).boolean()) {
    signals = op("aten::pad", {signals, Vals(2, floor_div(n, 2)), call["pad_mode"]});
  } else if (call["align_to_window"].value_or(false).boolean()) {
    const Val margin = floor_div(n - call["win_length"].value_or(n), 2);
    signals = op("aten::constant_pad_nd", {signals, Vals(2, margin)});
  }

  const bool has_complex_input = x.is_complex() || window.is_complex();
  Val spectra;
  if (has_complex_input) {
    spectra = op("aten::fft_fft", {op("aten::mul", {op("aten::unfold", {signals, 1, n, hop_length(call)}), window})});
  } else {
    spectra = real_stft(signals, window, n, hop_length(call), call["onesided"].value_or(true).boolean());
  }
  Val pairs = transpose(spectra.as_real(), 1, 2);
  if (call["normalized"].boolean()) pairs = pairs / op("Sqrt", {n.to(pairs.dtype())});
  if (x.rank() == 1) pairs = squeeze(pairs, {0});
  return call["return_complex"].value_or(has_complex_input).boolean() ? pairs.as_complex() : pairs;
}

/// Sums frames, given as [..., frame, sample], each `hop` later than the last.
Val overlap_add(Val frames, Val hop) {
  const Val frame_count = frames.size(-2);
  const Val places = flatten(unsqueeze(arange(frame_count) * hop, {1}) + arange(frames.size(-1)));
  const Vals batch = sublist(frames.sizes(), 0, -2);
  const Val silence = op("aten::new_zeros", {frames, joined({batch, {frames.size(-1) + hop * (frame_count - 1)}})});
  return op("aten::index_add", {silence, -1, places, op("aten::flatten", {frames, -2})});
}

Results istft(const Call& call) {
  const Val n = call["n_fft"];
  const Val spectra = op("aten::transpose", {call["self"], -2, -1});
  const Val window = frame_window(call, real_dtype(spectra.dtype()));
  const Val norm = call["normalized"].boolean() ? "ortho" : "backward";
  // A real signal is made from the first half of the spectrum, even where all of it is given.
  const Val frames =
      op(call["return_complex"].boolean() ? "aten::fft_ifft" : "aten::fft_irfft", {spectra, n, -1, norm});
  const Val sums = overlap_add(op("aten::mul", {frames, window}), hop_length(call));
  const Val squares = op("aten::expand", {op("aten::mul", {window, window}), list({spectra.size(-2), n})});
  const Val signal = op("aten::div", {sums, overlap_add(squares, hop_length(call))});

  const Val margin = call["center"].boolean() ? floor_div(n, 2) : 0;
  const Val length = call["length"].value_or(signal.size(-1) - margin * 2);
  if (signal.is_complex())
    return resized(slice(signal.as_real(), -2, margin, {}), signal.rank() - 1, length).as_complex();
  return resized(slice(signal, -1, margin, {}), signal.rank() - 1, length);
}

std::vector<Rule> all_rules() {
  constexpr auto anything = Rule::Takes::anything;
  std::vector<Rule> result{{"aten::_fft_c2c", core_transform, anything},
                           {"aten::_fft_r2c", core_transform},
                           {"aten::_fft_c2r", core_transform, anything},
                           {"aten::fft_fftshift", shift},
                           {"aten::fft_ifftshift", shift},
                           {"aten::fft_fftfreq", frequencies},
                           {"aten::fft_rfftfreq", frequencies},
                           {"aten::stft", stft, anything},
                           {"aten::istft", istft, anything}};
  for (const std::string axes : {"", "2", "n"}) {
    result.push_back({"aten::fft_fft" + axes, public_transform<Real::neither, Sign::forward>, anything});
    result.push_back({"aten::fft_ifft" + axes, public_transform<Real::neither, Sign::inverse>, anything});
    result.push_back({"aten::fft_rfft" + axes, public_transform<Real::input, Sign::forward>});
    result.push_back({"aten::fft_ihfft" + axes, public_transform<Real::input, Sign::inverse>});
    result.push_back({"aten::fft_hfft" + axes, public_transform<Real::output, Sign::forward>, anything});
    result.push_back({"aten::fft_irfft" + axes, public_transform<Real::output, Sign::inverse>, anything});
  }
  return result;
}

const BuiltInRules rules{Phase::lower, all_rules()};

}  // namespace
}  // namespace suture
