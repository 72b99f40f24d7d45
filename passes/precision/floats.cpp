// Chooses the nodes that compute in another floating dtype.

#include "passes/precision/floats.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "diagnostics/faults.hpp"
#include "ir/ops/traits.hpp"
#include "passes/precision/exceptions.hpp"
#include "passes/precision/float16_risks.hpp"
#include "passes/precision/magnitudes.hpp"
#include "passes/precision/recast.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

constexpr double largest_half = 65504;

/// Whether a function with this node would not simply follow the dtype of its inputs.
bool fixes_a_dtype(const Node& node, DType to) {
  const Signature& signature = node.signature();
  const auto is_fixed = [&](const Parameter& input) {
    return std::ranges::count(input.dtypes, DType::float32) > 0 && std::ranges::count(input.dtypes, to) == 0;
  };
  const auto gives_dtype = [](const Parameter& attribute) {
    return attribute.kind == Parameter::Kind::dtype || attribute.kind == Parameter::Kind::tensor;
  };
  return signature.family != Signature::Family::onnx || std::ranges::any_of(signature.inputs, is_fixed) ||
         std::ranges::any_of(signature.attributes, gives_dtype) || !node.graph().initializers().empty();
}

/// Whether sizes only select or shape the node's data, as when it fills a mask or takes rows of a table.
bool makes_data(const Node& node) {
  if (node.is("ConstantOfShape") || node.is("Where") || !node.subgraphs().empty()) return true;
  const std::vector<Parameter>& inputs = node.signature().inputs;
  return inputs.size() > 1 && inputs[0].type_variable != inputs[1].type_variable && node.input(0) != nullptr &&
         node.input(0)->constant() != nullptr && !node.is("Pow");
}

bool is_sum(const Node& node) { return node.is("ReduceMean") || node.is("ReduceSum"); }

/// Whether it may keep a number from 0, by an epsilon.
bool may_add_epsilon(const Node& node) { return node.is("Add") || node.is("Max") || node.is("Clip"); }

bool is_summed_square(const Node& node) {
  return (node.is("Pow") || (node.is("Mul") && node.input(0) == node.input(1))) &&
         std::ranges::all_of(node.output().uses(), [](const Use& use) { return is_sum(*use.user); });
}

/// Whether a small error in a large input changes the result entirely.
bool is_periodic(const Node& node) {
  return node.is("Sin") || node.is("Cos") || node.is("Tan") || node.is("Mod") || node.is("Floor") || node.is("Ceil") ||
         node.is("Round") || (node.is("Cast") && is_integer(node.output().type.dtype));
}

/// Whether it mixes features. A product over an axis of size 1, as of positions and frequencies, does not.
bool is_layer(const Node& node) {
  const Value* first = node.input(0);
  if (node.is("MatMul") && first != nullptr && first->type.shape && !first->type.shape->empty())
    return first->type.shape->back() != 1;
  return has_trait(node, trait::sums_products | trait::recurrent) || !node.subgraphs().empty();
}

Tensor saturated(const Tensor& tensor) {
  return Tensor::deferred(DType::float16, tensor.shape(), [tensor] {
    Reals numbers = tensor.reals();
    for (double& number : numbers) {
      if (std::isfinite(number)) number = std::max(number, -largest_half);
    }
    return Tensor::from_reals(DType::float16, tensor.shape(), numbers).bytes();
  });
}

class FloatConversion {
 public:
  FloatConversion(const Editor& editor, const edits::ConvertFloats& edit, DType to)
      : editor_(editor), edit_(edit), recast_{{DType::float16, DType::bfloat16, DType::float32, DType::float64}, to} {
    std::erase(recast_.from, to);
    recast_.changes_inputs = !edit.keep_io;
    for (std::size_t index = 0; index < editor.graph().outputs().size() && !edit.keep_io; ++index)
      recast_.outputs.insert(index);
  }

  void run() {
    walk(editor_.graph(), [&](Node& node) { choose(node); });
    if (recast_.to == DType::float16) {
      keep_size_arithmetic();
      keep_angles();
      keep_variances();
    }
    keep_out_of_range_values();
    if (is_calibrated()) keep_risks();
    keep_unconverted_arguments();
    apply_recast(editor_, recast_);
    for (const auto& [reason, names] : notes_) editor_.report.note(fmt::format("{}: {}.", reason, some_of(names)));
  }

 private:
  bool is_calibrated() const { return recast_.to == DType::float16 && !editor_.options.verification.data.empty(); }

