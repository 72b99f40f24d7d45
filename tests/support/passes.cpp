#include "tests/support/passes.hpp"

#include <fmt/ranges.h>
#include <onnx/checker.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <range/v3/view/zip.hpp>
#include <sstream>

#include "analysis/shapes/infer.hpp"
#include "formats/onnx/write.hpp"
#include "ir/bodies.hpp"
#include "ir/clone.hpp"
#include "ir/text.hpp"
#include "ir/text_reader.hpp"
#include "passes/targets/catalog.hpp"
#include "run/session.hpp"

namespace suture::test {
namespace {

std::string whole_text(std::string_view text, const Setup& setup) {
  if (text.find("graph(") != std::string_view::npos) return std::string(text);
  const bool returns = text.substr(text.find_last_of('}') + 1).find("return") != std::string_view::npos;
  return fmt::format("graph({}) {{ {} weight _: float32[9] {} {} }}", setup.inputs, setup.weights, text,
                     returns ? "" : "return y");
}

/// Those that have a line in the text.
std::vector<Node*> nodes_of(const Model& model) {
  std::vector<Node*> nodes;
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](Node& node) {
      if (!node.is("Constant") || !is_shown_in_place(node.output())) nodes.push_back(&node);
    });
  }
  return nodes;
}

/// The text without what comparisons ignore.
std::string comparable_text(const Model& model) {
  for (Graph* body : bodies_of(model)) {
    walk_graphs(*body, [](const Graph& graph) {
      for (Value* weight : graph.initializers()) weight->type = {};
      for (Value* input : graph.inputs()) {
        input->type = {};
        if (graph.owner() != nullptr) input->name.clear();
      }
    });
  }
  for (Node* node : nodes_of(model)) {
    for (Value* output : node->outputs()) {
      output->name.clear();
      output->type = {};
    }
    node->origin.reset();
    std::ranges::sort(node->attributes, {}, &Attribute::name);
    std::erase_if(node->attributes, [&](const Attribute& attribute) {
      const Parameter* declared = node->signature().attribute(attribute.name);
      return declared != nullptr && declared->default_value == attribute.value;
    });
  }
  std::string text;
  std::istringstream lines(to_text(model));
  for (std::string line; std::getline(lines, line);) {
    if (line.find("  weight ") == std::string::npos) text += line + "\n";
  }
  return text;
}

exchange::Tensors random_inputs(const Graph& graph, std::int64_t first_size) {
  std::mt19937 random(first_size);
  std::map<std::string, std::int64_t> sizes;
  exchange::Tensors inputs;
  for (const Value* input : graph.inputs()) {
    const DType dtype = input->type.dtype;
    Ints shape;
    for (const Dim size : *input->type.shape)
      shape.push_back(size.is_constant() ? *size.constant()
                                         : sizes.emplace(format_as(size), first_size + sizes.size()).first->second);
    Reals elements(*element_count({shape.begin(), shape.end()}).constant(), static_cast<double>(first_size % 2));
    std::uniform_real_distribution<> draw(is_floating(dtype) ? -4 : 2, 4);
    if (dtype != DType::boolean) std::ranges::generate(elements, [&] { return draw(random); });
    inputs.push_back({input->name, Tensor::from_reals(dtype, shape, elements)});
  }
  return inputs;
}

bool is_close(double got, double expected) {
  return got == expected || (std::isnan(got) && std::isnan(expected)) ||
         (std::isfinite(expected) && std::abs(got - expected) <= 1e-5 + (1e-4 * std::abs(expected)));
}

}  // namespace

bool Outcome::operator==(std::string_view expected) const {
  const Model wanted = read_text(whole_text(expected, setup), model.opset());
  const Model found = clone(model);
  Value& any = found.graph->add_undefined("_");
  const std::vector<Node*> found_nodes = nodes_of(found);
  const std::vector<Node*> wanted_nodes = nodes_of(wanted);
  for (const auto [node, pattern] : ranges::views::zip(found_nodes, wanted_nodes)) {
    for (std::size_t index = 0; index < node->inputs().size(); ++index) {
      const bool is_constant = node->input(index) != nullptr && node->input(index)->constant() != nullptr;
      if (is_constant && pattern->input(index) != nullptr && pattern->input(index)->name == "_")
        node->set_input(index, &any);
    }
  }
  walk_graphs(*found.graph, &Graph::remove_unused_initializers);
  wanted.graph->remove_unused_initializers();
  return comparable_text(found) == comparable_text(wanted);
}

std::string Outcome::operators() const {
  std::vector<std::string> names;
  for (const Node* node : nodes_of(model)) names.push_back(node->signature().name);
  return fmt::to_string(fmt::join(names, " "));
}

void Outcome::check_same_results(const Ints& sizes) const {
  const Session original(before, Session::Optimize::not_at_all);
  const Session changed(model, Session::Optimize::not_at_all);
  for (const std::int64_t size : sizes) {
    const exchange::Tensors inputs = random_inputs(*before.graph, size);
    const exchange::Tensors expected = original.run(inputs);
    const exchange::Tensors got = changed.run(inputs);
    CAPTURE(*this, size);
    REQUIRE(got.size() == expected.size());
    for (const auto& [a, b] : ranges::views::zip(got, expected)) {
      CHECK(a.tensor.dtype() == b.tensor.dtype());
      CHECK(a.tensor.shape() == b.tensor.shape());
      CHECK(std::ranges::equal(a.tensor.reals(), b.tensor.reals(), is_close));
    }
  }
}

std::ostream& operator<<(std::ostream& out, const Outcome& outcome) { return out << to_text(outcome.model); }

Model model_of(std::string_view text, const Setup& setup) {
  Model model = read_text(whole_text(text, setup), setup.opset);
  Graph& graph = *model.graph;
  graph.remove_unused_initializers();
  walk_graphs(graph, [](Graph& each) { each.name = "test"; });
  infer_model(model);
  for (std::size_t index = 0; index < graph.outputs().size(); ++index)
    graph.output_slot(index).declared = graph.outputs()[index]->type;
  return model;
}

Outcome after(const Pipeline& passes, std::string_view text, const Setup& setup) {
  Outcome outcome{.setup = setup, .before = model_of(text, setup)};
  outcome.model = clone(outcome.before);
  RuleSet rules;
  rules.add_text(setup.rules, "my.rules");
  Settings settings({.skip = setup.skip}, onnxruntime_target(), setup.goal, rules);
  settings.original = &outcome.before;
  settings.opset = setup.to_opset;
  settings.edits = setup.edits;
  Context context(settings, outcome.report);
  Pipeline validated = passes;
  validated.emplace_back("validate");
  run_passes(validated, outcome.model, context);

  onnx::ModelProto written;
  REQUIRE(written.ParseFromString(serialize_onnx(outcome.model)));
  CAPTURE(outcome);
  CHECK_NOTHROW(onnx::checker::check_model(written, true));
  return outcome;
}

std::string refusal(Status status, const Pipeline& passes, std::string_view text, const Setup& setup) {
  try {
    const Outcome outcome = after(passes, text, setup);
    FAIL("there is no error, and the result is\n" << outcome);
  } catch (const Error& error) {
    CAPTURE(error.what());
    CHECK(error.status() == status);
    return error.what();
  }
  return "";
}

}  // namespace suture::test
