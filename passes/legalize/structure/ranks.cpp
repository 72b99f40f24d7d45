// Keeps every tensor within the ranks that the target takes. A node that has another is computed on reshaped tensors:
// neighbouring axes that it treats alike are merged, and axes of size 1 are put in front. The Reshapes between two such
// nodes become one, so that the tensor between them is gone.

#include <algorithm>
#include <utility>

#include "ir/dead_code.hpp"
#include "ir/ops/traits.hpp"
#include "passes/legalize/structure/nodes.hpp"
#include "pipeline/pass.hpp"
#include "rewrite/builder/shaping.hpp"
#include "target/tensors.hpp"

namespace suture::structure {
namespace {

/// The sizes with 1s in front, up to `rank`.
Ints padded(Ints sizes, std::size_t rank) {
  sizes.insert(sizes.begin(), rank - std::min(rank, sizes.size()), 1);
  return sizes;
}

/// Which axes are merged into which.
class Grouping {
 public:
  /// Neighbours of one kind are merged.
  Grouping(const Ints& kinds, std::size_t min_rank) {
    for (std::size_t axis = 0; axis < kinds.size(); ++axis) {
      if (axis == 0 || kinds[axis] != kinds[axis - 1]) ++rank_;
      groups_.push_back(rank_ - 1);
    }
    const std::int64_t added = std::max<std::int64_t>(static_cast<std::int64_t>(min_rank) - rank_, 0);
    for (std::int64_t& group : groups_) group += added;
    rank_ += added;
  }

  std::int64_t rank() const { return rank_; }
  std::int64_t axis(std::int64_t old_axis) const { return groups_.at(old_axis); }

  Ints merged(const Ints& sizes) const {
    const Ints all = padded(sizes, groups_.size());
    Ints result(rank_, 1);
    for (std::size_t axis = 0; axis < groups_.size(); ++axis) result[groups_[axis]] *= all[axis];
    return result;
  }

 private:
  Ints groups_;
  std::int64_t rank_ = 0;
};

/// Axes are of one kind if the same tensors are broadcast along them.
Ints broadcast_kinds(const std::vector<Ints>& shapes, const Ints& result) {
  Ints kinds(result.size(), 0);
  for (const Ints& shape : shapes) {
    const Ints sizes = padded(shape, result.size());
    for (std::size_t axis = 0; axis < result.size(); ++axis)
      kinds[axis] = (kinds[axis] * 2 % INT32_MAX) + (sizes[axis] == 1 ? 1 : 0);
  }
  // An axis of size 1 can join any neighbour.
  const auto first = std::ranges::find_if(result, [](std::int64_t size) { return size != 1; }) - result.begin();
  for (std::int64_t axis = 0; axis < std::ssize(result) && first < std::ssize(result); ++axis) {
    if (result[axis] == 1) kinds[axis] = kinds[axis < first ? first : axis - 1];
  }
  return kinds;
}

class Reranker {
 public:
  /// An operator's own limit counts only from above, since it does not tell which axes the operator expects.
  Reranker(const Target& target, const Node& node) : min_(target.min_rank), max_(target.max_rank.value_or(SIZE_MAX)) {
    const auto limits = target.limits.find(node.signature().name);
    if (limits == target.limits.end()) return;
    for (const Limit& limit : limits->second) {
      if (!limit.ranks.empty() && limit.dtypes.empty())
        max_ = std::min<std::size_t>(max_, std::ranges::max(limit.ranks));
    }
  }

  Results operator()(const Call& call) const {
    const Node& node = *call.node;
    if (has_trait(node, trait::reshapes)) return reshaped(call);
    if (!has_misfit(node)) return Results::no_match();
    Vals results = computed(call);
    for (const Value* output : node.outputs()) {
      Val& result = results.at(output->index());
      if (result.producer() != nullptr && has_misfit(*result.producer())) decline("too many axes remain");
      result = with_sizes(result, fixed_sizes(Val::of(&node.output(output->index()))));
    }
    return Results::of(results);
  }

 private:
  bool fits(Val x) const {
    return !x.has_rank() || (std::cmp_greater_equal(x.rank(), min_) && std::cmp_less_equal(x.rank(), max_));
  }

