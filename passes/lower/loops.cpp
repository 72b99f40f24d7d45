// Lowering a Loop. The body is run again and again, first as if it changed nothing, until what it carries, what it
// writes to, and the sizes of both are known. A loop over Python lists of known length is unrolled instead.

#include <algorithm>
#include <set>

#include "passes/lower/functionalize.hpp"
#include "rewrite/builder/control_flow.hpp"
#include "rewrite/builder/shaping.hpp"
#include "support/fail.hpp"

namespace suture::lowering {
namespace {

using Kind = Object::Kind;

/// The iterations that are unrolled of one loop, and of all loops together. The rest become a Loop.
constexpr std::int64_t max_unrolled = 512;
constexpr std::int64_t max_unrolled_in_all = 100'000;
/// The body of a Loop is run a few times for each run of the body around it, so the time grows exponentially.
constexpr int max_nested_loops = 8;

/// Something that a loop may change: it stays as it is, or is a container of such things, or is one value of the Loop.
struct Variable {
  Object* initial;
  std::vector<Variable> parts;
  std::optional<Carried> carried;
  /// What it became in the last run of the body.
  Object* last = nullptr;
  bool holds_numbers = false;

  /// Makes its object, taking each value of the Loop from `next_value`.
  template <class NextValue>
  Object& object(Heap& heap, NextValue&& next_value) const {
    if (!carried && parts.empty()) return *initial;
    if (!carried) {
      State state{.keys = initial->state.keys};
      for (const Variable& part : parts) state.items.push_back(&part.object(heap, next_value));
      return picked(heap.add_copy(*initial, std::move(state)));
    }
    Object& made =
        heap.add(next_value(*carried), initial->layout == last->layout ? last->layout : Object::Layout::unknown);
    made.holds_numbers = holds_numbers;
    link(made, *initial);
    link(made, *last);
    return picked(made);
  }

  Object& picked(Object& made) const {
    add_candidate(made, *initial);
    if (last != nullptr) add_candidate(made, *last);
    return made;
  }

