// Exporters scale and mask the scores of attention in many ways. All of them come to one factor and one bias.
#include "passes/fuse/scores.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/ops/traits.hpp"
#include "passes/fuse/operands.hpp"
#include "passes/legalize/heads.hpp"

namespace suture::fusion {
namespace {

constexpr int max_steps = 10;
/// A key whose score is this far below the others gets a weight of exactly 0.
constexpr double hiding = -1e4;

/// Whether the node changes only the dtype, or the axes before the last two.
bool keeps_matrices(const Node& node) {
  if (!node.is("Cast") && !has_trait(node, trait::reshapes)) return false;
  const Type& from = node.input(0)->type;
  const Type& to = node.output().type;
  if (!from.is_ranked() || !to.is_ranked() || !is_floating(from.dtype) || !is_floating(to.dtype)) return false;
  return from.shape->size() >= 2 && to.shape->size() >= 2 &&
         std::equal(from.shape->end() - 2, from.shape->end(), to.shape->end() - 2);
}

/// The inputs through which a node may pass the scores on.
std::vector<std::size_t> sides_of(const Node& node) {
  if (node.is("Where")) return {1, 2};
  if (node.is("Add") || node.is("Mul") || (node.is("Max") && node.inputs().size() == 2)) return {0, 1};
  if (node.is("Div") || node.is("Sub") || node.is("Tanh") || keeps_matrices(node)) return {0};
  return {};
}

/// The nodes of `condition`, if it holds for just those rows of the Softmax in which every key is hidden.
std::vector<const Node*> hidden_row_test(Val condition, const Node& softmax) {
  if (const Node* test = producer_if(condition, "IsNaN"); test && test->input(0) == &softmax.output()) return {test};
  const Node* test = producer_if(condition, "Equal");
  Node* largest = test ? producer_if(input_of(*test, 0), "ReduceMax") : nullptr;
  if (!largest || largest->input(0) != softmax.input(0) || !input_of(*test, 1).is(minus_infinity)) return {};
  const Call call = Call::of(*largest);
  const Ints axes = call["axes"].integers();
  if (axes.size() != 1 || call[0].axis(axes[0]) != call[0].rank() - 1 || !call["keepdims"].is(1)) return {};
  return {test, largest};
}

/// An operand that is broadcast against scores whose leading axes are not those of the queries, as one that is
/// broadcast against [batch, heads, queries, keys].
Val regrouped(Val operand, Val scores, Val query) {
  const std::int64_t heads = query.fixed_dim(1);
  while (operand.rank() > 2 && operand.dim(0) == 1) operand = squeeze(operand, {0});
  const bool ends_with_heads = scores.rank() > 3 && scores.dim(-3) == heads;
  if (operand.rank() <= (ends_with_heads ? 3 : 2) || (ends_with_heads && scores.rank() == 4))
    return with_four_axes(operand);
  if (scores.rank() == 3 && (heads == 1 || operand.dim(0) == scores.dim(0))) return unfolded(operand, heads);
  // Each matrix of the scores gets its own copy. Reading a size from the scores would keep them in the graph.
  Vals inner;
  for (int axis = 1; axis < scores.rank() - 2; ++axis) inner.push_back(scores.fixed_dim(axis));
  const Val copies = expand(operand, joined({{floor_div(query.size(0) * heads, product(inner))}, inner, {1, 1}}));
  return reshape(copies, {query.size(0), heads, copies.size(-2), copies.size(-1)});
}

}  // namespace

Val unfolded(Val x, std::int64_t heads) {
  if (heads == 1) return unsqueeze(x, {1});
  const Shape shape{floor_div(x.dim(0), heads), heads, x.dim(1), x.dim(2)};
  const Node* folding = x.producer();
  if (folding && has_trait(*folding, trait::reshapes) && folding->input(0)->type.shape == shape)
    return input_of(*folding, 0);
  return reshape(x, {floor_div(x.size(0), heads), heads, x.size(1), x.size(2)});
}

std::optional<ScorePath> ScorePath::ending_at(const Node& reader, Val weights) {
  ScorePath path;
  const Node* softmax = path.find_softmax(weights);
  if (softmax == nullptr) return std::nullopt;
  const Val scores = input_of(*softmax, 0);
  if (!path.find_product(scores, max_steps))
    decline("its Softmax does not read a MatMul that is only scaled, shifted and masked");
  if (scores.axis(softmax->attribute_or<std::int64_t>("axis", -1)) != scores.rank() - 1)
    decline("its Softmax is not over the last axis");
  for (const Step& step : path.steps_) {
    const Val before = input_of(*step.node, step.side);
    const Val after = Val::of(&step.node->output());
    if (after.rank() < 3) decline(fmt::format("its scores have {} axes", after.rank()));
    const auto is_stretched = [](Dim from, Dim to) { return from == 1 && to != 1; };
    if (!keeps_matrices(*step.node) && !std::ranges::equal(before.shape(), after.shape(), std::not_fn(is_stretched)))
      decline("its mask is larger than its scores");
  }
  const Val products = Val::of(&path.product_->output());
  const bool is_reshaped =
      std::ranges::any_of(path.nodes(), [](const Node* node) { return has_trait(*node, trait::reshapes); });
  if (is_reshaped && (weights.rank() != products.rank() || (weights.rank() == 4 && weights.dim(1) != products.dim(1))))
    decline("its weights are not grouped into heads as its scores are");
  path.require_private(reader);
  return path;
}

const Node* ScorePath::find_softmax(Val weights) {
  std::vector<const Node*> filters;
  const Node* node = weights.producer();
  for (int count = 0; node && !node->is("Softmax"); ++count) {
    const bool is_filter = node->is("Where") || node->is("Mul");
    if (count == max_steps || (!is_filter && !keeps_matrices(*node))) return nullptr;
    (is_filter ? filters : tail_).push_back(node);
    node = input_of(*node, node->is("Where") ? 2 : 0).producer();
  }
  if (node == nullptr) return nullptr;
  tail_.push_back(node);
  for (const Node* filter : filters) {
    const bool clears = filter->is("Where") && input_of(*filter, 1).is(0);
    const auto test = clears ? hidden_row_test(input_of(*filter, 0), *node) : std::vector<const Node*>();
    if (test.empty()) decline(fmt::format("a {} changes its weights after the Softmax", filter->signature().name));
    tail_.push_back(filter);
    tail_.insert(tail_.end(), test.begin(), test.end());
    clears_hidden_rows_ = true;
  }
  return node;
}

bool ScorePath::find_product(Val scores, int depth) {
  const Node* node = scores.producer();
  if (node == nullptr || depth == 0) return false;
  if (node->is("MatMul")) {
    product_ = node;
    return true;
  }
  return std::ranges::any_of(sides_of(*node), [&](std::size_t side) {
    if (!find_product(input_of(*node, side), depth - 1)) return false;
    steps_.push_back({node, side});
    return true;
  });
}

std::vector<const Node*> ScorePath::nodes() const {
  std::vector<const Node*> all = tail_;
  all.push_back(product_);
  for (const Step& step : steps_) all.push_back(step.node);
  return all;
}

void ScorePath::require_private(const Node& reader) const {
  const std::vector<const Node*> all = nodes();
  for (const Node* node : all) {
    for (const Use& use : node->output().uses()) {
      if (use.user != &reader && !has_trait(*use.user, trait::reads_shape) && std::ranges::count(all, use.user) == 0)
        decline("its scores or weights are read elsewhere too");
    }
  }
}

DType ScorePath::dtype() const {
  DType widest = product_->output().type.dtype;
  for (const Step& step : steps_) {
    if (!step.node->is("Cast")) widest = promote_types(widest, step.node->output().type.dtype);
  }
  return widest;
}

std::optional<std::int64_t> ScorePath::heads() const {
  for (const Step& step : steps_) {
    if (const Val scores = Val::of(&step.node->output()); scores.rank() == 4) return scores.dim(1).constant();
  }
  return std::nullopt;
}

/// The bias that has the effect of the number which a Where or a Max puts in place of a score.
Val ScorePath::fill_of(const Step& masking, bool is_only_mask) const {
  const Node& node = *masking.node;
  const std::optional<double> fill = single_number(input_of(node, (node.is("Where") ? 3 : 1) - masking.side));
  if (!fill) decline("masked scores are not replaced by one constant");
  if (*fill <= absorbing) return Val(*fill).to(dtype());
  // Alone, any low number hides a key, and gives equal weights to a row that is all hidden.
  if (*fill <= hiding && is_only_mask && dtype() == DType::float32) return Val(absorbing).to(dtype());
  decline(fmt::format("masked scores are replaced by {}, which is not low enough to be added instead", *fill));
}

ScorePath::Affine ScorePath::affine(Val query) const {
  Affine found;
  auto& [scale, bias] = found;
  const auto is_idle = [](const Step& step) { return keeps_matrices(*step.node); };
  bool is_regrouped = product_->output().type.shape.value_or(Shape()).size() != 4;
  for (auto step = steps_.begin(); step != steps_.end(); ++step) {
    is_regrouped = is_regrouped || has_trait(*step->node, trait::reshapes);
    if (is_idle(*step)) continue;
    const Node& node = *step->node;
    if (node.is("Tanh")) decline("its scores are capped by a Tanh, which ONNX Runtime applies after the mask");
    const auto aligned = [&](Val operand) {
      return is_regrouped ? regrouped(operand, input_of(node, step->side), query) : with_four_axes(operand);
    };
    const Val other = input_of(node, node.is("Where") ? 0 : 1 - step->side);
    if (node.is("Where")) {
      const Val fill = fill_of(*step, bias.is_none() && std::all_of(step + 1, steps_.end(), is_idle));
      const Val condition = aligned(other);
      const Val kept = bias.value_or(Val(0).to(dtype()));
      bias = step->side == 1 ? where(condition, kept, fill) : where(condition, fill, kept);
    } else if (node.is("Max")) {
      const Val floor = fill_of(*step, false);
      if (!bias.is_none()) bias = maximum(bias, floor);
    } else if (node.is("Add") || node.is("Sub")) {
      const Val term = aligned(node.is("Sub") ? -other : other).to(dtype());
      bias = bias.is_none() ? term : bias + term;
    } else {
      const std::optional<double> number = single_number(other);
      if (!number) decline("its scores are scaled by something other than one constant");
      const double factor = node.is("Div") ? 1 / *number : *number;
      if (factor <= 0) decline("its scale is not positive");
      scale *= factor;
      if (!bias.is_none()) bias = bias * factor;
    }
  }
  return found;
}

}  // namespace suture::fusion
