// The numbers and words that `edit` takes for a constant, a weight or an attribute.

#include "passes/edit/literal.hpp"

#include <stdexcept>

#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  const editing::Literal literal(input);
  std::size_t count = 1;
  for (const std::int64_t size : literal.shape()) count *= size;
  if (count != literal.words().size()) throw std::logic_error("the words do not fill the shape");
  if (literal.ints() && !literal.reals()) throw std::logic_error("the words are integers, but no reals");
}
