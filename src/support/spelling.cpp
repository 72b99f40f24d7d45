#include "support/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdint>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

namespace suture {
namespace {

/// Levenshtein's, without regard to case.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[column - 1]));
      diagonal =
          std::exchange(row[column], std::min({row[column] + 1, row[column - 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

struct Character {
  std::uint32_t code;
  std::size_t length;
};

/// The first of a text that is not empty; nothing unless it is well-formed UTF-8.
std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return Character{lead, 1};
  if (length == 1 || length > 4 || length > text.size()) return std::nullopt;
  std::uint32_t code = lead & (0x7FU >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if (std::countl_one(byte) != 1) return std::nullopt;
    code = (code << 6) | (byte & 0x3FU);
  }
  const std::uint32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  if (code < least || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return std::nullopt;
  return Character{code, length};
}

/// Controls, the marks that reorder text, and the two characters that XML forbids.
bool is_unprintable(std::uint32_t code) {
  return (code < 0x20 && code != '\n') || (code >= 0x7F && code < 0xA0) || (code >= 0x202A && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE || code == 0xFFFF;
}

}  // namespace

std::string suggestion(std::string_view name, const std::vector<std::string>& known) {
  const std::string* nearest = nullptr;
  std::size_t least = name.size() < 4 ? 2 : 3;
  for (const std::string& candidate : known) {
    // The distance is at least the difference in length, and takes the product of the lengths to find.
    if (std::max(name.size(), candidate.size()) - std::min(name.size(), candidate.size()) >= least) continue;
    if (const std::size_t found = distance(name, candidate); found < least) {
      least = found;
      nearest = &candidate;
    }
  }
  return nearest == nullptr ? "" : fmt::format("; did you mean `{}`?", *nearest);
}

std::vector<std::string> nearest_names(std::string_view name, const std::vector<std::string>& known,
                                       std::size_t count) {
  constexpr std::size_t longest_compared = 200;
  std::set<std::pair<std::size_t, std::string_view>> best;
  for (const std::string_view candidate : known) {
    const std::size_t edits = distance(name.substr(0, longest_compared), candidate.substr(0, longest_compared));
    best.emplace(candidate.find(name) == std::string_view::npos ? 2 * edits : std::min<std::size_t>(edits, 3),
                 candidate);
    if (best.size() > count) best.erase(std::prev(best.end()));
  }
  std::vector<std::string> names;
  names.reserve(best.size());
  for (const auto& [edits, candidate] : best) names.emplace_back(candidate);
  return names;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::optional<Character> next = first_character(text);
    const std::size_t length = next ? next->length : 1;
    if (next && !is_unprintable(next->code)) {
      shown += text.substr(0, length);
    } else {
      shown += length == 1 ? fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()))
                           : fmt::format("\\u{:04x}", next->code);
    }
    text.remove_prefix(length);
  }
  return shown;
}

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char letter : text) line += letter == '\n' ? std::string_view("\\n") : std::string_view(&letter, 1);
  return line;
}

}  // namespace suture
