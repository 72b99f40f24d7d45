#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.hpp"
#include "support/source_text.hpp"

namespace suture {

/// Reads the words, strings and types of a graph's text form, and skips the spaces and comments between them.
class TextScanner {
 public:
  static constexpr std::string_view word_ends = " \t\n\"#%(),<=>?@[]{}";

  explicit TextScanner(std::string_view text) : source_(text, "graph"), rest_(source_.text()) {}
  TextScanner(const TextScanner&) = delete;
  TextScanner& operator=(const TextScanner&) = delete;

  /// Of the next token.
  std::size_t offset();
  bool at_end() { return offset() == source_.text().size(); }
  bool at(std::string_view sign);
  bool take(std::string_view sign);
  void expect(std::string_view sign);
  [[noreturn]] void expected(std::string_view what);
  [[noreturn]] void fail_at(std::size_t offset, std::string_view message) const { source_.fail_at(offset, message); }

  /// The next name, number or keyword, which stays unread. Empty if there is none.
  std::string_view peek_word();
  /// The character that follows that word, past any spaces.
  char after_word();
  std::string_view word(std::string_view what);
  /// A bare or quoted name and its `%number`, as it is written. Sets `name` to what it stands for.
  std::string_view label(std::string& name);
  std::string string();
  Type type(int depth = 0);
  /// The comment that ends the current line, if there is one.
  std::string_view comment();

  /// Calls `item` for each item of a comma-separated list, and takes the closing sign.
  template <class Item>
  void items_until(std::string_view closer, Item item) {
    if (take(closer)) return;
    do {
      item();
    } while (take(","));
    expect(closer);
  }

 private:
  std::string_view advance(std::size_t length);
  DType dtype();
  Dim dim();

  SourceText source_;
  std::string_view rest_;
};

}  // namespace suture
