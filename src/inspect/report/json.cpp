// The JSON that the commands give. Its fields are promised to users; docs/reference/command-line.md lists them.

#include <nlohmann/json.hpp>

#include "inspect/report/formats.hpp"
#include "ir/text.hpp"
#include "suture/check.hpp"
#include "suture/diff.hpp"

namespace suture {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Fault, name, place, message, mendable)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(StageTimes::Entry, name, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Difference::Count, name, before, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Difference::Node, op, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Difference::Region, removed, added)

namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& whole) { return whole.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class Items, class Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json overview(const std::optional<Overview>& model) {
  if (!model) return {};
  return {{"path", or_null(model->path)},  {"inputs", model->inputs},
          {"outputs", model->outputs},     {"opset", model->opset != 0 ? Json(model->opset) : Json()},
          {"nodes", model->nodes},         {"weight_bytes", model->weight_bytes},
          {"operators", model->operators}, {"placeholders", model->placeholders}};
}

Json leftover(const Unlowered& left) {
  return {{"operator", left.op},
          {"count", left.count},
          {"reason", or_null(left.reason)},
          {"places", left.places},
          {"rule_to_start_from", or_null(left.rule_to_start_from)}};
}

Json verification(const std::optional<Verification>& result) {
  if (!result) return {};
  using enum Verification::Outcome;
  Json mismatch;
  if (const auto& found = result->mismatch) {
    mismatch = {{"value", or_null(found->value)},
                {"operators", found->operators},
                {"lines", found->lines},
                {"built_in_rules", found->built_in_rules},
                {"user_rules", found->user_rules}};
  }
  const auto number = [](const std::optional<double>& figure) { return figure ? Json(*figure) : Json(); };
  Json similarity = Json::array();
  for (const Similarity& each : result->similarity) {
    similarity.push_back({{"output", each.output},
                          {"cosine", number(each.cosine)},
                          {"relative_error", number(each.relative_error)},
                          {"top1", number(each.top1)},
                          {"divergence", number(each.divergence)}});
  }
  Json layer_costs = Json::array();
  for (const auto& [node, error] : result->layer_costs)
    layer_costs.push_back({{"node", node}, {"relative_error", error}});
  return {{"outcome", result->outcome == same        ? "same"
                      : result->outcome == different ? "different"
                                                     : "not_verified"},
          {"summary", result->summary},
          {"gaps", result->gaps},
          {"mismatch", mismatch},
          {"similarity", similarity},
          {"layer_costs", layer_costs}};
}

}  // namespace

std::string faults_as_json(const Report& report) { return dump({{"faults", report.faults}, {"notes", report.notes}}); }

std::string as_json(const Record& record) {
  const auto change = [&](const auto& entry) -> Json {
    const auto& [name, count] = entry;
    Json example;
    if (const ExampleRecorder::Example* found = record.examples.find(name))
      example = {{"before", to_text(*found->before)}, {"after", to_text(*found->after)}};
    return {{"name", name}, {"count", count}, {"stage", record.stage_of_change.at(name)}, {"example", example}};
  };
  return dump({{"command", record.command},
               {"status", static_cast<int>(record.status)},
               {"error", or_null(record.error)},
               {"before", overview(record.source)},
               {"after", overview(record.result)},
               {"changes", array_of(record.report.changes, change)},
               {"faults", record.report.faults},
               {"remaining", array_of(record.unlowered, leftover)},
               {"notes", record.report.notes},
               {"verification", verification(record.verification)},
               {"stages", record.times.entries}});
}

std::string as_json(const Difference& difference) {
  const auto change = [](const Difference::Change& each) -> Json {
    return {{"name", each.name},
            {"before", or_null(each.before)},
            {"after", or_null(each.after)},
            {"detail", or_null(each.detail)}};
  };
  return dump({{"same", difference.empty()},
               {"interface", array_of(difference.interface, change)},
               {"operators", difference.operators},
               {"regions", difference.regions},
               {"weights", array_of(difference.weights, change)},
               {"notes", difference.notes}});
}

}  // namespace suture
