#include "formats/input_spec.hpp"

#include <algorithm>
#include <bit>

#include "support/characters.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

constexpr std::string_view times = "×";

std::string_view trimmed(std::string_view text, std::string_view padding = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

[[noreturn]] void reject(std::string_view spec, std::string_view why) {
  fail(Status::usage,
       "--input {}: {}. Write NAME:DTYPE[DIMS], such as x:float32[batch,3,224,224], or t:int64[] for a scalar.", spec,
       why);
}

/// A pasted `–1` or `1，3` would otherwise be taken for the name of a size.
void require_plain(std::string_view text, std::string_view spec) {
  for (; !text.empty(); text.remove_prefix(1)) {
    if (!starts_typographic(text) || text.starts_with(times)) continue;
    const std::string_view character = text.substr(0, std::countl_one(static_cast<unsigned char>(text[0])));
    reject(spec, fmt::format("{} is a typographic character; type the plain ASCII one", character));
  }
}

/// `3x224` and `:` were not meant as names.
bool may_name_size(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; };
  return !is_digit(text[0]) && std::ranges::any_of(text, is_letter) && text.find(times) == std::string_view::npos;
}

Dim parse_size(std::string_view text, std::string_view spec) {
  constexpr std::int64_t largest = std::int64_t{1} << 40;
  if (text == "?" || text == "-1" || text == "None" || text == "null" || text == "_" || text == "*")
    return Dim::fresh();
  if (text.empty()) reject(spec, "a size is missing");
  // A message suggests `<batch>` where it cannot know the size.
  if (text.starts_with('<')) reject(spec, fmt::format("put a number in place of {}", text));
  if (text.find_first_not_of("0123456789-+.") == std::string_view::npos) {
    const std::int64_t size = parse_number<std::int64_t>(text).value_or(-1);
    if (size < 0 || size > largest) reject(spec, fmt::format("{} is not a size", text));
    return size;
  }
  if (text.find_first_of(" \t[];") != std::string_view::npos && !Dim::parse(text))
    reject(spec, "sizes are separated by commas");
  if (!Dim::parse(text) && !may_name_size(text)) reject(spec, fmt::format("{} is not a size", text));
  const Dim size = Dim::parse(text).value_or(Dim::symbol(text));
  if (size.upper_bound() < 0 || size.lower_bound() > largest) reject(spec, fmt::format("{} is not a size", text));
  return size;
}

/// Whether the `x` at `at` stands between two sizes, as in `1x3`, `Nx3`, `3xH` and `batchx3`, and not in a name.
bool is_times(std::string_view text, std::size_t at) {
  if (at == 0 || at + 1 >= text.size() || (text[at] != 'x' && text[at] != 'X')) return false;
  const auto is_lower = [&](std::size_t index) { return std::islower(static_cast<unsigned char>(text[index])) != 0; };
  if (text[at - 1] == '_' || text[at + 1] == '_') return false;
  if (is_digit(text[at - 1])) return true;
  if (text[at] == 'X') return text[at - 1] == ' ' && text[at + 1] == ' ';
  return !is_lower(at - 1) ? !is_lower(at + 1) : text.substr(0, at).ends_with("batch") && is_digit(text[at + 1]);
}

/// Replaces every separator between sizes by a comma.
std::string with_commas(std::string_view text) {
  std::string sizes(trimmed(text));
  if (sizes.find(',') != std::string::npos) return sizes;
  for (std::size_t at = 0; (at = sizes.find(times, at)) != std::string::npos;) sizes.replace(at, times.size(), ",");
  const std::string given = sizes;
  const bool is_spaced = given.find_first_not_of("0123456789 ") == std::string::npos;
  for (std::size_t at = 0; at < given.size(); ++at) {
    if (is_times(given, at) || (is_spaced && given[at] == ' ' && given[at - 1] != ' ')) sizes[at] = ',';
  }
  return sizes;
}

