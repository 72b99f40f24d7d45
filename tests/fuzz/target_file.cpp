// A target file: its statements, the patterns in them, and the names of the built-in targets that it extends.

#include <boost/algorithm/string/predicate.hpp>

#include "passes/targets/catalog.hpp"
#include "passes/targets/parser.hpp"
#include "target.hpp"

void suture::fuzz::try_input(std::string_view input) {
  const auto extend = [](const std::string& base) {
    // A path could name any file on the machine.
    if (base.find('/') == std::string::npos && !boost::iends_with(base, ".target")) load_target(base);
  };
  Target target;
  parse_target(SourceText(input, "input.target"), target, {.extend = extend});
}
