#include "passes/edit/literal.hpp"

#include <algorithm>
#include <charconv>

#include "support/fail.hpp"

namespace suture::editing {
namespace {

template <class Number>
std::optional<std::vector<Number>> numbers_in(const std::vector<std::string>& words) {
  std::vector<Number> numbers;
  for (std::string_view word : words) {
    if (word == "true" || word == "True") word = "1";
    if (word == "false" || word == "False") word = "0";
    if (word.starts_with('+')) word.remove_prefix(1);
    const auto [end, error] = std::from_chars(word.begin(), word.end(), numbers.emplace_back());
    if (error != std::errc{} || end != word.end()) return std::nullopt;
  }
  return numbers;
}

}  // namespace

Literal::Literal(std::string_view text) {
  const auto require = [&](bool holds) {
    if (!holds) fail(Status::usage, "{} is not an array: its brackets must match, and its rows be equally long", text);
  };
  // The number of items so far in each open bracket. The first is around the whole text.
  Ints counts{0};
  std::size_t word_depth = 0;
  for (std::size_t at = 0; (at = text.find_first_not_of(", \t\r\n'\"", at)) != std::string_view::npos;) {
    if (text[at] == '[' || text[at] == '(') {
      ++counts.back();
      counts.push_back(0);
      if (shape_.size() < counts.size() - 1) shape_.push_back(-1);
      ++at;
    } else if (text[at] == ']' || text[at] == ')') {
      require(counts.size() > 1);
      std::int64_t& size = shape_[counts.size() - 2];
      require(size == -1 || size == counts.back());
      size = counts.back();
      counts.pop_back();
      ++at;
    } else {
      require(words_.empty() || word_depth == counts.size());
      word_depth = counts.size();
      const std::size_t end = std::min(text.find_first_of(", \t\r\n'\"[]()", at), text.size());
      words_.emplace_back(text.substr(at, end - at));
      ++counts.back();
      at = end;
    }
  }
  require(counts.size() == 1 && (words_.empty() || word_depth == shape_.size() + 1));
  if (counts.front() != 1) shape_.insert(shape_.begin(), counts.front());
}

std::optional<Ints> Literal::ints() const { return numbers_in<std::int64_t>(words_); }
std::optional<Reals> Literal::reals() const { return numbers_in<double>(words_); }

}  // namespace suture::editing
