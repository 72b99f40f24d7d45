// Numbers that are computed from the batch size, such as the length of an axis of `batch*time`. As the shape of a
// result, such a count grows with the batch. Every other reader must get the number that it got before, so each count
// has a second version that is computed from the old sizes. Those that nothing reads are removed as dead code.

#include <algorithm>
#include <boost/scope/scope_exit.hpp>

#include "ir/ops/traits.hpp"
#include "ir/placeholder.hpp"
#include "passes/edit/batch/trace.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::editing::batching {
namespace {

/// What a Shape or Size node returned at the old batch size.
Val old_sizes(const Node& node, const Trace& trace, Val batch) {
  const std::size_t axis = trace.layout(node.input(0))->axis;
  const std::optional<std::int64_t> fixed = trace.old_shape(*node.input(0))[axis].constant();
  Vals sizes = Val::of(node.input(0)).sizes();
  sizes[axis] = fixed ? Val(*fixed) : floor_div(sizes[axis], batch) * trace.traced();
  if (node.is("Size")) return product(sizes);
  return list(sublist(sizes, node.attribute_or<std::int64_t>("start", 0), node.attribute_or("end", INT64_MAX)));
}

void build_old_counts(Node& node, const Trace& trace, Val batch) {
  if (trace.layout(node.input(0)) != nullptr) {
    trace.old_counts[&node.output()] = &old_sizes(node, trace, batch).to(DType::int64).value();
    return;
  }
  for (Value* copy : clone_before(node, node, trace.old_counts).outputs()) {
    copy->name.clear();
    copy->type = trace.old_type(node.output(copy->index()));
  }
}

/// Whether the input is the shape of the result, and each size in it is either unchanged or proportional to the batch.
bool is_scaled_shape(const Node& node, std::size_t index, const Trace& trace) {
  if (!has_trait(node, trait::takes_shape) || index + 1 != node.signature().inputs.size()) return false;
  const auto& before = trace.old_type(*node.input(index)).contents;
  const auto& after = node.input(index)->type.contents;
  const auto is_scaled = [&](Dim old, Dim now) { return old == now || old * Trace::probe == now * trace.traced(); };
  return before && after && std::ranges::equal(*before, *after, is_scaled);
}

}  // namespace

std::optional<Choice> through_count(Node& node, const Trace& trace) {
  const bool reads_batch = std::ranges::any_of(node.inputs(), [&](const Value* input) { return trace.layout(input); });
  const bool reads_count =
      std::ranges::any_of(node.inputs(), [&](const Value* input) { return input && trace.counts_batch(*input); });
  if (reads_batch ? !has_trait(node, trait::reads_shape) : !reads_count) return std::nullopt;
  if (!node.is_standard() || is_random(node) || infer_node(node)) return std::nullopt;
  Choice choice;
  for (Value* output : node.outputs()) {
    const Type& old = trace.old_type(*output);
    if (!old.shape || old.shape != output->type.shape) return std::nullopt;
    if (!old.contents || old.contents != output->type.contents) choice.counts.push_back(output);
  }
  if (!choice.counts.empty())
    choice.rewrites.emplace_back([&node, &trace](Val batch) { build_old_counts(node, trace, batch); });
  return choice;
}

Choices with_old_counts(Node& node, const Trace& trace, const std::function<Choices()>& find) {
  Graph temporaries;
  const boost::scope::scope_exit restore(
      [&node, inputs = std::vector(node.inputs().begin(), node.inputs().end())] { node.set_inputs(inputs); });
  std::vector<Rewrite> rewrites;
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* count = node.input(index);
    if (count == nullptr || !trace.counts_batch(*count) || is_scaled_shape(node, index, trace)) continue;
    node.set_input(index, &temporaries.add_input(count->name, trace.old_type(*count)));
    rewrites.emplace_back([&node, &trace, index, count](Val) { node.set_input(index, trace.old_counts.at(count)); });
  }
  Choices choices = find();
  for (Choice& choice : choices) choice.rewrites.insert(choice.rewrites.begin(), rewrites.begin(), rewrites.end());
  return choices;
}

}  // namespace suture::editing::batching
