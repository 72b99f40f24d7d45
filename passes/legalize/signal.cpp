// Fourier transforms and windows, as products and cosines.

#include <numbers>

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

constexpr double turn = 2 * std::numbers::pi;

Val as_size(Val scalar) { return scalar.to(DType::int64).as_number(); }

Results half_of_whole(const Call& call) {
  if (!call["onesided"].is(1) || call["inverse"].is(1)) return Results::no_match();
  const std::int64_t axis = call["input"].axis(call["axis"].value_or(-2).integer());
  const Val whole = op("DFT", {call["input"], call["dft_length"], axis});
  return slice(whole, axis, 0, floor_div(whole.size(axis), 2) + 1);
}

Results dft(const Call& call) {
  const DType dtype = compute_dtype(call["input"].dtype());
  const std::int64_t axis = call["input"].axis(call["axis"].value_or(-2).integer());
  const bool is_inverse = call["inverse"].is(1);
  const bool gives_real = is_inverse && call["onesided"].is(1);
  Val x = move_axis(call["input"].to(dtype), axis, -2);
  const Val usual_length = gives_real ? (x.size(-2) - 1) * 2 : x.size(-2);
  const Val length = call["dft_length"].is_none() ? usual_length : as_size(call["dft_length"]);
  const Val half = floor_div(length, 2) + 1;
  const Val read = minimum(x.size(-2), gives_real ? half : length);
  x = slice(x, -2, 0, read);

  // Reducing the products to one turn while they are integers keeps the angles accurate.
  const Val from = unsqueeze(arange(read), {1});
  const Val to = arange(call["onesided"].is(1) && !is_inverse ? half : length);
  const Val angles = floor_mod(from * to, length).to(dtype) * (is_inverse ? turn : -turn) / length.to(dtype);
  Val cos = op("Cos", {angles});
  Val sin = op("Sin", {angles});
  if (gives_real) {
    // Each frequency stands for its mirror image too, unless it is its own.
    const Val weight = (floor_mod(from * 2, length) > 0).to(dtype) + 1;
    cos = cos * weight;
    sin = sin * weight;
  }
  const auto times = [&](int part, Val basis) { return op("MatMul", {gather(x, -1, part), basis}); };
  const bool is_complex = x.fixed_dim(-1) == 2;
  Vals parts{is_complex ? times(0, cos) - times(1, sin) : times(0, cos)};
  if (!gives_real) parts.push_back(is_complex ? times(0, sin) + times(1, cos) : times(0, sin));
  const Val y = move_axis(stack(parts, -1), -2, axis);
  note("DFT is written as a product with a matrix, which is slow for long signals.");
  return (is_inverse ? y / length.to(dtype) : y).to(call["input"].dtype());
}

Results stft(const Call& call) {
  const Val signal = call["signal"].rank() == 2 ? unsqueeze(call["signal"], {2}) : call["signal"];
  const Val window = call["window"];
  if (window.is_none() && call["frame_length"].is_none()) decline("it has neither a window nor a frame length");
  const Val length = window.is_none() ? as_size(call["frame_length"]) : window.size(0);
  const Val step = as_size(call["frame_step"]);
  const Val starts = arange(floor_div(signal.size(1) - length, step) + 1) * step;
  const Val frames = gather(signal, 1, unsqueeze(starts, {1}) + arange(length));
  return op("DFT", {window.is_none() ? frames : frames * unsqueeze(window, {1}), {}, 2},
            {{"onesided", call["onesided"]}});
}

Results cosine_window(const Call& call) {
  const DType dtype = call["output_datatype"].as_dtype();
  const Val size = as_size(call["size"]);
  const Val period = call["periodic"].is(1) ? size : size - 1;
  const DType precision = dtype == DType::float64 ? dtype : DType::float32;
  const Val angles = arange(size).to(precision) * turn / period.to(precision);
  const Val cos = op("Cos", {angles});
  if (call.is("BlackmanWindow")) return (0.42 - (cos * 0.5) + (op("Cos", {angles * 2}) * 0.08)).to(dtype);
  const double level = call.is("HannWindow") ? 0.5 : 25.0 / 46;
  return (level - (cos * (1 - level))).to(dtype);
}

const BuiltInRules rules{Phase::legalize,
                         {{"DFT", half_of_whole},
                          {"DFT", dft},
                          {"STFT", stft},
                          {"HannWindow", cosine_window},
                          {"HammingWindow", cosine_window},
                          {"BlackmanWindow", cosine_window}}};

}  // namespace
}  // namespace suture
