// `x[mask]` has a size that depends on the data. Here the nodes that follow it work on all the rows instead, selected
// or not, and the mask is applied where the rows meet again: in a scatter or a reduction. A mixture of experts then
// runs every expert on every token.

#include "passes/legalize/structure/selections.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/bodies.hpp"
#include "ir/ops/traits.hpp"
#include "passes/legalize/structure/nodes.hpp"
#include "passes/lower/aten/scatter.hpp"
#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::structure {
namespace {

/// The coordinates of a mask's elements become a constant.
constexpr std::int64_t max_rows = 1 << 22;

[[noreturn]] void give_up() { decline("its rows are not independent"); }

/// What NonZero gives for a mask that is true everywhere.
Tensor all_coordinates(const Ints& sizes, std::int64_t rows) {
  Ints numbers;
  for (std::int64_t stride = rows; const std::int64_t size : sizes) {
    stride /= size;
    for (std::int64_t row = 0; row < rows; ++row) numbers.push_back(row / stride % size);
  }
  return Tensor::from_ints(DType::int64, {std::ssize(sizes), rows}, numbers);
}

class Selection {
 public:
  explicit Selection(Node& source) : source_(source) {
    const Call call = Call::of(source);
    const Val mask = call[call.is("NonZero") ? 0 : 1];
    mask_sizes_ = fixed_sizes(mask);
    rows_ = mask.numel().integer();
    if (mask_sizes_.empty() || rows_ == 0 || rows_ > max_rows) give_up();
    is_selected_ = with_sizes(mask.to(DType::boolean), {rows_});
    const Val result = Val::of(&source.output());
    const std::int64_t axis = call.is("NonZero") ? 1 : call["axis"].value_or(0).integer();
    count_ = result.dim(axis);
    if (!count_.is_symbol()) give_up();
    if (call.is("NonZero")) {
      dense_[&source.output()] = all_coordinates(mask_sizes_, rows_);
    } else {
      const Val x = call["axis"].is_none() ? flatten(call[0]) : call[0];
      if (x.dim(axis) != Dim(rows_)) give_up();
      dense_[&source.output()] = x;
    }
  }

  /// Declines before it has changed any use.
  void remove() {
    for (Node* node = source_.next(); node != nullptr && !node->is_exit(); node = node->next()) {
      if (std::ranges::any_of(operands(*node), [&](const Value* value) { return follows(value); })) visit(*node);
    }
    Graph& graph = source_.graph();
    if (std::ranges::any_of(graph.outputs(), [&](const Value* value) { return dense_.contains(value); })) give_up();
    Builder::current().move_to(graph.exit());
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      const Value* output = graph.outputs()[index];
      if (sizes_.contains(output)) graph.set_output(index, sizes_with(*output, selected_count()).value());
    }
    for (const auto& [old, replacement] : results_) old->replace_uses_with(*replacement);
  }

 private:
  bool follows(const Value* value) const { return dense_.contains(value) || sizes_.contains(value); }
  bool is_ragged(Val x) const { return x.is_tensor() && dense_.contains(&x.value()); }
  bool mentions_count(Dim dim) const { return std::ranges::count(dim.symbols(), count_) > 0; }

  /// The one axis whose size is the number of selected rows.
  std::optional<std::int64_t> row_axis(Val x) const {
    const Shape shape = x.shape();
    const auto found = std::ranges::find(shape, count_);
    if (std::ranges::count_if(shape, [&](Dim dim) { return mentions_count(dim); }) != (found == shape.end() ? 0 : 1))
      give_up();
    return found == shape.end() ? std::nullopt : std::optional(found - shape.begin());
  }

  /// The mask, laid along the rows of `x`.
  Val mask_for(Val x) const {
    Ints sizes(x.rank(), 1);
    sizes[row_axis(x).value_or(0)] = rows_;
    return with_sizes(is_selected_, sizes);
  }

  Val selected_count() const { return reduce("ReduceSum", is_selected_.to(DType::int64), {0}).as_number(); }

  /// A tensor of sizes, with `count` for the number of rows.
  Val sizes_with(const Value& value, Val count) const {
    Vals numbers;
    for (const Dim dim : value.type.contents.value_or(Shape{}))
      numbers.push_back(dim == count_ ? count : Val(dim.constant().value_or(0)));
    return with_sizes(list(numbers).to(value.type.dtype),
                      constant_sizes(value.type.shape.value_or(Shape{})).value_or(Ints{}));
  }

