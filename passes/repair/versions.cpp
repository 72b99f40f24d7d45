// A node that does not fit its opset was written for another: the opset number was edited, or two models were merged.

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops/signature_mismatch.hpp"
#include "passes/repair/attribute_kinds.hpp"
#include "passes/repair/repair.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Adds to `misfit` what an operator asks for in words rather than in its list of parameters.
std::optional<std::string> problem_with(const Node& node, const Signature& version) {
  if (auto reason = misfit(node, version)) return reason;
  const bool has_second = node.input(1) != nullptr;
  if (node.is("Split") && version.since_version >= 18 && has_second == (node.attribute("num_outputs") != nullptr)) {
    return "needs either split or num_outputs";
  }
  if (node.is("Resize") && version.since_version >= 11 && node.input(2) == nullptr && node.input(3) == nullptr) {
    return "needs scales or sizes";
  }
  if (const auto mode = std::ranges::find(node.attributes, "mode", &Attribute::name);
      node.is("GridSample") && mode != node.attributes.end()) {
    const std::string name = node.attribute_or<std::string>("mode", "nearest");
    if (name != "nearest" && name.starts_with("bi") != (version.since_version < 20)) return "has no mode " + name;
  }
  return std::nullopt;
}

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
    if (version != nullptr && !problem_with(node, *version)) return version;
  }
  return nullptr;
}

void repair_version(Node& node, int opset, FaultLog& log) {
  const Signature& given = node.signature();
  const bool is_in_opset = given.family == Signature::Family::onnx;
  const std::optional<std::string> problem = is_in_opset ? problem_with(node, given) : "does not exist";
  if (!problem) return;
  const std::string text = given.deprecated ? fmt::format("{} was removed in opset {}", given.name, given.since_version)
                                            : fmt::format("in opset {}, {} {}", opset, given.name, *problem);
  if (const Signature* version = given.domain.empty() ? version_that_fits(node, opset) : nullptr) {
    log.mend(given.deprecated ? fault::removed_operator : fault::opset_mismatch, place_of(node),
             fmt::format("{}; the node is written for opset {}", text, version->since_version));
    node.set_signature(*version);
  } else if (given.deprecated && given.domain.empty()) {
    log.mend(fault::removed_operator, place_of(node), text);
  } else if (is_in_opset) {
    log.refuse(fault::malformed_node, place_of(node), text + ", and no other opset fits it. Export the model again.");
  } else if (!built_in_rules(Phase::lower).rooted_at(given.name).empty()) {
    log.mend(fault::removed_operator, place_of(node), given.name + " is in no opset of today's ONNX");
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
