#include "support/characters.hpp"

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <span>

namespace suture {
namespace {

struct Range {
  char32_t first;
  char32_t last;
};

constexpr auto spaces = std::to_array<Range>({{' ', ' '},
                                              {'\t', '\r'},
                                              {0xA0, 0xA0},
                                              {0x2000, 0x200A},
                                              {0x2028, 0x2029},
                                              {0x202F, 0x202F},
                                              {0x205F, 0x205F},
                                              {0x3000, 0x3000}});
/// The soft hyphen, the zero-width characters, the marks of direction, and a byte-order mark where files were joined.
constexpr auto invisible =
    std::to_array<Range>({{0xAD, 0xAD}, {0x200B, 0x200F}, {0x202A, 0x202E}, {0x2060, 0x2069}, {0xFEFF, 0xFEFF}});
/// Latin-1's signs but for µ, punctuation, arrows and mathematics, CJK punctuation, and the full-width forms.
constexpr auto typographic = std::to_array<Range>({{0xA1, 0xAC},
                                                   {0xAE, 0xB4},
                                                   {0xB6, 0xBF},
                                                   {0xD7, 0xD7},
                                                   {0xF7, 0xF7},
                                                   {0x2010, 0x2027},
                                                   {0x2030, 0x205E},
                                                   {0x2190, 0x22FF},
                                                   {0x27F0, 0x27FF},
                                                   {0x3001, 0x3002},
                                                   {0x3008, 0x3011},
                                                   {0xFF01, 0xFF5E}});

/// The bytes of the first character if it is in one of the ranges, or 0.
std::size_t length_among(std::span<const Range> ranges, std::string_view text) {
  const auto* end = text.begin();
  const char32_t code = boost::locale::utf::utf_traits<char>::decode(end, text.end());
  const auto holds = [&](const Range& range) { return range.first <= code && code <= range.last; };
  return std::ranges::any_of(ranges, holds) ? end - text.begin() : 0;
}

}  // namespace

std::size_t space_length(std::string_view text) {
  const std::size_t length = length_among(spaces, text);
  return length > 0 ? length : length_among(invisible, text);
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (std::size_t length = 0; !text.empty(); text.remove_prefix(std::max<std::size_t>(length, 1))) {
    length = space_length(text);
    if (length_among(invisible, text) == 0) plain += length > 0 ? ' ' : text.front();
  }
  return plain;
}

bool starts_typographic(std::string_view text) { return length_among(typographic, text) > 0; }

}  // namespace suture
