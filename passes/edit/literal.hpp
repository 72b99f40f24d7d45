#pragma once

#include <string_view>

#include "ir/tensor.hpp"

namespace suture::editing {

/// Words in nested brackets, as in `[[1, 2], [3, 4]]`, `(1, 2)` or `1,2`. One bare word has no axes.
class Literal {
 public:
  /// Throws an Error unless the brackets match and the rows are equally long.
  explicit Literal(std::string_view text);

  const Ints& shape() const { return shape_; }
  const std::vector<std::string>& words() const { return words_; }
  /// Nothing unless every word is one. `true` and `false` count.
  std::optional<Ints> ints() const;
  std::optional<Reals> reals() const;

 private:
  Ints shape_;
  std::vector<std::string> words_;
};

}  // namespace suture::editing
