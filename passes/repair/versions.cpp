// A node that does not fit its opset was written for another: the opset number was edited, or two models were merged.

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops/signature_mismatch.hpp"
#include "passes/repair/attribute_kinds.hpp"
#include "passes/repair/repair.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The nearest older version that the node fits, or else the nearest newer one, or null. The first opsets come last:
/// few files have them, and their Split takes a second input, as today's does, but of floats.
const Signature* version_that_fits(const Node& node, int opset) {
  const Signature& given = node.signature();
  std::vector<int> opsets;
  constexpr int first_common_opset = 6;
  for (int older = opset - 1; older >= first_common_opset; --older) opsets.push_back(older);
  // Where a removed operator came back, it means something else.
  for (int newer = opset + 1; !given.deprecated && newer <= newest_opset(); ++newer) opsets.push_back(newer);
  for (int older = std::min(opset, first_common_opset) - 1; older > 0; --older) opsets.push_back(older);
  for (const int other : opsets) {
    const Signature* version = onnx_signature(given.op_type, other, given.domain);
    if (version != nullptr && !signature_mismatch(node, *version)) return version;
  }
  return nullptr;
}

void repair_version(Node& node, int opset, FaultLog& log) {
  const Signature& given = node.signature();
  const bool is_in_opset = given.family == Signature::Family::onnx;
  const std::optional<std::string> problem = is_in_opset ? signature_mismatch(node, given) : "does not exist";
  if (!problem) return;
  const std::string text = given.deprecated ? fmt::format("{} was removed in opset {}", given.name, given.since_version)
                                            : fmt::format("in opset {}, {} {}", opset, given.name, *problem);
  if (const Signature* version = given.domain.empty() ? version_that_fits(node, opset) : nullptr) {
    log.repair(given.deprecated ? fault::removed_operator : fault::opset_mismatch, place_of(node),
               fmt::format("{}; the node is written for opset {}", text, version->since_version));
    node.set_signature(*version);
  } else if (given.deprecated && given.domain.empty()) {
    log.repair(fault::removed_operator, place_of(node), text);
  } else if (!is_in_opset && !built_in_rules(Phase::lower).rooted_at(given.name).empty()) {
    log.repair(fault::removed_operator, place_of(node), given.name + " is in no opset of today's ONNX");
  }
}

}  // namespace

void repair_versions(Model& model, FaultLog& log) {
  const auto repair = [&](const Graph& body, const Opsets& opsets) {
    walk(body, [&](Node& node) {
      const Signature& signature = node.signature();
      const bool may_be_standard = signature.family == Signature::Family::onnx || signature.domain.empty();
      if (!may_be_standard || model.function_called_by(node) != nullptr) return;
      const auto own = opsets.find(signature.domain);
      repair_version(node, own != opsets.end() ? own->second : model.opsets.at(signature.domain), log);
      repair_attribute_kinds(node, log);
    });
  };
  repair(*model.graph, model.opsets);
  for (const Function& function : model.functions) repair(*function.body, function.opsets);
}

}  // namespace suture
