#include "support/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cctype>
#include <cstdint>
#include <numeric>
#include <set>
#include <utility>

namespace suture {
namespace {

namespace utf = boost::locale::utf;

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
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* start = at;
    const utf::code_point code = utf::utf_traits<char>::decode(at, text.end());
    const bool is_malformed = code == utf::illegal || code == utf::incomplete;
    if (is_malformed) at = start + 1;
    if (!is_malformed && !is_unprintable(code)) {
      shown.append(start, at);
    } else {
      shown += at == start + 1 ? fmt::format("\\x{:02x}", static_cast<unsigned char>(*start))
                               : fmt::format("\\u{:04x}", code);
    }
  }
  return shown;
}

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char letter : text) line += letter == '\n' ? std::string_view("\\n") : std::string_view(&letter, 1);
  return line;
}

}  // namespace suture