Shape parse_shape(std::string_view given, std::string_view spec) {
  require_plain(given, spec);
  const std::string sizes = with_commas(given);
  Shape shape;
  for (std::string_view text = sizes; !(text = trimmed(text)).empty();) {
    const std::size_t end = std::min(text.find(','), text.size());
    shape.push_back(parse_size(trimmed(text.substr(0, end), " \t'\""), spec));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return shape;
}

constexpr std::string_view separators = " \t:=";

/// The dtype that `text` begins with, which is then taken off. It may be as ONNX Runtime or NumPy print it.
std::optional<DType> take_dtype(std::string_view& text) {
  const bool is_wrapped = text.starts_with("tensor(") && text.find(')') != std::string_view::npos;
  const std::size_t end = is_wrapped ? text.find(')') + 1 : std::min(text.find_first_of(" \t:=,[("), text.size());
  const std::string_view word = is_wrapped ? text.substr(7, end - 8) : text.substr(0, end);
  const std::optional<DType> dtype = parse_dtype(word.substr(word.rfind('.') + 1));
  if (dtype) text = trimmed(text.substr(end), " \t:=,");
  return dtype;
}

/// Whether it is like `1x3x224x224` or `N,3`, and so no part of a name.
bool is_bare_shape(std::string_view text) {
  return with_commas(text).find(',') != std::string::npos && text.find_first_of(":=/[(") == std::string_view::npos;
}

/// Reads what follows the name, unless that does not begin as a type does.
std::optional<InputSpec> parse_type(std::string_view name, std::string_view rest, std::string_view spec,
                                    bool is_known) {
  InputSpec parsed{std::string(name)};
  rest = trimmed(rest, separators);
  parsed.dtype = take_dtype(rest);
  if (rest.starts_with('[') || rest.starts_with('(')) {
    const std::size_t close = rest.rfind(rest.front() == '[' ? ']' : ')');
    if (close == std::string_view::npos) reject(spec, "the bracket is not closed");
    parsed.shape = parse_shape(rest.substr(1, close - 1), spec);
    rest = trimmed(rest.substr(close + 1), separators);
    if (!parsed.dtype) parsed.dtype = take_dtype(rest);
    return rest.empty() ? std::optional(parsed) : std::nullopt;
  }
  if (rest.empty()) return parsed;
  // `input:0` is a name, unless `input` is known to be one.
  const bool is_number = rest.find_first_not_of("0123456789") == std::string_view::npos;
  if (!is_bare_shape(rest) && !(is_number && (parsed.dtype || (is_known && rest != "0")))) return std::nullopt;
  parsed.shape = parse_shape(rest, spec);
  return parsed;
}

/// A word after a single colon was meant as a dtype, unless it is a number, as in `input:0`.
void require_no_dtype(std::string_view name, std::string_view spec) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos || name.substr(0, colon).ends_with(':')) return;
  const std::string_view word = trimmed(name.substr(colon + 1));
  if (word.find_first_not_of("0123456789") != std::string_view::npos)
    reject(spec, fmt::format("{} is not a dtype", word));
}

bool may_end_name(std::string_view text, std::size_t at) {
  if (text.substr(at).starts_with("::") || (at > 0 && text.substr(at - 1).starts_with("::"))) return false;
  return at == text.size() || separators.find(text[at]) != std::string_view::npos || text[at] == '[' || text[at] == '(';
}

}  // namespace

InputSpec parse_input_spec(std::string_view text) {
  require_plain(text, text);
  const std::string plain = with_plain_spaces(text);
  const std::string_view whole = trimmed(plain);
  if (whole.ends_with('}') && whole.find(',') != std::string_view::npos) reject(text, "sizes go in square brackets");
  if (whole.empty() || (may_end_name(whole, 0) && !whole.starts_with("::"))) reject(text, "the name is missing");
  // A type is short, and trying every place in a long text would take quadratic time.
  constexpr std::size_t max_tries = 64;
  for (std::size_t at = 1, tries = 0; at < whole.size() && tries < max_tries; ++at) {
    if (!may_end_name(whole, at)) continue;
    ++tries;
    const std::string_view name = whole.substr(0, at);
    const std::optional<InputSpec> spec = parse_type(name, whole.substr(at), text, false);
    if (!spec) continue;
    if (!spec->dtype) require_no_dtype(name, text);
    return *spec;
  }
  require_no_dtype(whole, text);
  if (whole.find_first_of("[(") != std::string_view::npos) reject(text, "something follows the sizes");
  return {std::string(whole)};
}

InputSpec parse_spec_among(std::string_view text, const std::vector<std::string>& names, std::string_view only) {
  if (std::ranges::count(names, text) > 0) return {std::string(text)};
  const std::string plain = with_plain_spaces(text);
  const std::string_view whole = trimmed(plain);
  std::optional<InputSpec> best;
  for (const std::string& name : names) {
    const std::string typed = with_plain_spaces(name);
    if (typed.empty() || !whole.starts_with(typed) || !may_end_name(whole, typed.size())) continue;
    if (best && best->name.size() > name.size()) continue;
    if (auto spec = parse_type(name, whole.substr(typed.size()), text, true)) best = std::move(spec);
  }
  if (!best && !only.empty() && !whole.empty()) best = parse_type(only, whole, text, true);
  return best ? *best : parse_input_spec(text);
}

}  // namespace suture