  void choose(const Node& node) {
    order_.push_back(&node);
    if (is_layer(node) ||
        std::ranges::any_of(node.inputs(), [&](const Value* input) { return features_.contains(input); })) {
      for (const Value* output : node.outputs()) {
        if (is_floating(output->type.dtype)) features_.insert(output);
      }
    }
    const Node* owner = node.graph().owner();
    if (is_excepted(node, edit_.exceptions) || (owner != nullptr && excepted_.contains(owner))) {
      excepted_.insert(&node);
      return;
    }
    const Signature& signature = node.signature();
    const auto is_converted = [&](const Value* value) { return value != nullptr && recast_.applies_to(value->type); };
    const auto is_sequence = [](const Value* value) { return value != nullptr && value->type.element != nullptr; };
    if (signature.family != Signature::Family::onnx && editor_.model.function_called_by(node) == nullptr) {
      if (std::ranges::any_of(node.inputs(), is_converted))
        add_note("Custom operators keep their dtypes", signature.name);
      excepted_.insert(&node);
    } else if (recast_.to == DType::float16 && has_trait(node, trait::quantized)) {
      // The scales of quantized tensors are too small for float16.
    } else if (signature.family != Signature::Family::onnx || !node.subgraphs().empty() ||
               recast_.can_convert(node, editor_.context.target) || std::ranges::any_of(node.inputs(), is_sequence) ||
               std::ranges::any_of(node.outputs(), is_sequence)) {
      recast_.nodes.insert(&node);
    }
  }

  void add_note(const std::string& reason, const std::string& name) {
    std::vector<std::string>& names = notes_[reason];
    if (listed_.insert(reason + name).second) names.push_back(name);
  }

  /// float16 counts only to 2048, so what is computed from sizes and constants alone stays as it is.
  void keep_size_arithmetic() {
    std::unordered_set<const Value*> sizes;
    for (const Node* node : order_) {
      const auto is_size = [&](const Value* input) { return sizes.contains(input); };
      const auto is_known = [&](const Value* input) { return !input || input->constant() || is_size(input); };
      const bool follows =
          std::ranges::any_of(node->inputs(), is_size) && std::ranges::all_of(node->inputs(), is_known);

      if (!has_trait(*node, trait::reads_shape) && (!follows || makes_data(*node))) continue;
      sizes.insert(node->outputs().begin(), node->outputs().end());
      recast_.nodes.erase(node);
    }
  }

  /// Positions, time steps and coordinates need more digits than float16 has. What is computed from them before any
  /// layer stays as it is, as far as the sine or the rounding that it leads to.
  void keep_angles() {
    std::unordered_set<const Node*> kept;
    for (const Node* node : order_ | std::views::reverse) {
      if (!kept.contains(node) && (!is_periodic(*node) || features_.contains(node->input(0)))) continue;
      recast_.nodes.erase(node);
      for (const Value* input : node->inputs()) {
        if (input != nullptr && is_floating(input->type.dtype)) kept.insert(input->producer());
      }
    }
  }

  /// A normalization that is written as separate nodes squares its input, which overflows from 256 on. It keeps its
  /// dtype up to the square root, unless data shows how large its input is. Data does not show that in a subgraph.
  void keep_variances() {
    std::unordered_set<const Node*> squared;
    for (const Node* node : order_) {
      if (is_calibrated() && node->graph().owner() == nullptr) continue;
      const auto is_squared = [&](const Value* input) {
        return input != nullptr && squared.contains(input->producer());
      };
      const auto is_known = [&](const Value* input) { return !input || input->constant() || is_squared(input); };
      const bool goes_on =
          std::ranges::any_of(node->inputs(), is_squared) && std::ranges::all_of(node->inputs(), is_known);
      if (!goes_on && !is_summed_square(*node)) continue;
      recast_.nodes.erase(node);
      if (!goes_on || is_sum(*node) || may_add_epsilon(*node)) squared.insert(node);
    }
  }

  /// Whether the weight's large numbers are all negative, and are only added to the scores of a softmax.
  bool is_mask(const Value& weight) const {
    std::vector<const Value*> pending{&weight};
    std::unordered_set<const Node*> seen;
    while (!pending.empty()) {
      const Value& value = *pending.back();
      pending.pop_back();
      for (const Use& use : value.uses()) {
        const Node& user = *use.user;
        if (has_trait(user, trait::reads_shape) || user.is("Softmax")) continue;
        const bool scales_by_flags = user.is("Mul") && !features_.contains(user.input(1 - use.index));
        const bool passes_on = scales_by_flags || user.is("Add") || user.is("Trilu") || user.is("Cast") ||
                               has_trait(user, trait::moves_data | trait::picks_from_any);
        if (!passes_on || !recast_.nodes.contains(&user)) return false;
        if (seen.insert(&user).second) std::ranges::copy(user.outputs(), std::back_inserter(pending));
      }
    }
    const Reals numbers = held_by(weight)->reals();
    const auto is_large = [](double number) { return std::isfinite(number) && number > largest_half; };
    return std::ranges::none_of(numbers, is_large) && std::ranges::any_of(numbers, is_large, std::negate{});
  }

