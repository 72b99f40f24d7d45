// Chooses what to draw.

#include "suture/draw.hpp"

#include <algorithm>
#include <filesystem>
#include <range/v3/range/conversion.hpp>
#include <unordered_set>

#include "inspect/draw/dot.hpp"
#include "inspect/draw/graphviz.hpp"
#include "ir/bodies.hpp"
#include "ir/excerpt.hpp"
#include "ir/search.hpp"
#include "pipeline/files.hpp"
#include "pipeline/stage.hpp"
#include "support/fail.hpp"
#include "support/pending_file.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

/// Beyond this, Graphviz takes minutes, and nobody can read the result.
constexpr std::ptrdiff_t most_boxes_and_edges = 1500;

/// The node of that name; or else the one that gives the value, or the first that reads it.
Node& find_node(const Model& model, const std::string& name) {
  Node* named = nullptr;
  Node* producer = nullptr;
  Node* reader = nullptr;
  std::vector<std::string> known;
  const auto consider = [&](const std::string& candidate, Node* node, Node*& best) {
    if (candidate == name && best == nullptr) best = node;
    if (!candidate.empty()) known.push_back(candidate);
  };
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](Node& node) {
      if (is_literal(node)) return;
      consider(node.name, &node, named);
      for (const Value* output : node.outputs()) consider(output->name, &node, producer);
      for (const Value* input : node.inputs()) {
        if (input != nullptr && input->name == name) consider(input->name, &node, reader);
      }
    });
  }
  const Graph& graph = *model.graph;
  for (std::size_t index = 0; index < graph.outputs().size(); ++index)
    consider(graph.output_slot(index).name, graph.outputs()[index]->producer(), producer);
  for (Node* found : {named, producer, reader}) {
    if (found != nullptr) return *found;
  }
  fail(Status::usage, "--around: no node or value is called {}{}\n`suture show --graph` lists the values.", name,
       suggestion(name, known));
}

std::string draw_around(const Model& model, Node& centre, int depth) {
  const auto nodes = neighbourhood(centre, depth) | ranges::to<std::unordered_set<const Node*>>();
  const Graph& graph = centre.graph();
  const auto is_outside = [&](const Use& use) {
    return !use.user->is_exit() && !nodes.contains(ancestor_in(graph, *use.user));
  };
  std::vector<Value*> read_outside;
  for (const Node& node : graph) {
    if (!nodes.contains(&node) || is_literal(node)) continue;
    std::ranges::copy_if(node.outputs(), std::back_inserter(read_outside),
                         [&](const Value* output) { return std::ranges::any_of(output->uses(), is_outside); });
  }
  const Excerpt piece = excerpt({nodes.begin(), nodes.end()}, read_outside);
  for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
    if (!nodes.contains(graph.outputs()[index]->producer())) continue;
    piece.graph->add_output(*piece.copies.at(graph.outputs()[index]), graph.output_slot(index).name);
  }

  DotStyle style{.model = &model};
  if (!centre.outputs().empty()) style.highlighted = piece.copies.at(&centre.output())->producer();
  for (std::size_t index = 0; index < read_outside.size(); ++index) style.cuts.insert(&piece.graph->output_slot(index));
  for (const auto& [value, copy] : piece.copies) {
    if (!value->is_graph_input()) style.cuts.insert(copy);
  }
  return to_dot(*piece.graph, style);
}

}  // namespace

std::string draw_dot(const std::string& source, const DrawOptions& options) {
  if (options.depth < 0) fail(Status::usage, "--depth {}: it takes a number of at least 0", options.depth);
  const Model model = read_typed(source);
  const Stage stage("draw");
  if (options.around.empty()) return to_dot(*model.graph, {.model = &model});
  return draw_around(model, find_node(model, options.around), options.depth);
}

std::string draw_svg(const std::string& source, const DrawOptions& options) {
  const std::string dot = draw_dot(source, options);
  if (const std::ptrdiff_t lines = std::ranges::count(dot, '\n'); lines > most_boxes_and_edges) {
    fail(Status::usage, "about {} boxes and edges are too many for one picture; the limit is {}. {}", lines,
         most_boxes_and_edges,
         options.around.empty() ? "Draw a part with --around NAME, or open the file in Netron." : "Lower --depth.");
  }
  const Stage stage("lay out");
  return lay_out({dot}).front() + "\n";
}

void draw(const std::string& source, const std::string& destination, const DrawOptions& options) {
  const bool is_svg = destination.ends_with(".svg");
  if (!is_svg && !destination.ends_with(".dot") && !destination.ends_with(".gv"))
    fail(Status::usage, "-o {}: the name must end in .svg or .dot", destination);
  if (std::error_code absent; std::filesystem::equivalent(source, destination, absent))
    fail(Status::usage, "-o {}: that is the model itself", destination);
  PendingFile file(destination);
  file.append(is_svg ? draw_svg(source, options) : draw_dot(source, options));
  file.commit();
}

}  // namespace suture
