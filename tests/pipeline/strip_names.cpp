#include "pipeline/pass.hpp"

namespace suture {
namespace {

void strip_names(Model& model, Context& context) {
  walk(*model.graph, [](Node& node) { node.name.clear(); });
  ++context.report.changes["strip_names"];
}

const RegisterPass pass{{.name = "strip_names", .guarantee = "no node has a name", .run = strip_names}};

}  // namespace
}  // namespace suture
