// A trace records `x.shape[0]` as a read of the size, but `int(x.shape[0])`, `len(x)` and `range(x.shape[0])` as the
// number that it was. This finds the places where such a number stands in for a dynamic size.

#include "passes/lower/baked_sizes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/ops/traits.hpp"
#include "rewrite/builder/build.hpp"
#include "rewrite/builder/guards.hpp"
#include "support/fail.hpp"

namespace suture::lowering {
namespace {

bool is_from(const Node& node, std::initializer_list<std::string_view> operators) {
  return node.origin && std::ranges::count(operators, node.origin->rule) > 0;
}

/// The traced value of a size that really changes with the inputs, unlike `(n+7)//(n+8)`.
std::optional<std::int64_t> traced_if_dynamic(Dim size) {
  const std::optional<std::int64_t> example = size.is_constant() ? std::nullopt : example_size(size);
  if (!example) return std::nullopt;
  return size.substitute([](Dim symbol) { return Dim(example_size(symbol).value_or(1)) * 8; }) != *example
             ? example
             : std::nullopt;
}

std::optional<std::int64_t> single_integer(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  return tensor != nullptr && tensor->element_count() == 1 ? std::optional(tensor->ints().front()) : std::nullopt;
}

struct BakedSize {
  Dim size;
  const Node* node;
  std::string_view how;
};

class Search {
 public:
  std::vector<BakedSize> found;

  void visit(const Node& node) {
    const auto is_ranked = [](const Value* value) { return value == nullptr || value->type.is_ranked(); };
    if (!has_trait(node, trait::reads_shape | trait::repeats) &&
        std::ranges::any_of(node.inputs(), [&](const Value* input) { return is_data(input); })) {
      data_.insert(node.outputs().begin(), node.outputs().end());
    }
    if (!std::ranges::all_of(node.inputs(), is_ranked) || !std::ranges::all_of(node.outputs(), is_ranked)) return;
    if (has_trait(node, trait::broadcasts) || node.is("Concat")) check_operands(node);
    if (node.is("Reshape") && is_from(node, {"aten::view", "aten::reshape", "aten::unflatten"})) check_reshape(node);
    if (node.is("Split") && is_from(node, {"aten::split", "aten::unsafe_split", "aten::unbind"})) check_split(node);
    if (is_from(node, {"aten::select", "aten::slice", "aten::narrow"})) check_piece(node);
  }

 private:
  /// Whether its sizes come from an input or a weight, and not from numbers in the code.
  bool is_data(const Value* value) const {
    return value != nullptr && (data_.contains(value) || (value->producer() == nullptr && !value->name.empty()));
  }

  static Dim size_along(const Node& node, std::int64_t axis) { return Val::of(node.input(0)).dim(axis); }

  /// As in `x + torch.arange(3)`.
  void check_operands(const Node& node) {
    const std::int64_t rank = std::ssize(*node.output().type.shape);
    for (std::int64_t back = 1; back <= rank; ++back) {
      const auto axis = node.attribute_or<std::int64_t>("axis", rank);
      if (axis == -back || axis == rank - back) continue;
      const auto size_of = [&](const Value* input) {
        return input != nullptr && std::ssize(*input->type.shape) >= back ? input->type.shape->end()[-back] : Dim(1);
      };
      const auto literal = std::ranges::find_if(node.inputs(), [&](const Value* input) {
        return !is_data(input) && size_of(input).is_constant() && (size_of(input) != 1 || node.is("Concat"));
      });
      if (literal == node.inputs().end()) continue;
      for (const Value* input : node.inputs()) {
        if (traced_if_dynamic(size_of(input)) == size_of(*literal).constant())
          found.push_back({size_of(input), &node, "is combined with a tensor of that fixed size"});
      }
    }
  }

  /// As in `x.reshape(3, -1)`. Both shapes are cut where their leading sizes had the same product in the trace.
  void check_reshape(const Node& node) {
    const Shape& from = *node.input(0)->type.shape;
    const Shape& to = *node.output().type.shape;
    const auto is_traced = [](Dim size) { return example_size(size) > 0; };
    if (!std::ranges::all_of(from, is_traced) || !std::ranges::all_of(to, is_traced)) return;
    const auto report = [&](Dim size) {
      // A size that the target reads at run time has only moved.
      const auto is_kept = [&](Dim other) { return other == size; };
      if (traced_if_dynamic(size) && std::ranges::none_of(to, is_kept))
        found.push_back({size, &node, "is reshaped to that fixed size"});
    };
    // An axis of size 1 could be any 1 of the target, so only a leading one is followed.
    if (!from.empty() && !to.empty() && to[0] == 1 && example_size(from[0]) == 1 &&
        std::ranges::none_of(to, [](Dim size) { return !size.is_constant() && example_size(size) == 1; })) {
      report(from[0]);
    }
    const auto next = [](Shape::const_iterator& position, const Shape& shape) {
      while (position != shape.end() && example_size(*position) == 1) ++position;
      return position != shape.end() ? *position++ : Dim(0);
    };
    for (auto source = from.begin(), target = to.begin(); source != from.end();) {
      Dim before = next(source, from);
      Dim after = next(target, to);
      while (example_size(before) > 0 && example_size(after) > 0 && example_size(before) != example_size(after)) {
        example_size(before) < example_size(after) ? before = before * next(source, from)
                                                   : after = after * next(target, to);
      }
      if (after.is_constant() && after != 0) report(before);
    }
  }

