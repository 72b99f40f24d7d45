#include "formats/onnx/opset_imports.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "formats/onnx/ir_version.hpp"
#include "ir/bodies.hpp"
#include "ir/ops/signature_mismatch.hpp"
#include "ir/ops/traits.hpp"

namespace suture {
namespace {

std::string import_of(std::string_view domain) {
  return domain.empty() ? "the opset import" : fmt::format("the import of {}", domain);
}

bool is_known(std::string_view domain, std::int64_t version) {
  return version > 0 && version <= (newest_opset(domain) > 0 ? newest_opset(domain) : INT32_MAX);
}

/// Keeps the candidates with the lowest cost.
template <class Cost>
void keep_best(std::vector<int>& candidates, const Cost& cost_of) {
  std::map<std::int64_t, std::vector<int>> by_cost;
  for (const int candidate : candidates) by_cost[cost_of(candidate)].push_back(candidate);
  candidates = by_cost.begin()->second;
}

bool is_on_last_axis(const Node& node) {
  const auto* axis = node.attribute<std::int64_t>("axis");
  const auto& shape = node.outputs().empty() ? std::nullopt : node.output().type.shape;
  if (axis != nullptr && *axis == -1) return true;
  return shape && (axis != nullptr ? *axis : 1) + 1 == std::ssize(*shape);
}

/// The opset at which the same node came to compute something else, or 0.
int change_of_meaning(const Node& node) {
  return has_trait(node, trait::softmax) && is_on_last_axis(node) ? 0 : meaning_changed_in(node.signature().name);
}

std::vector<int> best_fitting(const std::vector<Node*>& nodes, std::string_view domain, std::vector<int> candidates) {
  if (candidates.empty()) {
    candidates.resize(domain.empty() ? rule_opset : newest_opset(domain));
    std::iota(candidates.begin(), candidates.end(), 1);
  }
  keep_best(candidates, [&](int opset) {
    return std::ranges::count_if(nodes, [&](const Node* node) {
      const Signature* signature = onnx_signature(node->signature().op_type, opset, domain);
      return signature == nullptr || signature_mismatch(*node, *signature).has_value();
    });
  });
  return candidates;
}

int deduce(const std::vector<Node*>& nodes, const std::string& domain, const std::vector<std::int64_t>& given,
           const Model& model, FaultLog& log) {
  std::vector<int> candidates;
  std::ranges::copy_if(given, std::back_inserter(candidates), [&](auto each) { return is_known(domain, each); });
  const bool is_unknown = candidates.empty() && !given.empty();
  std::ranges::sort(candidates);
  candidates = best_fitting(nodes, domain, candidates);
  if (domain.empty() && given.empty() && model.ir_version > 0) {
    // Exporters write the IR version that came with their opset. In a model made by hand, it is only a limit.
    keep_best(candidates, [&](int opset) {
      const std::int64_t excess = ir_version_of_opset(opset) - model.ir_version;
      return model.producer_name.empty() ? std::max<std::int64_t>(excess, 0) : std::abs(excess);
    });
  }

  const FaultKind& kind = is_unknown      ? fault::unknown_opset
                          : given.empty() ? fault::missing_opset
                                          : fault::duplicate_opset;
  const std::string problem =
      given.empty() ? "it is missing" : fmt::format("it names version {}", fmt::join(given, " and "));
  const auto doubtful = std::ranges::find_if(nodes, [&](const Node* node) {
    return candidates.front() < change_of_meaning(*node) && change_of_meaning(*node) <= candidates.back();
  });
  if (is_unknown && given.front() > 0) {
    log.refuse(kind, import_of(domain),
               fmt::format("{}, and the newest known is {}. If its nodes mean what they do in an older opset, name "
                           "that with --assume-opset.",
                           problem, newest_opset(domain)));
  } else if (doubtful != nodes.end()) {
    log.refuse(kind, import_of(domain),
               fmt::format("{}; the nodes fit opsets {} and {}, in which {} differs. Choose with --assume-opset.",
                           problem, candidates.front(), candidates.back(), place_of(**doubtful)));
  } else {
    log.repair(kind, import_of(domain), problem);
    log.report().note(fmt::format("Assumed opset {}{}{}, which the nodes fit best.", candidates.back(),
                                  domain.empty() ? "" : " of ", domain));
  }
  return candidates.back();
}

}  // namespace

Opsets certain_opsets(const OpsetImports& imports, int assumed, FaultLog& log) {
  Opsets opsets;
  for (const auto& [domain, versions] : imports) {
    const auto [lowest, highest] = std::ranges::minmax(versions);
    const bool is_custom = newest_opset(domain) == 0;
    if (!is_custom && (lowest != highest || !is_known(domain, highest))) continue;
    if (versions.size() > 1) log.repair(fault::duplicate_opset, import_of(domain), "it is there more than once");
    opsets[domain] = static_cast<int>(std::clamp<std::int64_t>(highest, 1, INT32_MAX));
  }
  if (assumed > 0) opsets[""] = assumed;
  return opsets;
}

void deduce_opsets(Model& model, const OpsetImports& imports, FaultLog& log) {
  std::map<std::string, std::vector<Node*>> unsettled;
  if (!model.opsets.contains("") && imports.contains("")) unsettled[""];
  const auto gather = [&](Node& node) {
    const Signature& signature = node.signature();
    if (signature.family == Signature::Family::open && !model.opsets.contains(signature.domain)) {
      unsettled[signature.domain].push_back(&node);
    }
  };
  for (const Graph* body : bodies_of(model)) walk(*body, gather);

  for (const auto& [domain, nodes] : unsettled) {
    if (newest_opset(domain) == 0) {
      log.repair(fault::missing_opset, import_of(domain), "it is missing");
      model.opsets[domain] = 1;
      continue;
    }
    const auto given = imports.find(domain);
    const int opset =
        deduce(nodes, domain, given != imports.end() ? given->second : std::vector<std::int64_t>{}, model, log);
    model.opsets[domain] = opset;
    for (Node* node : nodes) {
      if (const Signature* found = onnx_signature(node->signature().op_type, opset, domain))
        node->set_signature(*found);
    }
  }
}

}  // namespace suture
