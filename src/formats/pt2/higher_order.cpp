// PyTorch's operators that take graphs: control flow becomes If and Loop, and mere wrappers are inlined.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "formats/pt2/scope.hpp"

namespace suture::pt2 {
namespace {

const Json& argument(const Json& node, std::size_t index) { return node.at("inputs").at(index).at("arg"); }

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values outputs_of(const Node& node) { return {node.outputs().begin(), node.outputs().end()}; }

/// The positional arguments from `first` on, with lists flattened.
Values operands_from(Scope& scope, const Json& node, std::size_t first) {
  Values operands;
  for (std::size_t index = first; index < node.at("inputs").size(); ++index) {
    if (!text(node.at("inputs").at(index).at("name")).empty()) break;
    operands = joined(std::move(operands), scope.items(argument(node, index)));
  }
  return operands;
}

Value& truth(Graph& graph, Value& predicate, const Json& declared) {
  if (!declared.contains("as_tensor")) return predicate;
  return PlaceholderWriter(graph.exit()).node("aten::Bool", "Tensor", {&predicate}).output();
}

void add_outputs(Graph& graph, const Values& values) {
  for (Value* value : values) graph.add_output(*value);
}

/// `fill(branch, is_then)` builds a branch and gives its results.
Values add_if(Graph& graph, Value& condition, const std::function<Values(Graph&, bool)>& fill) {
  Node& node = graph.append(*onnx_signature("If"), {&condition}, 0);
  for (const bool is_then : {true, false}) {
    Graph& branch = node.add_subgraph(is_then ? "then_branch" : "else_branch", std::make_unique<Graph>(&graph));
    add_outputs(branch, fill(branch, is_then));
    while (is_then && node.outputs().size() < branch.outputs().size()) node.add_output();
    if (node.outputs().size() != branch.outputs().size())
      throw Malformed("two branches differ in their number of results");
  }
  return outputs_of(node);
}

/// `fill(body, iteration, carried)` builds the body, and returns the condition, the carried values and what is stacked.
Values add_loop(Graph& graph, Value* count, Value& condition, const Values& initial,
                const std::function<Values(Graph&, Value&, const Values&)>& fill) {
  Node& node = graph.append(*onnx_signature("Loop"), joined({count, &condition}, initial), 0);
  Graph& body = node.add_subgraph("body", std::make_unique<Graph>(&graph));
  Value& iteration = body.add_input("iteration", Type::tensor(DType::int64, Shape{}));
  body.add_input("condition", Type::tensor(DType::boolean, Shape{}));
  Values carried(initial.size());
  std::ranges::generate(carried, [&] { return &body.add_input("carried", {}); });
  add_outputs(body, fill(body, iteration, carried));
  if (body.outputs().size() <= initial.size()) throw Malformed("a loop's body gives fewer values than it carries");
  while (node.outputs().size() + 1 < body.outputs().size()) node.add_output();
  return outputs_of(node);
}

bool holds_while_loop(const Json& graph) {
  return std::ranges::any_of(graph.at("nodes"), [](const Json& node) {
    return text(node.at("target")).find("while_loop") != std::string::npos ||
           std::ranges::any_of(node.at("inputs"), [](const Json& input) {
             const Json& given = input.at("arg");
             return given.contains("as_graph") && holds_while_loop(given.at("as_graph").at("graph"));
           });
  });
}

// Each of these returns false if the node has a form that it does not support.

bool cond(Scope& scope, const Json& node) {
  Value& condition = truth(scope.target(), scope.value(argument(node, 0)), argument(node, 0));
  const Values operands = operands_from(scope, node, 3);
  const Values results = add_if(scope.target(), condition, [&](Graph& branch, bool is_then) {
    return scope.call(argument(node, is_then ? 1 : 2), operands, branch);
  });
  scope.bind_flat_results(node, results);
  return true;
}

bool while_loop(Scope& scope, const Json& node) {
  const Json& test = argument(node, 0);
  const Json& test_graph = test.at("as_graph").at("graph");
  const Values initial = scope.items(argument(node, 2));
  const Values extra = scope.items(argument(node, 3));
  // The test is written twice, so loops nested in tests would grow exponentially.
  if (holds_while_loop(test_graph)) return false;
  const auto goes_on = [&](Graph& graph, const Values& carried) {
    const Values answer = scope.call(test, joined(carried, extra), graph);
    if (answer.size() != 1) throw Malformed("a loop's test does not give one value");
    return &truth(graph, *answer.front(), test_graph.at("outputs").front());
  };
  const Values results = add_loop(scope.target(), nullptr, *goes_on(scope.target(), initial), initial,
                                  [&](Graph& body, Value&, const Values& carried) {
                                    const Values next = scope.call(argument(node, 1), joined(carried, extra), body);
                                    return joined({goes_on(body, next)}, next);
                                  });
  scope.bind_flat_results(node, results);
  return true;
}

/// Calls the node's graph on `carried..., rows..., extra...` for each row of `tensors`.
bool loop_over_rows(Scope& scope, const Json& node, const Values& initial, const Values& tensors, const Values& extra) {
  if (tensors.empty()) return false;
  PlaceholderWriter outer = scope.writer();
  Value& axis = outer.integer(0);
  Value& count = outer.node("aten::size", "int", {tensors.front(), &axis}).output();
  Value& always = outer.boolean(true);
  const Values results = add_loop(scope.target(), &count, always, initial, [&](Graph& body, Value& row, Values inputs) {
    PlaceholderWriter inner(body.exit());
    for (Value* tensor : tensors) inputs.push_back(&inner.node("aten::select", "int", {tensor, &axis, &row}).output());
    return joined({&always}, scope.call(argument(node, 0), joined(std::move(inputs), extra), body));
  });
  scope.bind_flat_results(node, results);
  return true;
}

bool map(Scope& scope, const Json& node) {
  const Values tensors = scope.items(argument(node, 1));
  return loop_over_rows(scope, node, {}, tensors, operands_from(scope, node, 2));
}

bool scan(Scope& scope, const Json& node) {
  // Early versions take an axis and a direction too.
  if (node.at("inputs").size() != 4) return false;
  const Values initial = scope.items(argument(node, 1));
  const Values tensors = scope.items(argument(node, 2));
  return loop_over_rows(scope, node, initial, tensors, operands_from(scope, node, 3));
}

template <std::size_t graph, std::size_t first_operand>
bool inline_graph(Scope& scope, const Json& node) {
  scope.bind_flat_results(node,
                          scope.call(argument(node, graph), operands_from(scope, node, first_operand), scope.target()));
  return true;
}

/// (device, dtype, enabled, cache, graph, operands...)
bool autocast(Scope& scope, const Json& node) {
  const bool was_autocast =
      std::exchange(scope.is_autocast, scope.is_autocast || argument(node, 2).at("as_bool").get<bool>());
  inline_graph<4, 5>(scope, node);
  scope.is_autocast = was_autocast;
  return true;
}

/// A custom operator that writes, made to give the new values of what it wrote after its own results.
bool functionalized(Scope& scope, const Json& node) {
  const auto [name, overload] = operator_named(text(argument(node, 0).at("as_operator")));
  Values inputs;
  for (std::size_t index = 1; index < node.at("inputs").size(); ++index) {
    const std::string& parameter = text(node.at("inputs").at(index).at("name"));
    if (parameter == "_all_bases") {
      inputs = joined(std::move(inputs), scope.items(argument(node, index)));
    } else if (!parameter.starts_with('_')) {
      inputs.push_back(&scope.value(argument(node, index)));
    } else if (!parameter.ends_with("_base_index") && !parameter.ends_with("_alias")) {
      return false;  // It writes through a view.
    }
  }
  Node& added = scope.add_operator(node, name + "_functional", overload, std::move(inputs));
  if (added.outputs().size() > 1 && node.at("outputs").at(0).contains("as_none")) added.remove_output(0);
  return true;
}

/// Keeps the graphs, as the attributes `graph_0`, `graph_1` and so on.
void add_placeholder(Scope& scope, const Json& node, std::string_view name) {
  Values inputs;
  std::vector<std::unique_ptr<Graph>> graphs;
  for (const Json& input : node.at("inputs")) {
    const Json& given = input.at("arg");
    if (!given.contains("as_graph")) {
      inputs.push_back(&scope.value(given));
      continue;
    }
    Graph& graph = *graphs.emplace_back(std::make_unique<Graph>(&scope.target()));
    Values parameters(given.at("as_graph").at("graph").at("inputs").size());
    std::ranges::generate(parameters, [&] { return &graph.add_input("operand", {}); });
    add_outputs(graph, scope.call(given, parameters, graph));
  }
  Node& added = scope.add_operator(node, name, "", std::move(inputs));
  for (auto& graph : graphs) added.add_subgraph(fmt::format("graph_{}", added.subgraphs().size()), std::move(graph));
}

}  // namespace

Value& add_choice(Graph& graph, Value& condition, Value& if_true, Value& if_false) {
  return *add_if(graph, condition, [&](Graph&, bool is_then) {
            return Values{is_then ? &if_true : &if_false};
          }).front();
}

void add_higher_order(Scope& scope, const Json& node, std::string_view name) {
  static const std::map<std::string_view, bool (*)(Scope&, const Json&)> known{
      {"cond", cond},
      {"while_loop", while_loop},
      {"map_impl", map},
      {"scan", scan},
      {"wrap_with_autocast", autocast},
      {"wrap_with_set_grad_enabled", inline_graph<1, 2>},
      {"wrap", inline_graph<0, 1>},
      {"strict_mode", inline_graph<0, 1>},
      {"tag_activation_checkpoint", inline_graph<0, 1>},
      {"invoke_subgraph", inline_graph<0, 2>},
      {"auto_functionalized", functionalized},
      {"auto_functionalized_v2", functionalized},
  };
  const auto found = known.find(name.substr(name.rfind(':') + 1));
  if (found == known.end() || !found->second(scope, node)) add_placeholder(scope, node, name);
}

}  // namespace suture::pt2
