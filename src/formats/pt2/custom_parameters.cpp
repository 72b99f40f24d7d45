#include "formats/pt2/custom_parameters.hpp"

#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "formats/containers/zip.hpp"
#include "support/fail.hpp"

namespace suture::pt2 {
namespace {

/// `{OPERATOR: {OVERLOAD: [{"name": ..., "kind": ..., "default": ...}]}}`, written by suture/_export/capture.py.
constexpr std::string_view saved_parameters = "extra/suture_parameters.json";
/// The `kind` of an argument that is passed by name.
constexpr int by_keyword = 2;

bool is_custom(const Node& node) {
  const Signature& signature = node.signature();
  return signature.family == Signature::Family::open && !is_torch_domain(signature.domain) &&
         torch_overloads(signature.name).empty();
}

void set_default(Parameter& parameter, const Union& saved) {
  parameter.has_default = true;
  if (saved.tag == "as_bool") parameter.kind = Parameter::Kind::boolean;
  if (saved.tag == "as_bool" || saved.tag == "as_int") {
    parameter.default_value = integer(saved.value);
  } else if (saved.tag == "as_float") {
    parameter.default_value = real(saved.value);
  } else if (saved.tag == "as_string") {
    parameter.default_value = text(saved.value);
  } else if (saved.tag == "as_ints") {
    parameter.default_value = saved.value.get<Ints>();
  } else if (saved.tag == "as_floats") {
    Reals items;
    for (const Json& item : saved.value) items.push_back(real(item));
    parameter.default_value = std::move(items);
  }
}

/// The signature stays open, since nothing is known of what the operator computes or writes to.
const Signature& with_parameters(const Signature& open, const Json& parameters) {
  Signature made = open;
  made.inputs.clear();
  for (const Json& each : parameters) {
    Parameter& parameter = made.inputs.emplace_back();
    parameter.name = text(each.at("name"));
    parameter.keyword_only = each.at("kind") == by_keyword;
    if (each.contains("default")) set_default(parameter, Union(each.at("default")));
  }
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, Signature> interned;
  const std::scoped_lock lock(mutex);
  return interned.try_emplace({open.full_name(), parameters.dump()}, std::move(made)).first->second;
}

/// Leaves the node as it is if its arguments do not fit, as when it was saved for another version of the operator.
void rearrange(Node& node, const Signature& declared) {
  std::vector<Value*> inputs;
  for (std::size_t given = 0; given < node.inputs().size(); ++given) {
    const Parameter* named = node.signature().input_at(given);
    const std::size_t index = named != nullptr ? declared.input_index(named->name).value_or(SIZE_MAX) : given;
    if (index >= declared.inputs.size()) return;
    inputs.resize(std::max(inputs.size(), index + 1));
    inputs[index] = node.input(given);
  }
  node.set_inputs(std::move(inputs));
  node.set_signature(declared);
}

void add_parameters(Node& node, const Json& overloads) {
  const Signature& open = node.signature();
  // A `.pt` file names neither the arguments nor the overload.
  const auto found = open.inputs.empty() && overloads.size() == 1 ? overloads.begin()
                     : open.inputs.empty()                        ? overloads.end()
                                                                  : overloads.find(open.overload);
  if (found != overloads.end()) rearrange(node, with_parameters(open, *found));
}

}  // namespace

void name_custom_arguments(Node& node, const Json& arguments) {
  if (!is_custom(node)) return;
  Json parameters = Json::array();
  for (const Json& each : arguments) parameters.push_back({{"name", each.at("name")}, {"kind", each.value("kind", 0)}});
  node.set_signature(with_parameters(node.signature(), parameters));
}

void add_saved_parameters(Model& model, const std::string& path) {
  if (!any_node(*model.graph, is_custom)) return;
  const auto file = File::open(path);
  if (!Zip::begins(*file)) return;
  const Zip zip(file);
  if (!zip.contains(saved_parameters)) return;
  try {
    const Json operators = parse_json(zip.read(saved_parameters));
    walk(*model.graph, [&](Node& node) {
      const auto found = operators.find(node.signature().name);
      if (found != operators.end() && is_custom(node)) add_parameters(node, *found);
    });
  } catch (const Json::exception& error) {
    fail(Status::file, "{} has a damaged {}: {}", path, saved_parameters, error.what());
  } catch (const Malformed& error) {
    fail(Status::file, "{} has a damaged {}: {}", path, saved_parameters, error.what());
  }
}

}  // namespace suture::pt2
