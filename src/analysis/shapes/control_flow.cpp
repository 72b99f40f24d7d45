// Operators that run a subgraph.
#include <algorithm>

#include "analysis/shapes/handlers.hpp"
#include "analysis/shapes/walker.hpp"
#include "ir/bodies.hpp"

namespace suture::inference {
namespace {

using Types = std::vector<Type>;

Graph& subgraph(const Site& site, std::string_view name, std::size_t input_count, std::size_t output_count) {
  Graph* graph = site.node.subgraph(name);
  if (!graph) reject("it has no {}", name);
  if (graph->inputs().size() != input_count || graph->outputs().size() != output_count) {
    reject("its {} has {} inputs and {} outputs, not {} and {}", name, graph->inputs().size(), graph->outputs().size(),
           input_count, output_count);
  }
  return *graph;
}

void branch(Site& site, Walker& walker) {
  const Dim condition = site.contents() && site.contents()->size() == 1 ? site.contents()->front() : Dim::unknown();
  const auto side = [&](std::string_view name, bool is_dead) {
    const std::size_t known = walker.contradictions.size();
    Types types = walker.infer(subgraph(site, name, 0, site.results.size()));
    if (is_dead) walker.contradictions.resize(known);
    return types;
  };
  const Types taken = side("then_branch", condition == 0);
  const Types other = side("else_branch", condition == 1);
  for (std::size_t index = 0; index < site.results.size(); ++index) {
    site.results[index] = condition == 1   ? taken[index]
                          : condition == 0 ? other[index]
                                           : either(taken[index], other[index]);
  }
}

/// The types of the values that a loop carries. They start as those of the first iteration, and widen until they hold
/// for every one.
class Invariants {
 public:
  /// They are the `count` inputs of the node from `first` on.
  Invariants(const Site& site, LoopTypes& known, std::size_t first, std::size_t count)
      : types(known.types), varying_(known.varying) {
    const Types earlier = std::exchange(types, {});
    for (std::size_t index = 0; index < count; ++index) {
      Type initial = site.type(first + index);
      initial.contents.reset();
      types.push_back(earlier.empty() ? initial : resumed(initial, earlier[index]));
    }
  }

  /// Says whether anything had to change for `next` to be covered too.
  bool widen(std::span<const Type> next) {
    const Types before = types;
    for (std::size_t index = 0; index < types.size(); ++index) types[index] = widened(types[index], next[index]);
    return types != before;
  }

  /// With sizes of their own, since those within the loop are of one iteration.
  Type after_loop(std::size_t index) const {
    Type type = types[index];
    if (type.shape)
      std::ranges::transform(*type.shape, type.shape->begin(),
                             [&](Dim size) { return varying_.contains(size) ? Dim::fresh() : size; });
    return type;
  }

  Types& types;

 private:
  /// `initial`, widened wherever an earlier inference of the same loop had to widen.
  Type resumed(const Type& initial, const Type& earlier) const {
    Type type = either(initial, earlier);
    if (is_empty_sequence(initial) || is_empty_sequence(earlier)) return type;
    if (type.element) type.element = std::make_shared<const Type>(resumed(*initial.element, *earlier.element));
    for (std::size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      const Dim old = (*earlier.shape)[axis];
      (*type.shape)[axis] = varying_.contains(old) ? old : (*initial.shape)[axis];
    }
    return type;
  }

  Type widened(const Type& type, const Type& next) {
    // A value may enter as an optional and go round as what it held.
    if (type.kind == Type::Kind::optional && next.kind != type.kind && type.element) {
      return Type::optional(widened(*type.element, next));
    }
    if (is_empty_sequence(next) && type.kind == next.kind) return type;
    Type result = either(type, next);
    // Where the body hides a type, the kind and dtype are still those that went in.
    if (next.kind == Type::Kind::unknown) result.kind = type.kind;
    if (next.dtype == DType::undefined) result.dtype = type.dtype;
    if (result.element && type.element && next.element && !is_empty_sequence(type)) {
      result.element = std::make_shared<const Type>(widened(*type.element, *next.element));
    }
    for (std::size_t axis = 0; result.shape && axis < result.shape->size(); ++axis) {
      Dim& size = (*result.shape)[axis];
      const Dim old = (*type.shape)[axis];
      if (varying_.contains(old)) size = old;
      if (size != old) varying_.insert(size);
    }
    return result;
  }

