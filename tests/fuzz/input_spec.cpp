// The argument of --input, with the arithmetic on sizes that it may hold.

#include "formats/input_spec.hpp"

#include <stdexcept>

#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  // Half of the inputs are read as `edit` and `infer` do, which know the model's names.
  const InputSpec spec = input.size() % 2 == 1 ? parse_input_spec(input) : parse_spec_among(input, {"x", "x:0"}, "x");
  for (const Dim size : spec.shape.value_or(Shape{})) {
    if (size.upper_bound() < 0) throw std::logic_error("an input has the size " + format_as(size));
    // A size is saved as text, and read back by the next command.
    Dim::parse(format_as(size));
  }
}
