#include "formats/placeholders/unknown_writers.hpp"

#include <algorithm>

namespace suture {

void mark_unknown_writers(const Graph& graph) {
  walk(graph, [](Node& node) {
    const Signature& signature = node.signature();
    const bool is_custom = signature.family == Signature::Family::open && !is_torch_domain(signature.domain);
    const bool is_unread =
        std::ranges::all_of(node.outputs(), [](const Value* result) { return result->uses().empty(); });
    if (is_custom && is_unread) node.set_attribute("writes", std::int64_t{1});
  });
}

}  // namespace suture
