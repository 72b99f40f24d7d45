#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/type.hpp"

namespace suture {

/// `NAME[:DTYPE[DIMS]]`
struct InputSpec {
  std::string name;
  std::optional<DType> dtype;
  std::optional<Shape> shape;
};

/// Also takes `1x3x224x224`, round brackets, spaces, and names that hold colons. Throws an Error that shows the form.
InputSpec parse_input_spec(std::string_view text);
/// Where the names are known, they may hold any character. A spec without a name is for `only`, unless that is empty.
InputSpec parse_spec_among(std::string_view text, const std::vector<std::string>& names, std::string_view only = "");

}  // namespace suture
