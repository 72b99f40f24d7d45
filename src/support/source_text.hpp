#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace suture {

/// Text that is to be parsed, as UTF-8 without a byte-order mark. It turns an offset into a line and a column.
class SourceText {
 public:
  /// Takes UTF-8 and UTF-16, with any line ending.
  SourceText(std::string_view bytes, std::string_view file_name);

  std::string_view text() const { return text_; }
  /// `file:line`
  std::string place(std::size_t offset) const;
  /// `file:line:column`
  std::string exact_place(std::size_t offset) const;
  /// Throws an Error with file, line, column, the line itself and a caret.
  [[noreturn]] void fail_at(std::size_t offset, std::string_view message) const;

 private:
  std::size_t line_of(std::size_t offset) const;

  std::string text_;
  std::string file_name_;
  std::vector<std::size_t> line_starts_{0};
};

}  // namespace suture
