#include "passes/precision/exceptions.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "ir/bodies.hpp"
#include "passes/edit/lookup.hpp"

namespace suture::editing {
namespace {

/// `*` in the pattern stands for any text.
bool matches(std::string_view pattern, std::string_view text) {
  const std::size_t first = pattern.find('*');
  if (first == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, first))) return false;
  text.remove_prefix(first);
  pattern.remove_prefix(first + 1);
  for (std::size_t star = 0; (star = pattern.find('*')) != std::string_view::npos; pattern.remove_prefix(star + 1)) {
    const std::size_t found = text.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + star);
  }
  return text.ends_with(pattern);
}

std::vector<std::string> labels_of(const Node& node) {
  std::vector<std::string> labels{node.signature().name, node.name};
  std::ranges::transform(node.outputs(), std::back_inserter(labels), &Value::name);
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() != nullptr) labels.push_back(input->name);
  }
  std::erase(labels, "");
  return labels;
}

}  // namespace

bool is_excepted(const Node& node, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return std::ranges::any_of(labels_of(node), [&](const std::string& label) { return matches(pattern, label); });
  });
}

bool is_excepted(const Value& weight, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches(pattern, weight.name); });
}

void require_matches(const Model& model, const std::vector<std::string>& patterns) {
  std::vector<std::string> labels;
  for (const Graph* body : bodies_of(model))
    walk(*body, [&](const Node& node) { std::ranges::move(labels_of(node), std::back_inserter(labels)); });
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(labels, [&](const std::string& label) { return matches(pattern, label); }))
      reject_unknown("operator or node", pattern, labels);
  }
}

std::string label_of(const Node& node) {
  return node.name.empty() && !node.outputs().empty() ? node.output().name : node.name;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t shown = 5;
  const std::string first = fmt::format("{}", fmt::join(names | std::views::take(shown), ", "));
  return names.size() > shown ? fmt::format("{} and {} more", first, names.size() - shown) : first;
}

}  // namespace suture::editing
