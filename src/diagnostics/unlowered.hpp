#pragma once

#include <string>
#include <vector>

namespace suture {

/// Placeholders of one operator that stay for one reason.
struct Unlowered {
  std::string op;
  /// Empty if they are merely blocked: their arguments come from other placeholders, and so have no known type.
  std::string reason;
  std::size_t count = 0;
  /// The lines of the user's code, or else the names of the nodes.
  std::vector<std::string> places;
  /// A rule that matches them, with its replacement left to write. Empty where no rule could help.
  std::string rule_to_start_from;
};

}  // namespace suture
