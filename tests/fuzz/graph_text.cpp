// The text form of a graph. Whatever the reader accepts must print as text that reads back the same.

#include <stdexcept>

#include "ir/text.hpp"
#include "ir/text_reader.hpp"
#include "suture/error.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  const std::string printed = to_text(read_text(input));
  try {
    if (to_text(read_text(printed)) != printed) throw std::logic_error("this reads back differently:\n" + printed);
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}
