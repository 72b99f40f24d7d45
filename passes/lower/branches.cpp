// Lowering an If. Both sides run from the same state; then their results, and whatever either wrote to, are merged
// into the outputs of a new If.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "passes/lower/functionalize.hpp"
#include "rewrite/builder/control_flow.hpp"

namespace suture::lowering {
namespace {

using Kind = Object::Kind;

struct Side {
  Block block;
  Objects results;
  Heap::Changes changes;
  std::optional<Raised> raised;

  const State& state_of(const Object& object) const {
    const auto found = std::ranges::find(changes, &object, &Heap::Changes::value_type::first);
    return found == changes.end() ? object.state : found->second;
  }
};

Side run_side(Walk& walk, const Graph& graph) {
  Side side;
  const Heap::Checkpoint start = walk.heap.checkpoint();
  try {
    side.block = Block::of([&] {
      side.results = walk.run(graph, {});
      return Vals();
    });
  } catch (Raised& raised) {
    side.raised = std::move(raised);
  }
  side.changes = walk.heap.undo(start);
  return side;
}

/// The side that is taken when some size is 0, if that is what the condition tests.
std::optional<std::size_t> side_for_emptiness(Val condition) {
  const Node* test = condition.producer();
  if (test != nullptr && test->is("Not")) {
    const auto side = side_for_emptiness(Val::of(test->input(0)));
    return side ? std::optional(1 - *side) : std::nullopt;
  }
  if (test == nullptr || (!test->is("Equal") && !test->is("Greater"))) return std::nullopt;
  if (!Val::of(test->input(1)).is(0) || Val::of(test->input(0)).symbolic().lower_bound() < 0) return std::nullopt;
  return test->is("Equal") ? 0 : 1;
}

/// Models such as torchvision's detectors skip a reshape when there are no elements, and so have no one rank. The
/// empty tensor is given the other's rank; if it is not empty after all, the Reshape fails at run time.
Val with_rank_of(Val empty, Val other) {
  if (!empty.has_rank() || !other.has_rank() || empty.rank() == other.rank() || constant_sizes(other.shape()))
    return empty;
  note(
      "A branch gives an empty tensor another rank than a full one. ONNX needs one rank, so the empty one takes the "
      "other's.");
  return op("Reshape", {empty, stand_in(other).sizes()}, {{"allowzero", 1}});
}

class Merge {
 public:
  Merge(Walk& walk, const Heap::Checkpoint& start, std::array<Side, 2>& sides)
      : walk_(&walk), start_(start), sides_(&sides) {}

  Objects run(Val condition) {
    Heap& heap = walk_->heap;
    auto& [yes, no] = *sides_;
    if (yes.results.size() != no.results.size()) decline("its sides give different numbers of results");
    // For each object that a side changed, its state on either side.
    std::vector<std::array<Object*, 3>> changed;
    for (const Side& side : *sides_) {
      for (const auto& [object, state] : side.changes) {
        if (state.successor != object->state.successor) decline("a side changes the shape of a tensor in place");
        const bool is_listed = std::ranges::any_of(changed, [&](const auto& each) { return each[0] == object; });
        if (!object->view && !is_listed)
          changed.push_back(
              {object, &heap.add_copy(*object, yes.state_of(*object)), &heap.add_copy(*object, no.state_of(*object))});
      }
    }
    const Heap::Checkpoint end = heap.checkpoint();

    Objects results;
    for (std::size_t index = 0; index < yes.results.size(); ++index)
      results.push_back(&merge(*yes.results[index], *no.results[index]));
    Objects merged;
    const std::size_t result_count = leaves_.size();
    for (const auto& [object, first, second] : changed) merged.push_back(&merge(*first, *second));
    for (std::size_t index = result_count; index < leaves_.size(); ++index) leaves_[index].is_stored = true;
    build(condition);
    for (std::size_t index = 0; index < changed.size(); ++index) {
      Object& object = *changed[index][0];
      heap.set(object, merged[index]->state);
      object.holds_numbers |= merged[index]->holds_numbers;
      if (object.is_container()) link(object, *merged[index]);
      merged[index]->is_expired = true;
    }
    heap.expire(start_, end);
    return results;
  }