  bool has_misfit(const Node& node) const {
    return !has_trait(node, trait::reshapes) && !node.is("Constant") &&
           (lowest_rank(node) < min_ || highest_rank(node) > max_);
  }

  Results reshaped(const Call& call) const {
    const Node* before = call[0].producer();
    if (fits(call[0]) || before == nullptr || !has_trait(*before, trait::reshapes)) return Results::no_match();
    return with_sizes(Val::of(before->input(0)), fixed_sizes(Val::of(&call.node->output())));
  }

  Vals computed(const Call& call) const {
    const Ints result = fixed_sizes(Val::of(&call.node->output()));
    if (has_trait(*call.node, trait::elementwise)) return elementwise(call, result);
    if (call.is("Expand")) {
      const Grouping groups(broadcast_kinds({fixed_sizes(call[0])}, result), min_);
      return {op("Expand", {with_sizes(call[0], groups.merged(fixed_sizes(call[0]))), groups.merged(result)})};
    }
    if (call.is("Transpose")) return {transposed(call)};
    if (call.is("MatMul")) return {multiplied(call[0], call[1])};
    if (const std::optional<Ints> axes = working_axes(call)) return along(call, *axes);
    decline("its axes cannot be merged");
  }

  Vals elementwise(const Call& call, const Ints& result) const {
    Vals inputs = call.arguments;
    const std::size_t count = has_trait(*call.node, trait::broadcasts) ? inputs.size() : 1;
    std::vector<Ints> shapes(count);
    for (std::size_t index = 0; index < count; ++index) shapes[index] = fixed_sizes(inputs[index]);
    const Grouping groups(broadcast_kinds(shapes, result), min_);
    for (std::size_t index = 0; index < count; ++index) {
      const bool is_number = shapes[index].empty() && inputs[index].value().constant() != nullptr && !result.empty();
      if (!is_number) inputs[index] = with_sizes(inputs[index], groups.merged(shapes[index]));
    }
    return rebuild(call, inputs);
  }

  Val multiplied(Val a, Val b) const {
    const Ints left = padded(fixed_sizes(a), 2);
    Ints right = fixed_sizes(b);
    if (right.size() == 1) right.push_back(1);
    const std::size_t batch_rank = std::max(left.size(), right.size()) - 2;
    const Ints left_batch = padded({left.begin(), left.end() - 2}, batch_rank);
    const Ints right_batch = padded({right.begin(), right.end() - 2}, batch_rank);
    Ints batch(batch_rank);
    std::ranges::transform(left_batch, right_batch, batch.begin(), std::ranges::max);
    const Grouping groups(broadcast_kinds({left_batch, right_batch}, batch), std::max<std::size_t>(min_, 2) - 2);
    const auto matrices = [&](Val x, const Ints& own_batch, const Ints& sizes) {
      Ints merged = sizes.size() == 2 && min_ <= 2 ? Ints{} : groups.merged(own_batch);
      merged.insert(merged.end(), sizes.end() - 2, sizes.end());
      return with_sizes(x, merged);
    };
    return op("MatMul", {matrices(a, left_batch, left), matrices(b, right_batch, right)});
  }

  Val transposed(const Call& call) const {
    Ints order = call["perm"].integers();
    if (call["perm"].is_none()) {
      order = axes_between(0, call[0].rank());
      std::ranges::reverse(order);
    }
    return transposed(call[0], fixed_sizes(call[0]), order);
  }

  /// The elements of `x`, taken to have those sizes, in the new order and in any shape.
  Val transposed(Val x, const Ints& sizes, Ints order) const {
    std::erase_if(order, [&](std::int64_t axis) { return sizes.at(axis) == 1; });
    if (std::ranges::is_sorted(order)) return x;
    // Axes that stay neighbours get one kind. An axis of size 1 joins the one before it.
    Ints kinds(sizes.size(), 0);
    for (std::int64_t axis = 0, last = -1, kind = 0; axis < std::ssize(sizes); ++axis) {
      const auto place = std::ranges::find(order, axis);
      if (place != order.end() && last >= 0 && (place == order.begin() || place[-1] != last)) ++kind;
      if (place != order.end()) last = axis;
      kinds[axis] = kind;
    }
    const Grouping groups(kinds, min_);
    const Ints merged = groups.merged(sizes);
    Ints merged_order = axes_between(0, groups.axis(0));
    for (const std::int64_t axis : order) {
      if (merged_order.empty() || merged_order.back() != groups.axis(axis)) merged_order.push_back(groups.axis(axis));
    }
    if (merged.size() <= max_) return permute(with_sizes(x, merged), merged_order);
    if (max_ < 4) decline("too many axes remain");
    // Moving one axis to its place takes at most four.
    Ints step = axes_between(0, groups.rank());
    const auto [place, wanted] = std::ranges::mismatch(step, merged_order);
    std::rotate(place, step.begin() + *wanted, step.begin() + *wanted + 1);
    Ints moved;
    for (const std::int64_t axis : step) moved.push_back(merged[axis]);
    for (std::int64_t& axis : merged_order) axis = std::ranges::find(step, axis) - step.begin();
    return transposed(transposed(x, merged, step), moved, merged_order);
  }

