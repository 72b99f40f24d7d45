#include "torchscript/written_constants.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/aliasing/aliases.hpp"

namespace suture {
namespace {

/// Whether it is how a trace records `torch.tensor(...)`, which makes a new tensor on each call of the eager model.
bool is_literal(const Value& constant) {
  return std::ranges::all_of(constant.uses(), [](const Use& use) {
    return use.index == 0 && (use.user->is("aten::to") || use.user->is("aten::lift_fresh"));
  });
}

}  // namespace

void name_written_constants(const Graph& graph) {
  const auto is_candidate = [](const Value* constant) { return constant->name.empty() && !is_literal(*constant); };
  if (std::ranges::none_of(graph.initializers(), is_candidate)) return;
  Aliases aliases(graph);
  int count = 0;
  for (Value* constant : graph.initializers()) {
    if (is_candidate(constant) && aliases.is_written(*constant)) constant->name = fmt::format("constant_{}", count++);
  }
}

}  // namespace suture
