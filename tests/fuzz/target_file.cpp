// A target file: its statements, and the patterns in them. What it extends is not read, since that may be any path.

#include "passes/targets/parser.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  Target target;
  parse_target(SourceText(input, "input.target"), target, {.extend = [](const std::string&) {}});
}
