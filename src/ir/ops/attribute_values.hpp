#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/ops/signature.hpp"

// The legal values of attributes, which ONNX states only in its documentation.

namespace suture {

struct AttributeValues {
  /// For a string.
  std::vector<std::string_view> words;
  /// For an integer.
  std::int64_t min = INT64_MIN;
  std::int64_t max = INT64_MAX;
};

/// Over all versions of the operator. Null if any value of the attribute's kind is legal.
const AttributeValues* attribute_values(std::string_view op, std::string_view attribute);

/// Whether the operator's `axis` attribute must name an axis of its first input.
bool axis_is_of_first_input(const Signature& signature);

}  // namespace suture
