#pragma once

#include "rewrite/builder/val.hpp"

namespace suture::language {

/// A function of the rule language, such as `rank`.
struct Function {
  std::size_t least;
  std::size_t most;
  Val (*call)(const Vals& arguments);
};

/// Null if there is none.
const Function* find_function(std::string_view name);
std::vector<std::string> function_names();

}  // namespace suture::language
