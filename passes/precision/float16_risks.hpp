#pragma once

#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "passes/precision/recast.hpp"

namespace suture::editing {

/// What must not become float16, as runs on `--data` show. Only the main graph is seen.
struct Float16Risks {
  /// Each with what it would do: `overflow`, `vanish` or `lose too many digits`.
  std::unordered_map<const Node*, std::string_view> nodes;
  /// Those that float16 cannot hold well enough.
  std::unordered_set<const Value*> values;
};

/// Examines the nodes that `recast` would convert.
Float16Risks find_float16_risks(const Editor& editor, const Recast& recast);

}  // namespace suture::editing
