// Constant folding. Transposes, reshapes and casts of a weight become views that read nothing until the model is
// written; the rest runs in ONNX Runtime. Leaving a node alone is always right, so whatever is doubtful or large stays.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <unordered_map>

#include "analysis/shapes/magnitude.hpp"
#include "ir/elements.hpp"
#include "passes/simplify/operators.hpp"
#include "passes/simplify/steps.hpp"
#include "passes/targets/catalog.hpp"
#include "run/evaluate.hpp"

namespace suture::simplification {
namespace {

/// A constant this small takes no more room than the node that it replaces.
constexpr std::int64_t negligible_bytes = 32;
/// The most that a constant may take if it only repeats a smaller one.
constexpr std::int64_t max_repeated_bytes = 1 << 10;
/// The arithmetic operations of one round, which take a few seconds.
constexpr double max_work = 4e9;

/// The limit of int64 where it is not known.
std::int64_t bytes_of(const Value& value) {
  const Type& type = value.type;
  if (!type.is_ranked() || bit_width(type.dtype) == 0) return INT64_MAX;
  const Dim bytes = ceil_div(element_count(*type.shape) * bit_width(type.dtype), 8);
  return bytes.constant().value_or(INT64_MAX);
}

std::int64_t output_bytes(const Node& node) {
  Dim total = 0;
  for (const Value* output : node.outputs()) total = total + bytes_of(*output);
  return total.constant().value_or(INT64_MAX);
}

/// Infinite where it is not known.
double elements_of(const Value* value) {
  if (!value) return 1;
  const auto count = value->type.shape ? element_count(*value->type.shape).constant() : std::nullopt;
  return count ? static_cast<double>(std::max<std::int64_t>(*count, 1)) : INFINITY;
}

/// A bound on the arithmetic of a node that reads each element many times. Zero for the others, whose time is bounded
/// by their memory.
double work_of(const Node& node) {
  const double first = elements_of(node.input(0));
  const double result = elements_of(&node.output());
  double inputs = 1;
  for (const Value* input : node.inputs()) inputs *= elements_of(input);
  if (node.is("MatMul") || node.is("Gemm")) return std::sqrt(first * elements_of(node.input(1)) * result);
  if (node.is("Det")) return first * std::sqrt(first);
  if (node.is("Einsum")) return inputs;
  const bool slides = node.signature().attribute("kernel_shape") != nullptr;
  const bool mixes = has_trait(node, trait::recurrent | trait::batch_first | trait::indexes_batch) || node.is("DFT");
  const bool is_linear = has_trait(node, trait::moves_data | trait::data_dependent_size);
  return slides || (mixes && !is_linear) || node.is("MatMulInteger") || node.is("QLinearMatMul") ? inputs * result : 0;
}

/// Whether the node would make a second copy of a weight that is still needed.
bool duplicates_weight(const Node& node) {
  return std::ranges::any_of(node.inputs(), [&](const Value* input) {
    const Tensor* weight = input ? input->constant() : nullptr;
    return weight && input->uses().size() > 1 && weight->element_count() > max_contents &&
           is_floating(weight->dtype()) &&
           element_count(node.output().type.shape.value_or(Shape{})).upper_bound() >= weight->element_count();
  });
}

/// Whether the node would turn a quantized weight into a wider one.
bool widens_weight(const Node& node) {
  const Value* input = node.input(0);
  return node.is("Cast") && input != nullptr && input->type.dtype != DType::boolean &&
         bit_width(input->type.dtype) <= 8 && input->type.shape.value_or(Shape{}).size() > 1 &&
         elements_of(input) > max_contents && bit_width(node.output().type.dtype) > 8;
}

/// Those conversions that every runtime does alike.
bool converts_plainly(DType from, DType to) {
  if (!elements::convertible(from) || !elements::convertible(to) || from == DType::uint64) return false;
  return is_floating(from) ? is_floating(to) && from != DType::float64 : !is_floating(to);
}

std::optional<Tensor> view_for(const Node& node, const Tensor& weight) {
  const Type& type = node.output().type;
  const std::optional<Ints> sizes = type.is_ranked() ? constant_sizes(*type.shape) : std::nullopt;
  if (!sizes || bit_width(weight.dtype()) < 8 || element_count(*type.shape) != weight.element_count())
    return std::nullopt;
  if (has_trait(node, trait::reshapes)) return weight.reshaped(*sizes);
  if (node.is("Cast") && converts_plainly(weight.dtype(), type.dtype)) return weight.cast(type.dtype);
  if (!node.is("Transpose")) return std::nullopt;
  Ints reversed(sizes->size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Ints order = node.attribute_or("perm", reversed);
  return std::ranges::is_permutation(order, reversed) ? std::optional(weight.transposed(order)) : std::nullopt;
}

class Folder {
 public:
  explicit Folder(Budget& budget) : budget_(budget) {}

  std::size_t run(Graph& graph, const NodeSet& kept) {
    walk(graph, [&](Node& node) {
      if (kept.contains(&node) || !is_plain_computation(node) || node.outputs().empty()) return;
      if (!duplicates_weight(node) && !widens_weight(node) && !take_view(node)) consider(node);
    });
    std::vector<Value*> wanted;
    for (Node* node : std::views::reverse(order_)) choose(*node, wanted);
    fold(wanted);
    return folded_;
  }

 private:
  bool spend(std::int64_t bytes) {
    if (bytes <= negligible_bytes) return true;
    if (bytes > budget_.growth) return false;
    budget_.growth -= bytes;
    return true;
  }

  bool take_view(Node& node) {
    const Value* input = node.input(0);
    std::optional<Tensor> view = input && input->constant() ? view_for(node, *input->constant()) : std::nullopt;
    if (!view) return false;
    const bool is_last_use = input->uses().size() == 1;
    if (!spend(output_bytes(node) - (is_last_use ? bytes_of(*input) : 0))) return false;
    if (view->element_count() <= max_contents) view = Tensor::from_bytes(view->dtype(), view->shape(), view->bytes());
    substitute(node.output(), std::move(*view), is_last_use && !input->name.empty() ? input->name : node.output().name);
    node.graph().erase(node);
    ++folded_;
    return true;
  }

  /// Whether the readers of a weight take pieces of it that together are no larger, as for a packed projection.
  bool is_split_among_readers(const Value& weight) {
    const auto [entry, is_new] = split_weights_.try_emplace(&weight, false);
    if (!is_new) return entry->second;
    std::int64_t left = bytes_of(weight);
    return entry->second = std::ranges::all_of(weight.uses(), [&](const Use& use) {
             const auto is_constant = [](const Value* input) { return !input || input->constant(); };
             return (use.user->is("Slice") || use.user->is("Gather")) &&
                    std::ranges::all_of(use.user->inputs(), is_constant) && (left -= output_bytes(*use.user)) >= 0;
           });
  }

  /// The most bytes that a node's results can take.
  static std::int64_t greatest_output(const Node& node) {
    if (const std::int64_t known = output_bytes(node); known != INT64_MAX) return known;
    const auto is_small = [](const Value* input) {
      return input && input->constant() && input->constant()->element_count() <= max_contents;
    };
    if (!std::ranges::all_of(node.inputs(), is_small)) return INT64_MAX;
    if (has_trait(node, trait::data_dependent_size)) return max_repeated_bytes;
    if (!node.is("Range") || node.inputs().size() != 3) return INT64_MAX;
    Reals bounds;
    for (const Value* input : node.inputs()) {
      if (!input->constant()->has_numbers() || input->constant()->element_count() != 1) return INT64_MAX;
      bounds.push_back(input->constant()->reals().front());
    }
    const double bytes = (std::abs((bounds[1] - bounds[0]) / bounds[2]) + 1) * sizeof(double);
    return bytes < INT32_MAX ? static_cast<std::int64_t>(bytes) : INT64_MAX;
  }

  void consider(Node& node) {
    const auto is_known = [&](const Value* input) {
      return !input || input->constant() || freed_.contains(input->producer());
    };
    if (!std::ranges::all_of(node.inputs(), is_known)) return;
    std::int64_t memory = greatest_output(node);
    if (memory > budget_.memory || work_ + work_of(node) > max_work) return;
    if (!is_evaluated_rightly(node)) return;
    std::int64_t freed = 0;
    for (const Value* input : node.inputs()) {
      if (!input) continue;
      if (input->constant()) {
        const auto bytes = static_cast<std::int64_t>(input->constant()->byte_count());
        memory += bytes;
        freed += input->uses().size() == 1 ? bytes : is_split_among_readers(*input) ? output_bytes(node) : 0;
      } else if (input->uses().size() == 1 && input->producer()->outputs().size() == 1) {
        freed += freed_.at(input->producer());
      }
    }
    if (memory > budget_.memory - memory_) return;
    memory_ += memory;
    work_ += work_of(node);
    freed_.emplace(&node, freed);
    order_.push_back(&node);
  }

  /// Takes the results that nodes which stay will read, if there is room for them. Else this node stays too.
  void choose(Node& node, std::vector<Value*>& wanted) {
    const auto is_read = [&](const Value* output) {
      return std::ranges::any_of(output->uses(), [&](const Use& use) { return !freed_.contains(use.user); });
    };
    if (std::ranges::none_of(node.outputs(), is_read)) return;
    const std::int64_t growth = greatest_output(node) - freed_.at(&node);
    if ((growth > max_repeated_bytes && has_trait(node, trait::repeats)) || !spend(growth)) {
      freed_.erase(&node);
    } else {
      std::ranges::copy_if(node.outputs(), std::back_inserter(wanted), is_read);
    }
  }

  /// All in one run; if that fails, in halves, to get round the node that is at fault.
  void fold(std::span<Value* const> values) {
    if (values.empty()) return;
    if (std::optional<std::vector<Tensor>> tensors = evaluate({values.begin(), values.end()})) {
      for (std::size_t index = 0; Value* value : values) {
        Tensor& tensor = (*tensors)[index++];
        budget_.memory -= static_cast<std::int64_t>(tensor.byte_count());
        substitute(*value, std::move(tensor), value->name);
      }
      folded_ += values.size();
    } else if (--budget_.failures > 0 && values.size() > 1) {
      fold(values.last(values.size() / 2));
      fold(values.first(values.size() - values.size() / 2));
    }
  }

  Budget& budget_;
  std::int64_t memory_ = 0;
  double work_ = 0;
  std::size_t folded_ = 0;
  /// The nodes that can be computed now, each with the bytes of the constants that would go with it.
  std::unordered_map<const Node*, std::int64_t> freed_;
  std::vector<Node*> order_;
  std::unordered_map<const Value*, bool> split_weights_;
};

}  // namespace

std::size_t fold_constants(Graph& graph, Budget& budget, const NodeSet& kept) {
  return Folder(budget).run(graph, kept);
}

bool is_evaluated_rightly(const Node& node) {
  // These skip a NaN, or lose an infinity.
  static const std::set<std::string_view> finite_only{
      "ArgMax", "ArgMin", "Erf", "GlobalMaxPool", "Hardmax", "MaxPool", "ReduceLogSumExp", "ReduceMax", "ReduceMin"};
  const Value* data = node.input(0);
  if (finite_only.contains(node.signature().name) && data != nullptr && is_floating(data->type.dtype) &&
      std::isinf(magnitude_of(data)))
    return false;
  return !onnxruntime_target().missing_kernel(node) && onnxruntime_target().avoids(node) == nullptr;
}

}  // namespace suture::simplification
