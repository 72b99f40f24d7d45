#include "support/source_text.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>

#include "support/fail.hpp"

namespace suture {
namespace {

using namespace std::string_view_literals;

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  std::u16string units;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const auto high = static_cast<unsigned char>(bytes[is_big_endian ? at : at + 1]);
    const auto low = static_cast<unsigned char>(bytes[is_big_endian ? at + 1 : at]);
    units.push_back(static_cast<char16_t>((high << 8U) | low));
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

std::string as_utf8(std::string_view bytes, std::string_view file_name) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    fail(Status::usage, "{} is UTF-32. Save it as UTF-8.", file_name);
  }
  const bool has_two = bytes.size() >= 2;
  const bool is_big_endian = bytes.starts_with("\xFE\xFF") || (has_two && bytes[0] == 0 && bytes[1] != 0);
  const bool is_little_endian = bytes.starts_with("\xFF\xFE") || (has_two && bytes[0] != 0 && bytes[1] == 0);
  std::string text = is_big_endian || is_little_endian ? from_utf16(bytes, is_big_endian) : std::string(bytes);
  if (const std::size_t nul = text.find('\0'); nul != std::string::npos) {
    fail(Status::usage, "{} is not text: line {} holds a NUL byte. Is it the model?", file_name,
         std::ranges::count(text.substr(0, nul), '\n') + 1);
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  // Editors show these as line breaks, so a comment must end at them.
  for (const char* line_break : {"\u2028", "\u2029", "\xC2\x85"}) boost::replace_all(text, line_break, "\n");
  return text;
}

std::ptrdiff_t character_count(std::string_view text) {
  return std::ranges::count_if(text, boost::locale::utf::utf_traits<char>::is_lead);
}

}  // namespace

SourceText::SourceText(std::string_view bytes, std::string_view file_name)
    : text_(as_utf8(bytes, file_name)), file_name_(file_name) {
  for (std::size_t at = 0; at < text_.size(); ++at) {
    if (text_[at] == '\r') text_[at] = text_[at + 1] == '\n' ? ' ' : '\n';
    if (text_[at] == '\n') line_starts_.push_back(at + 1);
  }
}

std::size_t SourceText::line_of(std::size_t offset) const {
  return std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin();
}

std::string SourceText::place(std::size_t offset) const { return fmt::format("{}:{}", file_name_, line_of(offset)); }

std::string SourceText::exact_place(std::size_t offset) const {
  const std::size_t start = line_starts_[line_of(offset) - 1];
  return fmt::format("{}:{}", place(offset), character_count(text().substr(start, offset - start)) + 1);
}

void SourceText::fail_at(std::size_t offset, std::string_view message) const {
  constexpr std::size_t most_shown = 100;
  const std::size_t start = line_starts_[line_of(offset) - 1];
  const std::size_t shown = offset - std::min(offset - start, most_shown);
  std::string line = text_.substr(shown, std::min(text_.find('\n', offset), offset + most_shown) - shown);
  std::ranges::replace(line, '\t', ' ');
  // The conversion drops what is not UTF-8.
  fail(Status::usage, "{}: {}\n  {}\n  {:>{}}", exact_place(offset), message,
       boost::locale::conv::utf_to_utf<char>(line), '^', character_count(text().substr(shown, offset - shown)) + 1);
}

}  // namespace suture
