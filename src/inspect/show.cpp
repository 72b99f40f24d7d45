#include "suture/show.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/placeholder.hpp"
#include "ir/text.hpp"
#include "pipeline/files.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

std::string section(std::string_view title, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += fmt::format("  {}\n", on_one_line(line));
  return text.empty() ? "" : fmt::format("{}\n{}", title, text);
}

/// The most frequent first.
std::vector<std::string> count_lines(const std::map<std::string, std::size_t>& counts) {
  std::vector<std::pair<std::string, std::size_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater{}, &std::pair<std::string, std::size_t>::second);
  std::vector<std::string> lines;
  lines.reserve(sorted.size());
  for (const auto& [name, count] : sorted) lines.push_back(fmt::format("{:>6}  {}", count, name));
  return lines;
}

}  // namespace

std::string summary_of(const std::string& path) {
  const Model model = read_typed(path);
  Report interface;
  describe_interface(model, interface);
  std::map<std::string, std::size_t> operators;
  std::map<std::string, std::size_t> placeholders;
  walk(*model.graph,
       [&](const Node& node) { ++(is_placeholder(model, node) ? placeholders : operators)[node.signature().name]; });
  std::uint64_t bytes = 0;
  std::size_t weights = 0;
  walk_graphs(*model.graph, [&](const Graph& graph) {
    weights += graph.initializers().size();
    for (const Value* weight : graph.initializers()) bytes += weight->initializer()->byte_count();
  });

  const std::string opset = model.opsets.contains("") ? fmt::format("opset {}, ", model.opsets.at("")) : "";
  return fmt::format("{}{} nodes, {} weights of {:.1f} MB\n", opset, model.graph->node_count(), weights,
                     static_cast<double>(bytes) / 1e6) +
         section("inputs", interface.inputs) + section("outputs", interface.outputs) +
         section("operators", count_lines(operators)) + section("placeholders", count_lines(placeholders));
}

std::string graph_text_of(const std::string& path) { return to_text(read_typed(path)); }

}  // namespace suture