  Vals dense_inputs(const Call& call) const {
    Vals inputs = call.arguments;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const Value* input = call.node->input(index);
      const bool is_shape = has_trait(*call.node, trait::takes_shape) && index + 1 == inputs.size();
      if (dense_.contains(input)) inputs[index] = dense_.at(input);
      if (sizes_.contains(input)) inputs[index] = sizes_with(*input, is_shape ? Val(rows_) : selected_count());
      // Inference may have found that another selection has as many rows, but they are not the same ones.
      if (input != nullptr && !dense_.contains(input) && row_axis(call[index])) give_up();
    }
    return inputs;
  }

  bool gives_sizes(const Node& node) const {
    const auto& contents = node.output().type.contents;
    return node.outputs().size() == 1 && contents &&
           std::ranges::all_of(*contents, [&](Dim dim) { return dim == count_ || dim.is_constant(); });
  }

  void visit(Node& node) {
    if (!node.is_standard() || !node.subgraphs().empty()) give_up();
    Builder& builder = Builder::current();
    builder.move_to(node);
    builder.origin = node.origin;
    if (gives_sizes(node)) return void(sizes_.insert(&node.output()));
    const Call call = Call::of(node);
    Vals inputs = dense_inputs(call);
    if (!row_axis(Val::of(&node.output()))) {
      const Vals merged = merge_rows(call, inputs);
      for (Value* output : node.outputs()) results_.emplace_back(output, &merged.at(output->index()).value());
      return;
    }
    if (!keeps_rows_apart(call)) give_up();
    const Vals results = is_whole_mask(call) ? Vals{as_rows(call[0])} : rebuild(call, disarmed(call, inputs));
    for (Value* output : node.outputs()) dense_[output] = results.at(output->index());
  }

  /// Whether each row of the results is computed from the same row of the inputs alone.
  bool keeps_rows_apart(const Call& call) const {
    const Node& node = *call.node;
    const Val result = Val::of(&node.output());
    const std::int64_t axis = row_axis(result).value_or(0);
    const bool has_others = std::ranges::any_of(sublist(call.arguments, 1), [&](Val x) { return is_ragged(x); });
    const auto fits = [&](Val x) {
      const std::int64_t own = x.is_none() ? -1 : axis - result.rank() + x.rank();
      return is_ragged(x) ? row_axis(x) == own : own < 0 || x.dim(own) == Dim(1);
    };
    if (has_trait(node, trait::elementwise)) return std::ranges::all_of(call.arguments, fits);
    if (node.is("Expand")) return fits(call[0]);
    if (node.is("ConstantOfShape") || node.is("Transpose")) return true;
    if (has_trait(node, trait::reshapes)) {
      const auto before = [&](Val x) { return product(sublist(x.sizes(), 0, row_axis(x).value_or(0))).integer(); };
      return is_ragged(call[0]) && before(call[0]) == before(result);
    }
    if (node.is("MatMul") || node.is("Gemm")) {
      return !has_others && !call["transA"].is(1) && call[1].rank() <= 2 && row_axis(call[0]) == axis &&
             axis < call[0].rank() - 1 && fits(call[2]);
    }
    if (node.is("GatherND")) {
      return !is_ragged(call[0]) && call["batch_dims"].value_or(0).is(0) && row_axis(call[1]) == axis;
    }
    if (node.is("Gather") && !is_ragged(call[0])) return is_ragged(call[1]);
    const std::optional<Ints> axes = is_ragged(call[0]) ? working_axes(call) : std::nullopt;
    if (!axes || std::ranges::count(*axes, row_axis(call[0])) > 0) return false;
    if (!node.is("Concat") && !node.is("GatherElements")) return !has_others;
    return std::ranges::all_of(call.arguments, [&](Val x) { return is_ragged(x) && row_axis(x) == axis; });
  }

  /// A row that is not selected may hold any index, and any divisor.
  Vals disarmed(const Call& call, Vals inputs) const {
    if (!is_ragged(call[1]) || !is_integer(call[1].dtype())) return inputs;
    if (call.is("Div") || call.is("Mod")) inputs[1] = where(mask_for(call[1]), inputs[1], 1);
    if (call.signature->input_index("indices") != 1) return inputs;
    const bool is_safe = !call["axis"].is_none() && is_within(inputs[1], inputs[0].dim(call["axis"].integer()));
    if (!is_safe) inputs[1] = where(mask_for(call[1]), inputs[1], 0);
    return inputs;
  }

  /// Whether the node reads or writes `x[mask]`, so that its rows are those of `x` in their order.
  bool is_whole_mask(const Call& call) const {
    if (!source_.is("NonZero") || (!call.is("GatherND") && !call.is("ScatterND"))) return false;
    const Node* indices = call[1].producer();
    const Shape shape = call[0].shape();
    return indices != nullptr && indices->is("Transpose") && indices->input(0) == &source_.output() &&
           row_axis(call[1]) == 0 && shape.size() >= mask_sizes_.size() &&
           std::equal(mask_sizes_.begin(), mask_sizes_.end(), shape.begin());
  }

  Val as_rows(Val x) const { return reshape(x, joined({{rows_}, sublist(x.sizes(), std::ssize(mask_sizes_))})); }

  /// The results of a node that have no axis of rows.
  Vals merge_rows(const Call& call, const Vals& inputs) const {
    if (std::ranges::none_of(call.arguments, [&](Val x) { return is_ragged(x); })) {
      if (has_trait(*call.node, trait::takes_shape)) give_up();
      return rebuild(call, inputs);
    }
    if (has_trait(*call.node, trait::reduction)) return {reduced(call, inputs)};
    if ((!call.is("ScatterND") && !call.is("ScatterElements")) || is_ragged(call[0]) || !is_ragged(call[1]) ||
        !is_ragged(call[2]))
      give_up();
    return {scattered(call, inputs)};
  }

  Val reduced(const Call& call, Vals inputs) const {
    const bool is_mean = call.is("ReduceMean") && is_floating(call[0].dtype());
    const bool adds =
        is_mean || call.is("ReduceSum") || call.is("ReduceL1") || call.is("ReduceL2") || call.is("ReduceSumSquare");
    if (!adds && !call.is("ReduceMax") && !call.is("ReduceMin") && !call.is("ReduceProd")) give_up();
    const Combine combine = adds                   ? Combine::sum
                            : call.is("ReduceMax") ? Combine::max
                            : call.is("ReduceMin") ? Combine::min
                                                   : Combine::product;
    inputs[0] = where(mask_for(call[0]), inputs[0], neutral_element(combine, call[0].dtype()));
    const Val result = rebuild(call, inputs)[0];
    return is_mean ? result / reduce("ReduceMean", is_selected_.to(result.dtype()), {0}) : result;
  }

  Val scattered(const Call& call, Vals inputs) const {
    const Val x = call[0];
    const std::string reduction = call["reduction"].value_or("none").text();
    const std::int64_t axis = x.axis(call["axis"].value_or(0).integer());
    if (row_axis(call[1]) != row_axis(call[2]) || (call.is("ScatterElements") && row_axis(call[1]) != axis)) give_up();
    if (reduction == "none" && is_whole_mask(call))
      return reshape(where(mask_for(call[2]), inputs[2], as_rows(x)), x.sizes());
    if (reduction == "add") {
      inputs[2] = where(mask_for(call[2]), inputs[2], 0);
      return rebuild(call, disarmed(call, inputs))[0];
    }
    // The rows that are not selected go to a spare place at the end of the axis.
    const std::int64_t size = x.fixed_dim(axis);
    Ints spare(call.is("ScatterND") ? call[1].fixed_dim(-1) : 1, 0);
    spare[0] = size;
    const Val past_end = Val(spare).to(inputs[1].dtype());
    inputs[0] = concat({x, slice(x, axis, 0, 1)}, axis);
    inputs[1] = where(mask_for(call[1]), where(inputs[1] < 0, inputs[1] + past_end, inputs[1]), past_end);
    return slice(rebuild(call, inputs)[0], axis, 0, size);
  }

  Node& source_;
  Ints mask_sizes_;
  std::int64_t rows_ = 0;
  /// How many of them are selected.
  Dim count_;
  Val is_selected_;
  /// For each value that has the selected rows, one that has all the rows.
  std::unordered_map<const Value*, Val> dense_;
  /// The values that hold sizes of those.
  std::unordered_set<const Value*> sizes_;
  std::vector<std::pair<Value*, Value*>> results_;
};

}  // namespace

std::size_t remove_selections(Graph& graph, Context& context) {
  std::size_t removed = 0;
  for (Node* node : all_nodes(graph)) {
    if ((!node->is("NonZero") && !node->is("Compress")) || node->output().uses().empty()) continue;
    Builder builder(*node, context.for_rules());
    builder.origin = node->origin;
    try {
      Selection(*node).remove();
      ++removed;
      ++context.report.changes["selection_as_mask"];
    } catch (const Declined&) {
      // The node stays, and is refused if the target lacks it.
      continue;
    }
  }
  return removed;
}

}  // namespace suture::structure
