#include "rewrite/builder/control_flow.hpp"

#include <fmt/format.h>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture {
namespace {

/// The real tensor or sequence that holds a Val.
Val stored(Val val) { return val.is_complex() ? val.as_real() : val.as_tensor(); }

Val viewed_as(Val model, Value& value) {
  return Builder::current().keep({.kind = model.is_number() ? Val::Kind::number : Val::Kind::tensor,
                                  .value = &value,
                                  .is_complex = model.is_complex()});
}

void add_outputs(Block& block) {
  const Builder::Inside inside(*block.graph);
  for (const Val result : block.results) block.graph->add_output(stored(result).value());
}

DType element_dtype(const Type& type) { return type.element ? type.element->dtype : type.dtype; }

bool differ_in_dtype(const Type& a, const Type& b) {
  return element_dtype(a) != element_dtype(b) && element_dtype(a) != DType::undefined &&
         element_dtype(b) != DType::undefined;
}

/// Casts a number on one side to the dtype of the other side.
void match_numbers(Block& side, const Block& other) {
  const Builder::Inside inside(*side.graph);
  for (std::size_t index = 0; index < side.results.size(); ++index) {
    Val& own = side.results[index];
    const Val theirs = other.results[index];
    if (!own.is_number() || !differ_in_dtype(own.type(), theirs.type())) continue;
    if (theirs.is_tensor()) {
      own = own.to(theirs.dtype());
    } else if (is_floating(theirs.dtype()) || own.dtype() == DType::boolean) {
      own = own.to(theirs.dtype()).as_number();
    }
  }
}

/// Makes `own` hold `last` too, and says whether it changed. A size that differs from `first` has been widened
/// already: it stands for whatever each iteration has.
bool widen_shape(std::optional<Shape>& own, const std::optional<Shape>& first, const std::optional<Shape>& last) {
  if (!own) return false;
  if (!last || last->size() != own->size()) {
    own.reset();
    return true;
  }
  bool changed = false;
  for (std::size_t axis = 0; axis < own->size(); ++axis) {
    if ((*own)[axis] == (*first)[axis] && (*own)[axis] != (*last)[axis]) {
      (*own)[axis] = Dim::fresh();
      changed = true;
    }
  }
  return changed;
}

/// Runs the body. A carried number stays one, of the same dtype.
Vals next_values(const LoopBody& body, Val iteration, const Vals& carried) {
  Vals next = body(iteration, carried);
  if (next.size() < carried.size()) decline("a loop's body gives fewer values than it carries");
  for (std::size_t index = 0; index < carried.size(); ++index) {
    if (next[index].is_number() && !next[index].is_complex()) next[index] = next[index].to(carried[index].dtype());
    if (carried[index].is_number()) next[index] = next[index].as_number();
  }
  return next;
}

/// A Loop costs time in every runtime, and some have none.
constexpr std::int64_t max_written_out = 16;

/// The iterations one after another, if it is known that there are a few and at least one.
std::optional<Vals> written_out(Val limit, Vals carried, const std::function<Val(const Vals&)>& keep_going,
                                const LoopBody& body) {
  const std::optional<std::int64_t> most = limit.is_none() ? INT64_MAX : limit.symbolic().constant();
  if (!most || (!keep_going && *most > max_written_out)) return std::nullopt;
  const Builder::Mark start = Builder::current().mark();
  const auto count = std::ssize(carried);
  std::vector<Vals> stacked;
  for (std::int64_t iteration = 0; iteration <= max_written_out; ++iteration) {
    const auto goes_on = iteration >= *most ? 0 : keep_going ? keep_going(carried).symbolic().constant() : 1;
    if (!goes_on || (*goes_on == 0 && iteration == 0)) break;
    if (*goes_on == 0) {
      for (const Vals& pieces : stacked) carried.push_back(stack(pieces, 0));
      return carried;
    }
    const Vals next = next_values(body, iteration, carried);
    carried = sublist(next, 0, count);
    stacked.resize(next.size() - count);
    for (std::size_t index = 0; index < stacked.size(); ++index) stacked[index].push_back(next[count + index]);
  }
  Builder::current().roll_back(start);
  return std::nullopt;
}

}  // namespace

Block Block::of(const std::function<Vals()>& build) {
  Block block{std::make_unique<Graph>(&Builder::current().graph()), {}};
  const Builder::Inside inside(*block.graph);
  block.results = build();
  return block;
}

Vals build_if(Val condition, Block then_side, Block else_side) {
  if (then_side.results.size() != else_side.results.size())
    decline("the sides of a branch give different numbers of results");
  if (then_side.results.empty()) return {};
  match_numbers(then_side, else_side);
  match_numbers(else_side, then_side);
  add_outputs(then_side);
  add_outputs(else_side);
  Node& node = Builder::current().insert(*onnx_signature("If"), {&condition.to(DType::boolean).value()}, 0);
  const Graph& yes = node.add_subgraph("then_branch", std::move(then_side.graph));
  const Graph& no = node.add_subgraph("else_branch", std::move(else_side.graph));
  Vals results;
  for (std::size_t index = 0; index < yes.outputs().size(); ++index) {
    const Type& a = yes.outputs()[index]->type;
    const Type& b = no.outputs()[index]->type;
    const Val first = then_side.results[index];
    const Val second = else_side.results[index];
    if (differ_in_dtype(a, b) || first.is_complex() != second.is_complex() ||
        first.is_sequence() != second.is_sequence()) {
      decline(fmt::format("one side of a branch gives {} and the other {}", first, second));
    }
    Value& output = node.add_output();
    output.type = join(a, b);
    results.push_back(viewed_as(first.is_number() ? second : first, output));
  }
  return results;
}

