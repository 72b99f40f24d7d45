// Changes one entry of a zip archive, and packs it again with the right checksums. In JSON, changes one value.

#include <zip.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>
#include <vector>

#include "formats/containers/zip.hpp"
#include "mutation.hpp"
#include "scratch.hpp"
#include "suture/error.hpp"

namespace suture::fuzz {
namespace {

/// A string, a number, a word, a list or an object in JSON text. Keys count as strings.
struct Span {
  std::string_view text;
  /// The key that it stands under, or that its list does.
  std::string_view key;
};

std::size_t token_length(std::string_view json) {
  if (json.front() != '"') return std::min(json.find_first_of(",]} ", 1), json.size());
  std::size_t at = 1;
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return std::min(at + 1, json.size());
}

std::vector<Span> spans_of(std::string_view json) {
  std::vector<Span> spans;
  std::vector<Span> open;
  std::string_view key;
  for (std::size_t length = 1; !json.empty(); json.remove_prefix(std::exchange(length, 1))) {
    const char first = json.front();
    if (first == '[' || first == '{') {
      open.push_back({json, key});
    } else if ((first == ']' || first == '}') && !open.empty()) {
      key = open.back().key;
      spans.push_back({{open.back().text.begin(), json.begin() + 1}, key});
      open.pop_back();
    } else if (first != ',' && first != ':' && first != ' ') {
      length = token_length(json);
      const bool is_key = json.substr(length).starts_with(':');
      spans.push_back({json.substr(0, length), is_key ? "" : key});
      if (is_key) key = spans.back().text;
    }
  }
  return spans;
}

/// Often keeps just what precedes the last dot, so that a word from the dictionary can complete an operator's name.
std::string mutate_string(std::string_view quoted, Dice& dice) {
  const std::string_view text = quoted.substr(1, quoted.size() - 2);
  const std::string stem(text.substr(0, text.rfind('.') + 1));
  return '"' + (dice.one_in(2) ? mutate_bytes(text) : stem + mutate_bytes("")) + '"';
}

std::string replacement_for(const Span& chosen, const std::vector<Span>& spans, Dice& dice) {
  constexpr auto oddities = std::to_array<std::string_view>({"null", "true", "[]", "{}", "\"\"", "0.5", "NaN"});
  const std::string text(chosen.text);
  std::vector<Span> alike;
  std::ranges::copy_if(spans, std::back_inserter(alike),
                       [&](const Span& other) { return other.key == chosen.key && other.text[0] == text[0]; });
  switch (dice.below(8)) {
    case 0: return std::string(dice.among(oddities));
    case 1: return std::string(dice.among(spans).text);
    case 2: return text + ", " + std::string(dice.among(alike).text);
    case 3:
    case 4: return std::string(dice.among(alike).text);
    default:
      if (text.starts_with('"')) return mutate_string(text, dice);
      return text[0] == '[' || text[0] == '{' ? std::string(dice.among(alike).text) : std::to_string(dice.integer());
  }
}

std::string mutate_json(std::string_view json, Dice& dice) {
  const std::vector<Span> spans = spans_of(json);
  if (spans.empty() || dice.one_in(32)) return mutate_bytes(json);
  const Span& chosen = dice.among(spans);
  const std::string before(json.begin(), chosen.text.begin());
  const std::string after(chosen.text.end(), json.end());
  if (after.starts_with(',') && dice.one_in(8)) return before + after.substr(1);
  return before + replacement_for(chosen, spans, dice) + after;
}

struct Entry {
  std::string name;
  std::string bytes;
};

/// None if the archive is damaged.
std::vector<Entry> unpack(std::string_view archive) {
  try {
    const Zip zip(File::open(scratch_file("unpacked.zip", archive)));
    std::vector<Entry> entries;
    for (const std::string& name : zip.names()) entries.push_back({name, zip.read(name)});
    return entries;
  } catch (const Error&) {
    return {};
  }
}

std::string pack(const std::vector<Entry>& entries, zip_int32_t compression) {
  const std::string path = scratch_file("packed.zip", "");
  zip_t* zip = zip_open(path.c_str(), ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : entries) {
    zip_source_t* source = zip_source_buffer(zip, bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(zip, ("model/" + name).c_str(), source, ZIP_FL_OVERWRITE);
    zip_set_file_compression(zip, index, compression, 1);
  }
  if (zip_close(zip) != 0) throw std::runtime_error(zip_strerror(zip));
  const auto file = File::open(path);
  return file->read(0, file->size());
}

}  // namespace

std::string mutate(std::string_view input, Dice& dice) {
  std::vector<Entry> entries = unpack(input);
  if (entries.empty() || dice.one_in(16)) return mutate_bytes(input);
  // The larger of several, which is most often the program.
  Entry* chosen = &dice.among(entries);
  for (std::size_t draws = dice.below(2 * entries.size()); draws > 0; --draws) {
    if (Entry& other = dice.among(entries); other.bytes.size() > chosen->bytes.size()) chosen = &other;
  }
  if (dice.one_in(64)) {
    chosen->name = mutate_bytes(chosen->name);
  } else {
    chosen->bytes = chosen->name.ends_with(".json") ? mutate_json(chosen->bytes, dice) : mutate(chosen->bytes, dice);
  }
  return pack(entries, dice.one_in(32) ? ZIP_CM_DEFLATE : ZIP_CM_STORE);
}

}  // namespace suture::fuzz
