// Inference of one standard node: finding its handler, and saying what is wrong if it fails.
#include <algorithm>
#include <ranges>

#include "analysis/shapes/handlers.hpp"
#include "analysis/shapes/walker.hpp"

namespace suture::inference {
namespace {

const Handler* handler_for(const Node& node) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Handler> handlers;
    for (const auto family : {creation_handlers, elementwise_handlers, indexing_handlers, layer_handlers,
                              layout_handlers, reduction_handlers, sequence_handlers, window_handlers}) {
      for (const Handler& handler : family()) {
        if (const auto* traits = std::get_if<Traits>(&handler.operators)) {
          for (const std::string_view name : operators_with(*traits)) handlers.emplace(name, handler);
          continue;
        }
        for (const auto name : std::views::split(std::get<std::string_view>(handler.operators), ' '))
          handlers.insert_or_assign(std::string_view(name.begin(), name.end()), handler);
      }
    }
    return handlers;
  }();
  const auto found = table.find(node.signature().name);
  return found == table.end() ? nullptr : &found->second;
}

void check_arguments(const Node& node) {
  const Signature& signature = node.signature();
  const bool is_loop = node.is("Loop");
  for (std::size_t index = 0; index < std::max(signature.inputs.size(), node.inputs().size()); ++index) {
    const Parameter* parameter = signature.input_at(index);
    const bool is_empty_tail = parameter && parameter->variadic && index > 0 && index >= node.inputs().size();
    // Resize and Loop are run without some inputs that their schemas ask for.
    if (node.input(index) || !parameter || parameter->optional || is_empty_tail || is_loop ||
        (index == 1 && node.is("Resize")))
      continue;
    reject("its input {} is missing", parameter->name);
  }
  for (const Parameter& attribute : signature.attributes) {
    if (attribute.optional || attribute.kind == Parameter::Kind::graph || node.attribute(attribute.name)) continue;
    // A sparse constant, or one of the other forms of value, is no fault.
    if (!node.is("Constant")) reject("its attribute {} is missing", attribute.name);
  }
}

void check_dtypes(const Site& site) {
  const Signature& signature = site.node.signature();
  for (std::size_t index = 1; index < site.input_count(); ++index) {
    const Parameter* parameter = signature.input_at(index);
    const DType dtype = site.type(index).dtype;
    if (!parameter || parameter->type_variable.empty() || dtype == DType::undefined) continue;
    for (std::size_t earlier = 0; earlier < std::min(index, signature.inputs.size()); ++earlier) {
      const DType other = site.type(earlier).dtype;
      if (other != dtype && other != DType::undefined &&
          signature.inputs[earlier].type_variable == parameter->type_variable) {
        reject("{} meets {}", other, dtype);
      }
    }
  }
}

std::string provenance(const Value& value) {
  const Node* producer = value.producer();
  if (!producer) return value.is_graph_input() ? "an input" : value.initializer() ? "a weight" : "undefined";
  std::string text = "from " + producer->signature().name;
  if (!producer->name.empty()) text += fmt::format(" '{}'", producer->name);
  if (producer->origin && !producer->origin->source.empty()) text += " at " + producer->origin->source;
  return text;
}

/// `reason`, and what each input is and where it came from.
std::string explained(const Node& node, std::string reason) {
  constexpr std::size_t max_shown = 8;
  for (const Value* input : node.inputs() | std::views::take(max_shown)) {
    if (!input) continue;
    reason += fmt::format("; {} is {}, {}", input->name.empty() ? "one" : "'" + input->name + "'", input->type,
                          provenance(*input));
  }
  return reason;
}

void run_handler(Site& site, const Handler& handler) {
  for (std::size_t input = 0; input < handler.ranked_inputs; ++input) {
    if (!site.has_shape(input)) return;
  }
  handler.infer(site);
  // A number that comes from data gets an identity, so that the sizes made from it are seen to be alike.
  const Type& result = site.results.front();
  if (!result.contents && result.dtype == DType::int64 && result.shape && result.shape->empty()) {
    site.set_contents({Dim::unknown()});
  }
}

}  // namespace

std::vector<Type> Walker::results_of(Node& node) {
  Site site(node, facts_);
  try {
    check_arguments(node);
    const Handler* handler = handler_for(node);
    if (handler && !site.results.empty()) {
      run_handler(site, *handler);
    } else if (!infer_control_flow(site, *this) && !site.results.empty()) {
      infer_by_schema(site);
    }
    check_dtypes(site);
  } catch (const InvalidInputs& error) {
    contradictions.push_back({&node, explained(node, error.what())});
  } catch (const std::out_of_range&) {
    contradictions.push_back({&node, explained(node, "an input or attribute has too few axes or elements")});
  } catch (const std::bad_optional_access&) {
    contradictions.push_back({&node, explained(node, "an input or attribute is of the wrong kind")});
  }
  return std::move(site.results);
}

}  // namespace suture::inference
