#include "ir/graph.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <random>

#include "ir/clone.hpp"
#include "ir/dead_code.hpp"
#include "ir/placeholder.hpp"

using namespace suture;

namespace {

Value& unary(Graph& graph, std::string_view op, Value& x) { return graph.append(*onnx_signature(op), {&x}).output(); }

/// Gives `x` negated, plus a weight of its own, from inside `depth` nested branches.
Node& nested_branches(Graph& graph, Value& x, int depth) {
  Node& branch = graph.append(*onnx_signature("If"), {&x});
  Graph& inner = branch.add_subgraph("then_branch", std::make_unique<Graph>());
  Value& deeper = depth > 1 ? nested_branches(inner, x, depth - 1).output() : unary(inner, "Neg", x);
  Value& weight = inner.add_initializer("w", Tensor::from_ints(DType::int64, {}, {depth}));
  inner.add_output(inner.append(*onnx_signature("Add"), {&deeper, &weight}).output());
  return branch;
}

}  // namespace

TEST_CASE("outputs and captures are uses") {
  Graph graph;
  Value& x = graph.add_input("x", Type::tensor(DType::float32));
  Value& y = unary(graph, "Relu", x);
  Node& branch = graph.append(*onnx_signature("If"), {&x});
  Graph& inner = branch.add_subgraph("then_branch", std::make_unique<Graph>());
  inner.add_output(unary(inner, "Neg", y));
  graph.add_output(branch.output(), "out");

  CHECK(remove_dead_code(graph) == 0);
  CHECK(operands(branch) == std::vector<Value*>{&x, &y});
  y.replace_uses_with(x);
  CHECK(remove_dead_code(graph) == 1);
  CHECK((*inner.begin()).input(0) == &x);

  ValueMap map;
  const auto copy = clone(graph, nullptr, map);
  CHECK(copy->inputs()[0]->uses().size() == 2);
  CHECK(x.uses().size() == 2);
}

TEST_CASE("erasing a node in a walk drops what its subgraphs capture, and leaves them readable") {
  Graph graph;
  Value& x = graph.add_input("x", {});
  Node& branch = nested_branches(graph, x, 3);
  unary(graph, "Relu", x);
  const Node& nested = *branch.subgraph("then_branch")->begin();

  std::vector<std::string> visited;
  walk(graph, [&](Node& node) {
    visited.push_back(node.signature().name);
    if (&node == &branch) graph.erase(node);
  });
  CHECK(visited == std::vector<std::string>{"If", "Relu"});
  CHECK(nested.is_erased());
  CHECK(x.uses().size() == 1);
}

TEST_CASE("a branch that is spliced into its parent outlives its owner, and so does a copy") {
  auto graph = std::make_unique<Graph>();
  Node& branch = nested_branches(*graph, graph->add_input("x", {}), 2);
  graph->add_output(branch.output());
  Graph& inner = *branch.subgraph("then_branch");
  graph->splice_before(branch, inner);
  branch.output().replace_uses_with(*inner.outputs()[0]);
  graph->erase(branch);
  CHECK((*graph->begin()).subgraph("then_branch")->parent() == graph.get());

  ValueMap map;
  graph = clone(*graph, nullptr, map);
  const Node& sum = *graph->outputs()[0]->producer();
  CHECK(sum.input(1)->constant()->ints() == Ints{2});
  CHECK(operands(*sum.input(0)->producer()) == std::vector<Value*>(2, graph->inputs()[0]));
}

TEST_CASE("a graph that is never attached gives back what it captured") {
  Graph graph;
  Value& x = graph.add_input("x", {});
  {
    Graph attempt(&graph);
    nested_branches(attempt, x, 2);
    CHECK(x.uses().size() == 3);
  }
  CHECK(x.uses().empty());
}

TEST_CASE("a placeholder that writes in place is never dead") {
  Graph graph;
  Value& x = graph.add_input("x", {});
  PlaceholderWriter writer(graph.exit());
  writer.node("aten::relu_", "", {&x});
  writer.node("aten::add_", std::nullopt, {&x, &x});
  writer.node("aten::add", std::nullopt, {&x, &x});
  CHECK(remove_dead_code(graph) == 1);
}

TEST_CASE("order holds wherever nodes are inserted") {
  Graph graph;
  const Signature& signature = open_signature("test::Op");
  std::vector<Node*> nodes{&graph.append(signature, {})};
  std::mt19937 random(0);
  for (int step = 0; step < 20000; ++step) {
    Node* position = step % 3 == 0 ? nodes[random() % nodes.size()] : nodes.back();
    nodes.push_back(&graph.insert_before(*position, signature, {}));
  }
  CHECK(std::ranges::all_of(graph,
                            [](const Node& node) { return node.next() == nullptr || node.precedes(*node.next()); }));
}

TEST_CASE("PyTorch's schemas are parsed") {
  const Signature& pool = *torch_signature("aten::max_pool2d", "");
  CHECK(pool.inputs[1].length == 2);
  CHECK(std::get<Ints>(*pool.inputs[4].default_value) == Ints{1, 1});
  CHECK(torch_signature("aten::split", "Tensor")->outputs[0].alias == 'a');
  CHECK(torch_signature("aten::max", "dim")->outputs.size() == 2);
  for (const std::string& name : torch_operator_names()) REQUIRE_FALSE(torch_overloads(name).empty());
}