  /// As in `for piece in x.split(2)`.
  void check_split(const Node& node) {
    const auto axis = node.attribute_or<std::int64_t>("axis", 0);
    const Dim size = size_along(node, axis);
    if (traced_if_dynamic(size) && Val::of(&node.output()).dim(axis).is_constant())
      found.push_back({size, &node, "is split into a fixed number of pieces"});
  }

  /// As in `x[0], x[1], x[2]`: two or more pieces with fixed bounds, which end where the traced axis ended.
  void check_piece(const Node& node) {
    const bool is_slice = node.is("Slice") && node.input(4) == nullptr;
    if (!is_slice && (!node.is("Gather") || node.input(0)->type.contents)) return;
    const auto axis = is_slice ? single_integer(node.input(3)) : node.attribute_or<std::int64_t>("axis", 0);
    const auto start = single_integer(node.input(1));
    if (!axis || !start || *start < 0 || *start >= INT32_MAX) return;
    const auto end = is_slice ? single_integer(node.input(2)) : *start + 1;
    const Dim size = size_along(node, *axis);
    const std::optional<std::int64_t> length = traced_if_dynamic(size);
    if (!end || !length || *end <= *start || *end >= INT32_MAX) return;
    Pieces& pieces = pieces_[node.input(0)][*axis];
    pieces.ends.try_emplace(*start, *end);
    for (; pieces.ends.contains(pieces.covered); ++pieces.count) pieces.covered = pieces.ends.at(pieces.covered);
    if (pieces.count > 1 && pieces.covered >= *length) found.push_back({size, &node, "is read piece by piece"});
  }

  struct Pieces {
    /// By where each starts.
    std::map<std::int64_t, std::int64_t> ends;
    /// How far they reach from 0 without a gap, and how many that takes.
    std::int64_t covered = 0;
    int count = 0;
  };

  std::unordered_set<const Value*> data_;
  std::unordered_map<const Value*, std::map<std::int64_t, Pieces>> pieces_;
};

std::string describe(const BakedSize& baked) {
  const std::string& source = baked.node->origin ? baked.node->origin->source : baked.node->name;
  return fmt::format("the trace holds only where {} is {}: an axis of that size {}{}{}", baked.size,
                     example_size(baked.size).value_or(0), baked.how, source.empty() ? "" : " at ", source);
}

/// Naming every axis asks for a model that is as dynamic as it can be, not for any one axis to vary.
bool names_every_axis(const Graph& graph) {
  Shape sizes;
  for (const Value* input : graph.inputs())
    std::ranges::copy(input->type.shape.value_or(Shape{}), std::back_inserter(sizes));
  return sizes.size() > 1 && std::ranges::none_of(sizes, &Dim::is_constant);
}

/// Makes the model stop unless the sizes of the inputs in `baked` are those of the trace.
void guard(const Graph& graph, const BakedSize& baked, std::unordered_set<Dim>& guarded) {
  const std::vector<Dim> symbols = baked.size.symbols();
  for (Value* input : graph.inputs()) {
    for (std::int64_t axis = 0; const Dim size : input->type.shape.value_or(Shape{})) {
      if (std::ranges::count(symbols, size) > 0 && guarded.insert(size).second)
        stop_unless(Val::of(input).size(axis) == example_size(size).value_or(0), describe(baked));
      ++axis;
    }
  }
}

}  // namespace

void check_baked_sizes(Graph& graph) {
  if (is_assumed(any_size)) return;
  Search search;
  walk(graph, [&](const Node& node) { search.visit(node); });
  if (!search.found.empty() && !names_every_axis(graph)) {
    fail(Status::model,
         "{}.\nA trace fixes a size that passes through int(), len() or a Python loop. Give that axis its size in "
         "--input, or script the model, or save it with torch.export. If the number is right at every size, pass "
         "--assume {}.",
         describe(search.found.front()), any_size);
  }
  std::unordered_set<Dim> guarded;
  for (const BakedSize& baked : search.found) guard(graph, baked, guarded);
}

}  // namespace suture::lowering
