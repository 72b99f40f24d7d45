#pragma once

#include <string>
#include <string_view>

// Text that was pasted from a web page, a chat or a word processor holds characters that only look like ASCII.
namespace suture {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// The bytes of the space or invisible character that `text` begins with, or 0.
std::size_t space_length(std::string_view text);
/// With ASCII's space in place of each other one, and without the invisible characters.
std::string with_plain_spaces(std::string_view text);

/// Whether `text` begins with a curly quote, a dash, a sign of mathematics or a full-width form of ASCII.
bool starts_typographic(std::string_view text);

}  // namespace suture