 private:
  /// An output of the If.
  struct Leaf {
    std::array<Object*, 2> sources;
    Object* merged;
    /// Whether it is kept in a container or an instance that existed before the branch.
    bool is_stored = false;
    bool may_be_empty = false;
  };

  Object& merge(Object& a, Object& b) {
    Heap& heap = walk_->heap;
    if (start_.follows(a) && (&a == &b || b.kind == Kind::uninitialized)) return a;
    if (start_.follows(b) && a.kind == Kind::uninitialized) return b;
    if (const auto found = merged_.find({&a, &b}); found != merged_.end()) return *found->second;
    const bool differ_in_presence =
        a.is_none() != b.is_none() || (a.kind == Kind::optional) != (b.kind == Kind::optional);
    if (differ_in_presence && a.kind != Kind::uninitialized && b.kind != Kind::uninitialized)
      return merge(heap.as_optional(a), heap.as_optional(b));

    // Where one side has nothing, the other side's form serves.
    const Object& form = a.kind == Kind::uninitialized ? b : a;
    const State& first = a.kind == Kind::uninitialized ? (*sides_)[1].state_of(b) : (*sides_)[0].state_of(a);
    const State& second = b.kind == Kind::uninitialized ? first : (*sides_)[1].state_of(b);
    Object& merged = heap.add_copy(form, {});
    merged_[{&a, &b}] = &merged;
    add_candidate(merged, a);
    add_candidate(merged, b);
    if (a.layout != b.layout) merged.layout = Object::Layout::unknown;

    const bool is_same_literal =
        first.value.is_same(second.value) && (first.value.is_none() || first.value.term()->value == nullptr);
    const bool is_same_form = (a.kind == b.kind || a.kind == Kind::uninitialized || b.kind == Kind::uninitialized) &&
                              first.items.size() == second.items.size() && Val(first.keys).is_same(second.keys);
    if (form.kind != Kind::tensor && is_same_literal && is_same_form) {
      merged.state = {.value = first.value, .keys = first.keys};
      for (std::size_t index = 0; index < first.items.size(); ++index) {
        merged.state.items.push_back(&merge(a.kind == Kind::uninitialized ? a : *first.items[index],
                                            b.kind == Kind::uninitialized ? b : *second.items[index]));
      }
    } else {
      leaves_.push_back({{&a, &b}, &merged});
    }
    return merged;
  }

  /// Runs `work` at the end of a side, in the state that the side left.
  template <class Work>
  void within(std::size_t index, Work work) {
    Side& side = (*sides_)[index];
    const Builder::Inside inside(*side.block.graph);
    const Heap::Checkpoint before = walk_->heap.checkpoint();
    walk_->heap.redo(side.changes);
    work();
    walk_->heap.undo(before);
  }

  /// The value of each leaf on each side; None where it has none that an If could give.
  std::array<Vals, 2> leaf_values() {
    std::array<Vals, 2> values{Vals(leaves_.size()), Vals(leaves_.size())};
    // An empty list or an uninitialized value takes its type from the other side, and so comes second.
    for (const bool second_round : {false, true}) {
      for (std::size_t side = 0; side < 2; ++side) {
        within(side, [&] {
          for (std::size_t index = 0; index < leaves_.size(); ++index) {
            Object& source = *leaves_[index].sources[side];
            const bool is_typeless =
                source.kind == Kind::uninitialized || (source.has_known_items() && source.state.items.empty());
            if (is_typeless == second_round)
              values[side][index] = leaf_value(leaves_[index], source, values[1 - side][index]);
          }
        });
      }
    }
    return values;
  }

  Val leaf_value(const Leaf& leaf, Object& source, Val other) {
    link(*leaf.merged, source);
    for (Object* item : source.state.items) link(*leaf.merged, *item);
    leaf.merged->holds_numbers |=
        source.holds_numbers || (!source.state.items.empty() && source.state.items[0]->state.value.is_number());
    try {
      return source.kind == Kind::uninitialized ? stand_in(other) : read_packed(walk_->heap, source, other);
    } catch (const Declined&) {
      return {};
    }
  }

