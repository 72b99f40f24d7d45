#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace suture {

/// "; did you mean `Relu`?" if one of `known` is close to `name`, and otherwise nothing. It ends a sentence.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

/// Up to `count` of `known`, the most like `name` first. One that holds `name` counts as close.
std::vector<std::string> nearest_names(std::string_view name, const std::vector<std::string>& known, std::size_t count);

/// Text from a model with its control characters and malformed UTF-8 escaped, so that a terminal shows it and does not
/// obey it. Line breaks stay.
std::string printable(std::string_view text);
/// With its line breaks escaped, so that a part of a name cannot pass for a line of suture's own.
std::string on_one_line(std::string_view text);

/// Nothing unless all of `word` is a number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  return error == std::errc() && end == word.end() ? std::optional(number) : std::nullopt;
}

}  // namespace suture
