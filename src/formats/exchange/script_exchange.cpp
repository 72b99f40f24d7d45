// The files hold CBOR, which unlike JSON has infinities, and strings that are not UTF-8.

#include "formats/exchange/script_exchange.hpp"

#include <nlohmann/json.hpp>

#include "support/pending_file.hpp"

namespace suture::exchange {
namespace {

using Json = nlohmann::json;

Json encoded(const Listing& block) {
  Json nodes = Json::array();
  for (const ListedNode& node : block.nodes) {
    Json blocks = Json::array();
    for (const Listing& inner : node.blocks) blocks.push_back(encoded(inner));
    const Literal& literal = node.literal;
    nodes.push_back(Json::array({node.op, node.has_schema, node.overload, node.inputs, node.outputs, std::move(blocks),
                                 node.source, literal.kind, literal.integer, literal.real, literal.text}));
  }
  return Json::array({block.inputs, std::move(nodes), block.outputs});
}

Listing listing_from(const Json& json) {
  Listing block{.inputs = json.at(0), .outputs = json.at(2)};
  for (const Json& node : json.at(1)) {
    std::vector<Listing> blocks;
    for (const Json& inner : node.at(5)) blocks.push_back(listing_from(inner));
    block.nodes.push_back({node.at(0), node.at(1), node.at(2), node.at(3), node.at(4), std::move(blocks), node.at(6),
                           Literal{node.at(7), node.at(8), node.at(9), node.at(10)}});
  }
  return block;
}

Json encoded(const Plan& plan) {
  Json steps = Json::array();
  for (const Step& step : plan.steps) {
    Json blocks = Json::array();
    for (const Plan& inner : step.blocks) blocks.push_back(encoded(inner));
    steps.push_back(Json::array({step.position, step.code, step.rule, step.inputs, step.outputs, std::move(blocks)}));
  }
  return Json::array({std::move(steps), plan.outputs});
}

Plan plan_from(const Json& json) {
  Plan plan{.outputs = json.at(1)};
  for (const Json& step : json.at(0)) {
    Step& added = plan.steps.emplace_back(Step{step.at(0), step.at(1), step.at(2), step.at(3), step.at(4)});
    for (const Json& inner : step.at(5)) added.blocks.push_back(plan_from(inner));
  }
  return plan;
}

void write(const Json& json, const std::string& path) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  PendingFile file(path);
  file.append(bytes);
  file.commit();
}

Json read(const std::string& path) {
  const std::shared_ptr<const File> file = File::open(path);
  return Json::from_cbor(file->read(0, file->size()));
}

}  // namespace

void write_methods(const std::vector<Method>& methods, const std::string& path) {
  Json all = Json::array();
  for (const Method& method : methods)
    all.push_back(Json::array({method.path, method.function, method.parameters, encoded(method.body), method.types}));
  write(all, path);
}

std::vector<Method> read_methods(const std::string& path) {
  std::vector<Method> methods;
  for (const Json& method : read(path))
    methods.push_back({method.at(0), method.at(1), method.at(2), listing_from(method.at(3)), method.at(4)});
  return methods;
}

void write_plans(const Plans& plans, const std::string& path) {
  Json all = Json::array();
  for (const auto& [function, plan] : plans) all.push_back(Json::array({function, encoded(plan)}));
  write(all, path);
}

Plans read_plans(const std::string& path) {
  Plans plans;
  for (const Json& each : read(path)) plans[each.at(0)] = plan_from(each.at(1));
  return plans;
}

}  // namespace suture::exchange