  /// Where one side resets state to `torch.zeros(0)`, gives that the rank and the dtype of the other side.
  void match_empty_state(std::array<Vals, 2>& values) {
    for (std::size_t index = 0; index < leaves_.size(); ++index) {
      for (std::size_t side = 0; side < 2; ++side) {
        const Val other = values[1 - side][index];
        const bool is_state = leaves_[index].is_stored || walk_->empty_state.is_marked(other);
        leaves_[index].may_be_empty |= walk_->empty_state.is_marked(other);
        if (!is_state || !is_empty_vector(values[side][index]) || !other.type().is_ranked() || other.rank() == 0)
          continue;
        const Builder::Inside inside(*(*sides_)[side].block.graph);
        values[side][index] = empty_like(other);
        leaves_[index].may_be_empty = true;
      }
    }
  }

  void build(Val condition) {
    std::array<Vals, 2> values = leaf_values();
    match_empty_state(values);
    if (const auto side = side_for_emptiness(condition)) {
      const Builder::Inside inside(*(*sides_)[*side].block.graph);
      std::ranges::transform(values[*side], values[1 - *side], values[*side].begin(), with_rank_of);
    }
    const auto& [first, second] = values;
    auto& [yes, no] = *sides_;
    std::vector<const Leaf*> receivers;
    for (std::size_t index = 0; index < leaves_.size(); ++index) {
      Object& merged = *leaves_[index].merged;
      if (can_join(first[index], second[index])) {
        yes.block.results.push_back(first[index]);
        no.block.results.push_back(second[index]);
        receivers.push_back(&leaves_[index]);
      } else {
        merged.kind = Kind::tensor;
        merged.state.value = walk_->undecided(
            {}, fmt::format("one side of this branch gives {} and the other {}, and ONNX needs one type for both",
                            describe(first[index]), describe(second[index])));
        // If the condition could not be lowered, that is the cause to report.
        merged.state.value.value().producer()->set_inputs({&condition.value()});
      }
    }
    const Vals outputs = build_if(condition, std::move(yes.block), std::move(no.block));
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      Object& merged = *receivers[index]->merged;
      merged.state.value = outputs[index];
      if (merged.kind == Kind::immutable && outputs[index].is_tensor()) merged.kind = Kind::tensor;
      if (receivers[index]->may_be_empty) walk_->empty_state.mark(outputs[index]);
    }
  }

  static bool can_join(Val a, Val b) {
    if (a.is_none() || b.is_none()) return false;
    if (a.is_number() || b.is_number() || a.type().kind == Type::Kind::unknown || b.type().kind == Type::Kind::unknown)
      return true;
    return a.is_sequence() == b.is_sequence() && a.dtype() == b.dtype();
  }

  static std::string describe(Val value) {
    return value.is_none() ? "None or another Python object" : format_as(value);
  }

  Walk* walk_;
  Heap::Checkpoint start_;
  std::array<Side, 2>* sides_;
  std::vector<Leaf> leaves_;
  std::map<std::pair<const Object*, const Object*>, Object*> merged_;
};

bool only_raises(const Graph& graph) {
  return std::ranges::any_of(graph, [](const Node& node) { return node.is("prim::RaiseException"); });
}

}  // namespace

void note_dropped_check() {
  note(
      "ONNX cannot raise an exception, so the model's own checks are left out: for an input that makes PyTorch raise, "
      "the ONNX model may return a result.");
}

Objects run_if(Walk& walk, const Node& node) {
  const std::array<const Graph*, 2> graphs{node.subgraph("then_branch"), node.subgraph("else_branch")};
  if (graphs[0] == nullptr || graphs[1] == nullptr) decline("it lacks a branch");
  const Val condition = read(walk.heap, walk.object(node.input(0)));
  // The side not taken is often ill-typed, so it is never entered.
  if (condition.is_constant()) return walk.run(*graphs[condition.boolean() ? 0 : 1], {});

  const Heap::Checkpoint start = walk.heap.checkpoint();
  std::array<Side, 2> sides;
  const std::size_t first = only_raises(*graphs[1]) ? 1 : 0;
  for (const std::size_t index : {first, 1 - first}) {
    if (!only_raises(*graphs[index])) sides[index] = run_side(walk, *graphs[index]);
    if (!only_raises(*graphs[index]) && !sides[index].raised) continue;
    walk.heap.expire(start, walk.heap.checkpoint());
    note_dropped_check();
    return walk.run(*graphs[1 - index], {});
  }
  walk.lowered[&node] = "If";
  return Merge(walk, start, sides).run(condition);
}

}  // namespace suture::lowering
