#include "passes/lower/example.hpp"

#include "diagnostics/example_recorder.hpp"

namespace suture::lowering {
namespace {

/// What holds an object in the new graph. Null for one that is worked out without a node, as most sizes are.
Value* holder_of(const Object& object) {
  const Val value = object.state.value;
  return value.is_none() || value.term()->size_axis ? nullptr : value.term()->value;
}

/// The lists of tensors among a node's arguments belong in its picture.
std::vector<const Node*> with_lists(const Node& node) {
  std::unordered_set<const Node*> nodes{&node};
  for (const Value* operand : operands(node)) {
    const Node* list = operand->producer();
    if (list != nullptr && list->is("prim::ListConstruct") && &list->graph() == &node.graph()) nodes.insert(list);
  }
  return {nodes.begin(), nodes.end()};
}

}  // namespace

void record_example(Walk& walk, const Node& node, const Builder::Mark& mark, const Objects& results) {
  ExampleRecorder* examples = walk.builder().context().examples;
  if (examples == nullptr) return;
  const auto lowered = walk.lowered.find(&node);
  if (lowered == walk.lowered.end() || examples->find(lowered->second) != nullptr) return;
  std::vector<Value*> holders;
  for (Object* result : results) {
    for (const Object* item : result->has_known_items() ? result->state.items : Objects{result}) {
      if (Value* holder = holder_of(*item)) holders.push_back(holder);
    }
  }
  if (holders.empty()) return;
  std::vector<const Node*> built;
  for (const Node* each = walk.builder().position().previous(); each != mark.previous; each = each->previous())
    built.push_back(each);
  Excerpt before = excerpt(with_lists(node), node.outputs());
  Excerpt after = excerpt(std::move(built), holders);

  // Only the new graph knows the types, and only the source all the names.
  for (const auto& [source, copy] : before.copies) {
    const bool is_result = source->producer() == &node && source->index() < results.size();
    if (!is_result && !copy->is_graph_input()) continue;
    const Value* holder = holder_of(is_result ? *results[source->index()] : walk.object(source));
    if (holder == nullptr) continue;
    copy->type = holder->type;
    if (!is_result && after.copies.contains(holder)) after.copies.at(holder)->name = source->name;
  }
  examples->add(lowered->second, std::move(before), std::move(after));
}

}  // namespace suture::lowering