  std::unordered_set<Dim>& varying_;
};

/// Infers a body whose inputs are `before`, the carried values and `after`, and whose outputs have the carried values
/// from `first_carried` on. Gives the types of all its outputs.
Types infer_to_fixpoint(Walker& walker, Graph& body, Invariants& carried, const Types& before, const Types& after,
                        std::size_t first_carried) {
  // A round whose guess proves too narrow must leave no trace.
  std::vector<std::pair<Value*, Type>> saved;
  for (Value* value : inputs_and_results(body)) saved.emplace_back(value, value->type);
  const std::size_t known = walker.contradictions.size();
  while (true) {
    Types inputs = before;
    inputs.insert(inputs.end(), carried.types.begin(), carried.types.end());
    inputs.insert(inputs.end(), after.begin(), after.end());
    Types outputs = walker.infer(body, std::move(inputs));
    if (!carried.widen(std::span(outputs).subspan(first_carried))) return outputs;
    for (const auto& [value, type] : saved) value->type = type;
    walker.contradictions.resize(known);
  }
}

Type stacked(const Type& item, std::int64_t axis, Dim count) {
  Type type = Type::tensor(item.dtype, item.shape);
  if (type.shape) type.shape->insert(type.shape->begin() + axis_in(axis, type.shape->size() + 1), count);
  return type;
}

/// The counter and the condition have one element, at whichever rank the body declares.
Type control_type(const Value& input, DType dtype) {
  return Type::tensor(dtype, input.type.shape && input.type.shape->size() == 1 ? Shape{1} : Shape{});
}

bool stays_true(const Site& site, const Graph& body) {
  const auto is_true = [](const Value& value) { return value.type.contents == Dims{1}; };
  const Value* next = body.outputs()[0];
  while (next->producer() && next->producer()->is("Identity") && next->producer()->input(0))
    next = next->producer()->input(0);
  return (!site.node.input(1) || is_true(*site.node.input(1))) && (next == body.inputs()[1] || is_true(*next));
}

void loop(Site& site, Walker& walker) {
  const std::size_t count = std::max<std::size_t>(site.input_count(), 2) - 2;
  if (count > site.results.size()) reject("it carries {} values but has {} outputs", count, site.results.size());
  Graph& body = subgraph(site, "body", count + 2, site.results.size() + 1);
  Invariants carried(site, walker.loops[&site.node], 2, count);
  Types control{control_type(*body.inputs()[0], DType::int64), control_type(*body.inputs()[1], DType::boolean)};
  control.front().contents = Dims{Dim::fresh()};
  const Types outputs = infer_to_fixpoint(walker, body, carried, control, {}, 1);
  const Dim trips = site.has("M") && stays_true(site, body) ? max(site.scalar("M"), 0) : Dim::fresh();
  for (std::size_t index = 0; index < site.results.size(); ++index) {
    Type& result = site.results[index] =
        index < count ? carried.after_loop(index) : stacked(outputs[index + 1], 0, trips);
    if (result.kind == Type::Kind::optional && outputs[index + 1].kind != result.kind) result = Type(*result.element);
  }
}

void scan(Site& site, Walker& walker) {
  // The first version has a batch axis and lengths, and nothing writes it any more.
  if (site.node.signature().since_version < 9) return;
  const auto scanned = static_cast<std::size_t>(site.integer("num_scan_inputs"));
  if (scanned > site.input_count() || site.input_count() - scanned > site.results.size())
    reject("num_scan_inputs is wrong");
  const std::size_t count = site.input_count() - scanned;
  const auto axis_at = [&](std::string_view attribute, std::size_t index) {
    const auto* axes = site.node.attribute<Ints>(attribute);
    return axes ? axes->at(index - count) : 0;
  };
  Invariants carried(site, walker.loops[&site.node], 0, count);
  Types slices;
  Dim steps = Dim::fresh();
  for (std::size_t index = count; index < site.input_count(); ++index) {
    std::optional<Shape>& shape =
        slices.emplace_back(Type::tensor(site.type(index).dtype, site.type(index).shape)).shape;
    if (!shape) continue;
    const auto size = shape->begin() + axis_in(axis_at("scan_input_axes", index), shape->size());
    steps = site.same(steps, *size);
    shape->erase(size);
  }
  Graph& body = subgraph(site, "body", site.input_count(), site.results.size());
  const Types outputs = infer_to_fixpoint(walker, body, carried, {}, slices, 0);
  for (std::size_t index = 0; index < site.results.size(); ++index) {
    site.results[index] =
        index < count ? carried.after_loop(index) : stacked(outputs[index], axis_at("scan_output_axes", index), steps);
  }
}

void sequence_map(Site& site, Walker& walker) {
  Types inputs;
  for (std::size_t index = 0; index < site.input_count(); ++index) {
    inputs.push_back(site.type(index).kind == Type::Kind::sequence ? item_of(site.type(index)) : site.type(index));
  }
  Graph& body = subgraph(site, "body", inputs.size(), site.results.size());
  std::ranges::transform(walker.infer(body, std::move(inputs)), site.results.begin(), Type::sequence);
}

}  // namespace

bool infer_control_flow(Site& site, Walker& walker) {
  for (const auto& [name, handler] :
       {std::pair{"If", branch}, {"Loop", loop}, {"Scan", scan}, {"SequenceMap", sequence_map}}) {
    if (!site.node.is(name)) continue;
    std::ranges::fill(site.results, Type{});
    handler(site, walker);
    return true;
  }
  return false;
}

}  // namespace suture::inference
