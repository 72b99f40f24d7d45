#include "passes/lower/leftovers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "ir/placeholder.hpp"

namespace suture::lowering {
namespace {

std::string rule_for(const Node& node) {
  const Signature& signature = node.signature();
  if (signature.family == Signature::Family::onnx || signature.domain == "prim") return "";
  std::vector<std::string> arguments;
  const bool has_schema = signature.family == Signature::Family::torch || !signature.inputs.empty();
  const Signature* schema = has_schema ? &signature : nullptr;
  if (schema == nullptr && torch_overloads(signature.name).size() == 1)
    schema = torch_overloads(signature.name).front();
  for (std::size_t index = 0; index < (schema != nullptr ? schema->inputs.size() : node.inputs().size()); ++index) {
    const Value* input = node.input(index);
    const bool is_none = input == nullptr || (input->producer() != nullptr && input->producer()->is("prim::Constant") &&
                                              input->producer()->attributes.empty());
    const Parameter* parameter = schema != nullptr ? &schema->inputs[index] : nullptr;
    const bool is_filled_in = input == nullptr && parameter != nullptr && parameter->default_value;
    const bool is_typed = schema != nullptr && schema->family == Signature::Family::torch;
    const bool may_be_none = is_typed ? parameter->optional : is_none && !is_filled_in;
    arguments.push_back((parameter != nullptr ? parameter->name : fmt::format("x{}", index)) +
                        (may_be_none ? "?" : ""));
  }
  for (const Attribute& attribute : node.attributes) arguments.push_back(fmt::format("{0}={0}", attribute.name));
  const std::vector<std::string_view> results(std::max<std::size_t>(node.outputs().size(), 1), "RESULT");
  return fmt::format("{}({}) => {};", signature.name, fmt::join(arguments, ", "), fmt::join(results, ", "));
}

/// Constants and lists stay only to feed other placeholders.
bool is_argument(const Node& node) { return node.is("prim::Constant") || node.is("prim::ListConstruct"); }

}  // namespace

std::vector<Unlowered> find_leftovers(const Model& model, const Reasons& reasons) {
  std::vector<Unlowered> leftovers;
  std::map<std::pair<std::string, std::string>, std::size_t> positions;
  walk(*model.graph, [&](const Node& node) {
    const auto cause = reasons.find(node.origin);
    if (cause == reasons.end() && (!is_placeholder(model, node) || is_argument(node))) return;
    const bool is_blocked = cause == reasons.end() || (cause->second.may_be_blocked && !leftovers.empty());
    const std::string reason = is_blocked ? "" : cause->second.text;
    const auto [position, is_new] = positions.try_emplace({node.signature().name, reason}, leftovers.size());
    if (is_new)
      leftovers.push_back({.op = node.signature().name, .reason = reason, .rule_to_start_from = rule_for(node)});
    Unlowered& leftover = leftovers[position->second];
    ++leftover.count;
    const std::string& place = node.origin && !node.origin->source.empty() ? node.origin->source : node.name;
    constexpr std::size_t most_places = 3;
    if (!place.empty() && leftover.places.size() < most_places &&
        std::ranges::find(leftover.places, place) == leftover.places.end()) {
      leftover.places.push_back(place);
    }
  });
  std::ranges::stable_partition(leftovers, [](const Unlowered& each) { return !each.reason.empty(); });
  return leftovers;
}

}  // namespace suture::lowering