  void collect(std::vector<Carried>& all) const {
    if (carried) all.push_back(*carried);
    for (const Variable& part : parts) part.collect(all);
  }
};

class Loop {
 public:
  Loop(Walk& walk, const Graph& body, const Objects& initial, std::int64_t first_iteration)
      : walk_(&walk), body_(&body), first_iteration_(first_iteration), declared_count_(initial.size()) {
    for (Object* object : initial) variables_.push_back({object});
    ++walk.loop_depth;
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() { --walk_->loop_depth; }

  Objects run(Val count, Val condition) {
    Heap& heap = walk_->heap;
    Block block;
    do {
      const Heap::Checkpoint start = heap.checkpoint();
      is_settled_ = true;
      block = Block::of([&] { return run_body(start); });
      const Heap::Checkpoint end = heap.checkpoint();
      const Heap::Changes changes = heap.undo(start);
      heap.expire(start, end);
      for (const auto& step : std::exchange(outside_steps_, {})) step();
      for (const auto& [object, state] : changes) follow(*object, state);
    } while (!is_settled_);

    std::vector<Carried> carried;
    for (const Variable& variable : variables_) variable.collect(carried);
    const Vals outputs =
        build_loop(count, is_counted_ && condition.is(1) ? Val() : condition, carried, std::move(block));
    auto output = outputs.begin();
    Objects results = objects([&](const Carried&) { return *output++; });
    for (; output != outputs.end(); ++output) results.push_back(&heap.add(*output));
    return results;
  }

 private:
  /// The objects of the declared variables. Those that the body writes to get their state too.
  template <class NextValue>
  Objects objects(NextValue&& next_value) {
    Objects made;
    for (const Variable& variable : variables_) made.push_back(&variable.object(walk_->heap, next_value));
    for (std::size_t index = 0; index < written_.size(); ++index) {
      Object& source = *made[declared_count_ + index];
      walk_->heap.set(*written_[index], source.state);
      written_[index]->holds_numbers |= source.holds_numbers;
      source.is_expired = true;
    }
    made.resize(declared_count_);
    return made;
  }

  Vals run_body(const Heap::Checkpoint& start) {
    Heap& heap = walk_->heap;
    Graph& graph = walk_->builder().graph();
    const auto [iteration, keep_going] = enter_loop(graph);
    Objects inputs{&heap.add(iteration + first_iteration_), &heap.add(Val(true))};
    std::ranges::copy(objects([&](const Carried& each) { return each.enter(graph); }), std::back_inserter(inputs));
    Objects outputs = walk_->run(*body_, inputs);

    const Val condition = read(heap, *outputs[0]);
    is_counted_ = condition.is(1);
    Vals results{is_counted_ ? keep_going : condition};
    for (std::size_t index = 0; index < variables_.size(); ++index) {
      Object* written = index < declared_count_ ? nullptr : written_[index - declared_count_];
      settle(variables_[index], written == nullptr ? *outputs[1 + index] : heap.add_copy(*written, written->state),
             start, results);
    }
    for (std::size_t index = 1 + declared_count_; index < outputs.size(); ++index)
      results.push_back(read(heap, *outputs[index]));
    return results;
  }

  /// Adds what the Loop is to carry for `variable`. If it cannot hold `next` yet, it is made to, for another run.
  void settle(Variable& variable, Object& next, const Heap::Checkpoint& start, Vals& results) {
    Heap& heap = walk_->heap;
    Object& initial = *variable.initial;
    if (variable.carried) {
      const Val like = variable.carried->initial();
      const Val value = next.kind == Kind::uninitialized ? stand_in(like) : read_packed(heap, next, like);
      if (variable.carried->widen(value)) is_settled_ = false;
      results.push_back(value);
      variable.last = &next;
      return;
    }
    const bool is_same_value = initial.kind == next.kind && !initial.has_known_items() && !start.follows(next) &&
                               !next.view && initial.kind != Kind::tensor &&
                               initial.state.value.is_same(next.state.value);
    if (variable.parts.empty() && (&next == &initial || is_same_value)) return;
    const bool is_same_form = initial.has_known_items() && next.has_known_items() &&
                              initial.state.items.size() == next.state.items.size() &&
                              Val(initial.state.keys).is_same(next.state.keys);
    if (is_same_form) {
      variable.last = &next;
      if (variable.parts.size() != initial.state.items.size()) {
        for (Object* item : initial.state.items) variable.parts.push_back({item});
        is_settled_ = false;
      }
      for (std::size_t index = 0; index < variable.parts.size(); ++index)
        settle(variable.parts[index], *next.state.items[index], start, results);
      return;
    }
    start_carrying(variable, next);
  }

  void start_carrying(Variable& variable, Object& next) {
    Heap& heap = walk_->heap;
    const Val like = next.kind == Kind::uninitialized ? Val() : read_packed(heap, next);
    variable.parts.clear();
    variable.last = &next;
    variable.holds_numbers =
        next.holds_numbers || (!next.state.items.empty() && next.state.items[0]->state.value.is_number());
    is_settled_ = false;
    // The initial value is read before the loop, once the body's changes are undone.
    outside_steps_.emplace_back([&heap, &variable, like] {
      Object& initial = *variable.initial;
      for (Object* item : initial.state.items) link(initial, *item);
      const bool is_empty = initial.has_known_items() && initial.state.items.empty();
      const Val first = initial.kind == Kind::uninitialized ? stand_in(like) : read_packed(heap, initial, like);
      variable.carried.emplace(first);
      if (is_empty) variable.carried->fill_with(like);
    });
  }

  /// Carries an outer object that the body turns out to change.
  void follow(Object& object, const State& state) {
    if (state.successor != object.state.successor) decline("its body changes the shape of a tensor in place");
    if (object.view || std::ranges::find(written_, &object) != written_.end()) return;
    written_.push_back(&object);
    Object& initial = walk_->heap.add_copy(object, object.state);
    variables_.push_back({&initial});
    initial.is_expired = true;
    is_settled_ = false;
  }

  Walk* walk_;
  const Graph* body_;
  std::int64_t first_iteration_;
  std::size_t declared_count_;
  /// Those that the Loop declares, and then one for each of `written_`.
  std::deque<Variable> variables_;
  Objects written_;
  std::vector<std::function<void()>> outside_steps_;
  bool is_settled_ = true;
  /// Whether the body never ends the loop early.
  bool is_counted_ = false;
};

/// Whether the body picks from Python containers or computes no tensor, so that it is best run at export.
bool is_python_loop(const Graph& body) {
  static const std::set<std::string_view> container_operators{"aten::__getitem__", "aten::_set_item", "aten::append",
                                                              "prim::TupleIndex"};
  bool uses_containers = false;
  bool uses_tensors = false;
  walk(body, [&](const Node& node) {
    const Signature& signature = node.signature();
    uses_containers |=
        container_operators.contains(signature.name) || (node.is("aten::add_") && signature.overload == "t");
    uses_tensors |= signature.family == Signature::Family::onnx
                        ? !node.is("If") && !node.is("Loop")
                        : std::ranges::count(signature.outputs, Parameter::Kind::tensor, &Parameter::kind) > 0;
  });
  return uses_containers || !uses_tensors;
}

}  // namespace

Objects run_loop(Walk& walk, const Node& node) {
  Heap& heap = walk.heap;
  const Graph* body = node.subgraph("body");
  Objects carried = walk.objects(node.inputs().subspan(std::min<std::size_t>(2, node.inputs().size())));
  if (body == nullptr || body->outputs().size() <= carried.size()) decline("its body does not fit it");
  const Val count = read(heap, walk.object(node.input(0)));
  Val condition = read(heap, walk.object(node.input(1))).value_or(true);

  std::int64_t iteration = 0;
  const Heap::Checkpoint before = heap.checkpoint();
  if (body->outputs().size() == carried.size() + 1) {
    const bool unrolls =
        count.is_constant() && (count.is_none() || count.integer() <= max_unrolled) && is_python_loop(*body);
    for (; condition.is_constant(); ++iteration) {
      if (!condition.boolean() || (!count.is_none() && count.is_constant() && iteration >= count.integer()))
        return carried;
      if (!unrolls || iteration == max_unrolled || ++walk.unrolled_iterations > max_unrolled_in_all) break;
      carried.insert(carried.begin(), {&heap.add(Val(iteration)), &heap.add(Val(true))});
      carried = walk.run(*body, carried);
      condition = read(heap, *carried.front());
      carried.erase(carried.begin());
      heap.squash(before);
    }
  }

  if (walk.loop_depth == max_nested_loops) {
    fail(Status::model, "loops of run-time length are nested over {} deep{}. Merge some of them into one loop.",
         max_nested_loops, node.origin && !node.origin->source.empty() ? ", at " + node.origin->source : "");
  }
  walk.lowered[&node] = "Loop";
  const Heap::Checkpoint start = heap.checkpoint();
  try {
    return Loop(walk, *body, carried, iteration)
        .run(count.is_none() ? count : count.as_number() - iteration, condition);
  } catch (const Raised&) {
    // A body that always raises is a check that the loop is never entered.
    heap.undo(start);
    heap.expire(start, heap.checkpoint());
    note_dropped_check();
    return carried;
  }
}

}  // namespace suture::lowering