  Vals along(const Call& call, const Ints& axes) const {
    const Node& node = *call.node;
    // The inputs that have the axes of the first.
    const std::size_t count =
        node.is("Concat") || node.is("GatherElements") || node.is("ScatterElements") ? call.arguments.size() : 1;
    const Ints sizes = fixed_sizes(call[0]);
    Ints kinds(sizes.size(), 0);
    for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      const bool differs = count > 1 && call[1].dim(axis) != Dim(sizes[axis]);
      if (differs || std::ranges::count(axes, axis) > 0) kinds[axis] = has_trait(node, trait::reduction) ? 1 : axis + 1;
    }
    const Grouping groups(kinds, min_);
    Vals inputs = call.arguments;
    for (std::size_t index = 0; index < count; ++index)
      inputs[index] = with_sizes(inputs[index], groups.merged(fixed_sizes(inputs[index])));
    if (node.is("Gather"))
      inputs[1] = with_sizes(inputs[1], padded({call[1].numel().integer()}, call[1].is_constant() ? 1 : min_));
    const auto is_per_sample = [&](Val weight) { return !weight.is_none() && weight.rank() > std::ssize(axes); };
    if (has_trait(node, trait::from_axis) && std::ranges::any_of(sublist(inputs, 1), is_per_sample))
      decline("its weights have a batch");
    return rebuild(call, inputs, regrouped_arguments(call, axes, groups));
  }

  static Keywords regrouped_arguments(const Call& call, const Ints& axes, const Grouping& groups) {
    if (call.is("Tile")) return {{"repeats", groups.merged(call["repeats"].integers())}};
    if (call.is("Pad")) {
      const Ints old = call["pads"].integers();
      Ints pads(2 * groups.rank(), 0);
      for (const std::int64_t axis : axes) {
        pads[groups.axis(axis)] = old.at(axis);
        pads[groups.rank() + groups.axis(axis)] = old.at((old.size() / 2) + axis);
      }
      return {{"pads", pads}};
    }
    if (axes.empty() || call[0].rank() == 0) decline("it works along no axis");
    Ints merged;
    for (const std::int64_t axis : axes) {
      if (std::ranges::count(merged, groups.axis(axis)) == 0) merged.push_back(groups.axis(axis));
    }
    Keywords changes;
    if (call.is("Slice") || has_trait(*call.node, trait::reduction)) {
      changes.push_back({"axes", Val(merged).to(call.is("Slice") ? call["starts"].dtype() : DType::int64)});
    } else {
      changes.push_back({"axis", merged.front()});
    }
    if (call.signature->attribute("keepdims") != nullptr) changes.push_back({"keepdims", 1});
    return changes;
  }

  std::size_t min_;
  std::size_t max_;
};

void fit_ranks(Model& model, Context& context) {
  const auto apply = [&](const Call& call) { return Reranker(context.target, *call.node)(call); };
  replace_each(*model.graph, {.root = "*", .apply = apply, .name = "merged_axes"}, context);
  remove_dead_code(*model.graph);
}

const RegisterPass pass{{
    .name = "fit_ranks",
    .guarantee = "tensors of fixed sizes have ranks that the target takes",
    .run = fit_ranks,
    .applies = [](const Model&,
                  const Context& context) { return context.target.min_rank > 0 || context.target.max_rank; },
}};

}  // namespace
}  // namespace suture::structure