  /// A constant that the new dtype cannot hold keeps its own, and so does all that it pushes out of range.
  void keep_out_of_range_values() {
    Magnitudes magnitudes(recast_.to);
    const auto examine = [&](const Value* weight) {
      if (held_by(*weight) == nullptr || !recast_.applies_to(weight->type)) return;
      if (recast_.to == DType::float32 && weight->type.dtype != DType::float64) return;
      if (recast_.to == DType::float16 && is_mask(*weight)) {
        saturating_.insert(weight);
        return add_note("Mask values before a softmax were set to the limit of float16", weight->name);
      }
      magnitudes.add_constant(*weight);
      if (!magnitudes.is_out_of_range(weight)) return;
      add_note(fmt::format("These weights {} in {}, so they and their readers keep their dtype",
                           largest_in(*held_by(*weight)) > 1 ? "overflow" : "vanish", recast_.to),
               weight->name);
    };
    const auto has_extremes = [&](std::span<Value* const> values) {
      return std::ranges::any_of(values, [&](const Value* value) { return magnitudes.is_out_of_range(value); });
    };
    walk_graphs(editor_.graph(), [&](const Graph& graph) { std::ranges::for_each(graph.initializers(), examine); });
    for (const Node* node : order_) {
      std::ranges::for_each(node->outputs(), examine);
      magnitudes.add_results(*node);
      if (node->next() == nullptr && node->graph().owner() != nullptr) magnitudes.add_results(node->graph().exit());
    }
    std::erase_if(recast_.nodes,
                  [&](const Node* node) { return has_extremes(node->inputs()) || has_extremes(node->outputs()); });
    std::erase_if(recast_.outputs, [&](std::size_t index) {
      return magnitudes.is_scaled_out_of_range(editor_.graph().outputs()[index]);
    });
    recast_.convert = [this](const Value& weight) {
      return saturating_.contains(&weight) ? saturated(*held_by(weight)) : held_by(weight)->cast(recast_.to);
    };
  }

  void keep_risks() {
    const Float16Risks risks = find_float16_risks(editor_, recast_);
    for (const Node* node : order_) {
      const auto found = risks.nodes.find(node);
      if (found != risks.nodes.end() && recast_.nodes.erase(node) > 0)
        add_note(fmt::format("On the data, these {} in float16, so they keep their dtype", found->second),
                 label_of(*node));
    }
    const Graph& graph = editor_.graph();
    std::erase_if(recast_.outputs, [&](std::size_t index) { return risks.values.contains(graph.outputs()[index]); });
    for (const Value* input : graph.inputs()) {
      if (!risks.values.contains(input) || edit_.keep_io) continue;
      recast_.changes_inputs = false;
      add_note("The inputs keep their dtypes, as float16 cannot hold the data of these", input->name);
    }
  }

  /// Constants and lists that are put together for a reader that keeps its dtype, like the scales of a Resize.
  void keep_unconverted_arguments() {
    std::unordered_set<const Node*> constant;
    for (const Node* node : order_) {
      const auto is_fixed = [&](const Value* input) {
        return !input || input->constant() || constant.contains(input->producer());
      };
      if (node->subgraphs().empty() && std::ranges::all_of(node->inputs(), is_fixed)) constant.insert(node);
    }
    for (const Node* node : order_ | std::views::reverse) {
      const auto is_wanted = [&](const Value* output) {
        return std::ranges::any_of(output->uses(), [&](const Use& use) { return recast_.is_wanted_by(use); });
      };
      const bool only_prepares =
          node->is("SequenceConstruct") || (recast_.to == DType::float16 && constant.contains(node));
      if (only_prepares && std::ranges::none_of(node->outputs(), is_wanted)) recast_.nodes.erase(node);
    }
  }

  const Editor& editor_;
  const edits::ConvertFloats& edit_;
  Recast recast_;
  std::vector<const Node*> order_;
  std::unordered_set<const Node*> excepted_;
  /// The floats that have passed through a layer.
  std::unordered_set<const Value*> features_;
  std::unordered_set<const Value*> saturating_;
  /// The names to note, by reason.
  std::map<std::string, std::vector<std::string>> notes_;
  std::unordered_set<std::string> listed_;
};

}  // namespace

bool overflows_float16(double number) { return std::abs(number) > largest_half && number > -9e8 && number < 1e38; }

void apply(const Editor& editor, const edits::ConvertFloats& edit) {
  const std::optional<DType> to = parse_dtype(edit.dtype);
  if (to != DType::float16 && to != DType::float32)
    fail(Status::usage, "--dtype {}: choose float16 or float32", edit.dtype);
  require_matches(editor.model, edit.exceptions);
  editor.prune();
  editor.inline_functions(
      [&](const Node& node) { return fixes_a_dtype(node, *to) || is_excepted(node, edit.exceptions); });
  FloatConversion(editor, edit, *to).run();
}

}  // namespace suture::editing
