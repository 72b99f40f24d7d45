#include "suture/targets.hpp"

#include <algorithm>
#include <iterator>

#include "passes/legalize/legalize.hpp"
#include "passes/targets/catalog.hpp"

namespace suture {

TargetInfo describe_target(const std::string& target) {
  const auto loaded = load_target(target);
  return {loaded->id, loaded->description, loaded->was_run, loaded->fixed_sizes, opset_for(*loaded, default_opset)};
}

std::vector<TargetInfo> targets() {
  std::vector<TargetInfo> all;
  std::ranges::transform(built_in_targets(), std::back_inserter(all), describe_target);
  return all;
}

}  // namespace suture
