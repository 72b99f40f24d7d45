#pragma once

#include <functional>

#include "analysis/shapes/site.hpp"

// Following the elements of small tensors.
namespace suture::inference {

/// If the first result is tracked, sets each of its elements from its index.
void generate_contents(Site& site, const std::function<Dim(const Ints& index)>& element);
/// Where `index` lies among the row-major elements of a constant `shape`, which broadcasts to the index's tensor.
std::size_t offset_of(const Ints& index, const Shape& shape);
/// For an operator that only moves elements: `source` turns an index of the result into one of the first input.
void move_contents(Site& site, const std::function<Ints(Ints index)>& source);

/// Integer division as ONNX has it, toward zero.
Dim truncated_div(Dim a, Dim b);

struct Ratio {
  Dim numerator;
  Dim denominator = 1;
};

/// Whether float32 holds it as it is. Any other quotient was rounded, which only a Floor, Ceil or Cast undoes.
bool is_exact(const Ratio& ratio);
std::optional<Ratio> exact_ratio(double number);
/// The elements of a small floating value that is computed from sizes without a rounding that could matter, as in
/// `floor(float(height) * 0.5)`.
std::optional<std::vector<Ratio>> exact_ratios(const Value& value);

}  // namespace suture::inference
