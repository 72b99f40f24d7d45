#include "torchscript/rewriting/write_guard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ir/placeholder.hpp"
#include "rewrite/builder/builder.hpp"

namespace suture::script {
namespace {

template <class Range, class Item>
bool holds(const Range& range, const Item& item) {
  return std::ranges::find(range, item) != std::ranges::end(range);
}

/// It gives its argument itself, but stands where eager PyTorch made a new tensor on each call.
bool is_lift(const Node& node) { return node.is("aten::lift_fresh"); }

/// Whether all that it does is to set the elements of its first input, as `relu_` does and `squeeze_` does not.
bool only_sets_elements(const Node& node) {
  const std::string& name = node.signature().name;
  if (!name.ends_with('_') || written_inputs(node) != std::vector{node.input(0)}) return false;
  const auto pure = torch_overloads(std::string_view(name).substr(0, name.size() - 1));
  const bool resizes = name.find("resize") != std::string::npos || name == "aten::set_";
  return !resizes && !pure.empty() && std::ranges::all_of(pure, [](const Signature* overload) {
    return overload->inputs.empty() || overload->inputs[0].alias == 0;
  });
}

Value& append(std::string_view name, std::vector<Value*> inputs) {
  return Builder::current().insert(*torch_signature(name, ""), std::move(inputs), 1).output();
}

/// The result of a root that wrote to a tensor which others can read.
Value& written_back(const Node& root, Value& result, const Aliases::Sources& is) {
  const std::vector<Value*> targets = written_inputs(root);
  const bool is_target = is.is_certain && is.shared.size() == 1 && holds(targets, is.shared.front());
  if (is_target || root.attribute("writes") != nullptr) return result;
  if (root.is("aten::copy_") || !only_sets_elements(root))
    decline(fmt::format("{} changes its argument, and the replacement does not", root.signature().name));
  return append("aten::copy_", {root.input(0), &result});
}

}  // namespace

void WriteGuard::catch_up() {
  const Admitted last = std::exchange(last_, {});
  if (last.root == nullptr || !last.root->is_erased()) return;
  for (const Node* node : last.built) {
    if (!node->is_erased()) aliases_.add(*node);
  }
  for (const auto& [old, result] : last.replaced) aliases_.unite(result, old);
}

/// The replacement reads everything at one point, so nothing may change between the matched nodes.
void WriteGuard::require_undisturbed(std::span<Node* const> matched, std::size_t root_count) {
  constexpr std::size_t farthest = 10'000;
  bool is_sensitive = root_count > 1;
  for (const Node* node : matched) {
    if (has_effect(*node) && (node != matched.front() || root_count > 1))
      decline(
          fmt::format("{} writes in place, which only the single root of a pattern may do", node->signature().name));
    is_sensitive |= std::ranges::any_of(operands(*node), [&](const Value* each) { return aliases_.is_written(*each); });
  }
  if (!is_sensitive) return;
  const auto [first, last] = std::ranges::minmax(matched, [](const Node* a, const Node* b) { return a->precedes(*b); });
  std::size_t distance = 0;
  for (const Node* node = first; node != last; node = node->next()) {
    if (++distance > farthest) decline("the matched nodes lie too far apart to rule out a write between them");
    if (has_effect(*node))
      decline(fmt::format("between the matched nodes, {} may change what they read", node->signature().name));
  }
}

/// Whether it matters if `old` shares storage with one of the `others`.
bool WriteGuard::would_show(const Value& old, const std::vector<const Value*>& others) {
  return std::ranges::any_of(others, [&](const Value* other) {
    return aliases_.is_written(old) || aliases_.is_written(*other) ||
           (aliases_.is_visible(old) && aliases_.outlives_call(*other));
  });
}

/// `earlier_results` are the old values whose replacements have the storage that `result` has.
Value& WriteGuard::with_own_storage(const Value& old, Value& result, const Aliases::Sources& was,
                                    const Aliases::Sources& is, const std::vector<const Value*>& earlier_results) {
  const Node& root = *old.producer();
  if (!was.shared.empty()) {
    const bool is_same_view = was.is_certain && is.is_certain && was.shared == is.shared;
    const bool is_written = aliases_.is_written(old) || std::ranges::any_of(is.shared, [&](const Value* each) {
                              return aliases_.is_written(*each);
                            });
    if (is_same_view || !is_written) return result;
    decline(
        fmt::format("the result of {} may be a view of a tensor that is written in place, and the replacement may "
                    "not be the same view",
                    root.signature().name));
  }
  if (!would_show(old, is.shared) && !would_show(old, earlier_results)) return result;
  if (root.is("aten::clone") || method_->type_of(old) != "Tensor") {
    decline("the copy is needed: it or its source is written in place, or both outlive the call");
  }
  note(
      fmt::format("Where the result of {} needs storage of its own, as it or its source is written in place or is "
                  "returned, an aten::clone stands in for it.",
                  root.signature().name));
  has_added_copies_ = true;
  return append("aten::clone", {&result});
}

void WriteGuard::admit(std::span<Node* const> matched, std::size_t root_count, const Node* before,
                       std::vector<Value*>& results) {
  catch_up();
  require_undisturbed(matched, root_count);
  const Node& root = *matched.front();
  const auto is_built = [&](const Value& value) {
    const Node* node = ancestor_in(root.graph(), *value.producer());
    return node != nullptr && (before == nullptr || before->precedes(*node)) && node->precedes(root);
  };
  const auto require_own_targets = [&](const Node& node) {
    for (const Value* target : written_inputs(node)) {
      const auto is_foreign = [&](const Value* each) { return !holds(written_inputs(root), each); };
      if (std::ranges::any_of(aliases_.sources_of(*target, is_built).shared, is_foreign))
        decline(fmt::format("{} would write to a tensor that the matched nodes leave alone", node.signature().name));
    }
  };
  for (const Node* node = root.previous(); node != before; node = node->previous()) {
    require_own_targets(*node);
    for (const Subgraph& side : node->subgraphs()) walk(*side.graph, require_own_targets);
  }

  Admitted admitted{.root = &root};
  std::unordered_map<const Value*, std::vector<const Value*>> holders;
  auto result = results.begin();
  for (const Node* each : matched.first(root_count)) {
    for (const Value* old : each->outputs()) {
      Value*& replacement = *result++;
      if (replacement == nullptr) continue;
      const auto is_private = [&](const Value& value) {
        return &value == old || (holds(matched.subspan(root_count), value.producer()) &&
                                 std::ranges::all_of(value.uses(), [&](Use use) { return holds(matched, use.user); }));
      };
      const Aliases::Sources was = aliases_.sources_of(*old, is_private, is_lift);
      const Aliases::Sources is = aliases_.sources_of(*replacement, is_built);
      std::vector<const Value*> earlier;
      for (const auto* sources : {&is.fresh, &is.shared}) {
        for (const Value* source : *sources) {
          std::ranges::copy(holders[source], std::back_inserter(earlier));
          holders[source].push_back(old);
        }
      }
      replacement = !written_inputs(root).empty() && !was.shared.empty()
                        ? &written_back(root, *replacement, is)
                        : &with_own_storage(*old, *replacement, was, is, earlier);
      admitted.replaced.emplace_back(old, replacement);
    }
  }
  for (const Node* node = root.previous(); node != before; node = node->previous()) admitted.built.push_back(node);
  last_ = std::move(admitted);
}

}  // namespace suture::script