Carried::Carried(Val initial) : initial_(initial), first_type_(stored(initial).type()) {
  first_type_.contents.reset();
  type_ = first_type_;
}

void Carried::fill_with(Val filled) {
  if (!filled.is_sequence() || !filled.type().element) return;
  Type element = *filled.type().element;
  for (std::size_t axis = 0; element.shape && axis < element.shape->size(); ++axis) {
    if (!(*element.shape)[axis].is_named()) (*element.shape)[axis] = Dim::fresh();
  }
  type_ = Type::sequence(element);
  // Sizes that are not named count as widened already.
  first_type_ = filled.type();
}

Val Carried::enter(Graph& body) const { return view(body.add_input("", type_)); }
Val Carried::view(Value& value) const { return viewed_as(initial_, value); }

bool Carried::widen(Val next) {
  const Type after = stored(next).type();
  if (differ_in_dtype(type_, after) || next.is_complex() != initial_.is_complex()) {
    decline(fmt::format("a value enters a loop as {} and leaves it as {}", initial_, next));
  }
  if (after.kind == Type::Kind::unknown) return false;
  if (!type_.element || !after.element) return widen_shape(type_.shape, first_type_.shape, after.shape);
  Type element = *type_.element;
  const bool changed = widen_shape(element.shape, first_type_.element->shape, after.element->shape);
  type_ = Type::sequence(std::move(element));
  return changed;
}

std::pair<Val, Val> enter_loop(Graph& body) {
  Value& iteration = body.add_input("", Type::tensor(DType::int64, Shape{}));
  Value& condition = body.add_input("", Type::tensor(DType::boolean, Shape{}));
  return {viewed_as(0, iteration), viewed_as(true, condition)};
}

Vals build_loop(Val count, Val condition, const std::vector<Carried>& carried, Block body) {
  if (body.results.size() == 1) return {};
  {
    const Builder::Inside inside(*body.graph);
    body.results[0] = reshape(body.results[0].to(DType::boolean), {});
  }
  add_outputs(body);
  std::vector<Value*> inputs{count.is_none() ? nullptr : &reshape(count.to(DType::int64), {}).value(),
                             &reshape(condition.value_or(true).to(DType::boolean), {}).value()};
  for (const Carried& each : carried) inputs.push_back(&stored(each.initial()).value());
  Node& node = Builder::current().insert(*onnx_signature("Loop"), std::move(inputs), 0);
  const Graph& graph = node.add_subgraph("body", std::move(body.graph));

  Vals results;
  for (const Carried& each : carried) {
    Value& output = node.add_output();
    output.type = each.last_type();
    results.push_back(each.view(output));
  }
  const bool runs_to_count = condition.is_none() && !count.is_none() && count.symbolic().lower_bound() >= 0;
  const Dim iterations = runs_to_count ? count.symbolic() : Dim::fresh();
  for (std::size_t index = 1 + carried.size(); index < graph.outputs().size(); ++index) {
    Value& output = node.add_output();
    output.type = graph.outputs()[index]->type;
    output.type.contents.reset();
    if (output.type.shape) output.type.shape->insert(output.type.shape->begin(), iterations);
    results.push_back(body.results[index].is_complex() ? Val::of(&output).as_complex() : Val::of(&output));
  }
  return results;
}

Vals if_else(Val condition, const std::function<Vals()>& then_side, const std::function<Vals()>& else_side) {
  if (condition.is_constant()) return condition.boolean() ? then_side() : else_side();
  Block yes = Block::of(then_side);
  return build_if(condition, std::move(yes), Block::of(else_side));
}

Vals loop_while(Val limit, const Vals& initial, const std::function<Val(const Vals&)>& keep_going,
                const LoopBody& body) {
  if (std::optional<Vals> results = written_out(limit, initial, keep_going, body)) return *results;
  std::vector<Carried> carried;
  for (const Val value : initial) carried.emplace_back(value);
  const Val first_condition = keep_going ? keep_going(initial) : Val();
  while (true) {
    Block block = Block::of([&] {
      Graph& graph = Builder::current().graph();
      const auto [iteration, condition] = enter_loop(graph);
      Vals current;
      for (const Carried& each : carried) current.push_back(each.enter(graph));
      const Vals next = next_values(body, iteration, current);
      return joined({{keep_going ? keep_going(sublist(next, 0, std::ssize(carried))) : condition}, next});
    });
    bool changed = false;
    for (std::size_t index = 0; index < carried.size(); ++index)
      changed |= carried[index].widen(block.results[index + 1]);
    if (!changed) return build_loop(limit, first_condition, carried, std::move(block));
  }
}

Vals loop(Val count, const Vals& initial, const LoopBody& body) { return loop_while(count, initial, nullptr, body); }

}  // namespace suture
