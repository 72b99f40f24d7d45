// A model has one opset, and the nodes to be evaluated may be of several. They are therefore run in batches, each as
// long as some opset holds all of it; usually there is one.

#include "run/evaluate.hpp"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "ir/clone.hpp"
#include "ir/constant.hpp"
#include "ir/ops/traits.hpp"
#include "ir/placeholder.hpp"
#include "ir/search.hpp"
#include "run/onnx_worker.hpp"
#include "suture/error.hpp"

namespace suture {
namespace {

/// 0 if some size is not known or is 0.
double total_elements(std::span<Value* const> values) {
  double total = 0;
  for (const Value* value : values) {
    if (value == nullptr) continue;
    const std::int64_t count = value->type.is_ranked() ? element_count(*value->type.shape).constant().value_or(0) : 0;
    if (count <= 0) return 0;
    total += static_cast<double>(count);
  }
  return total;
}

/// Whether the node is safe to run in this process: its kernel is simple, and takes time and memory in proportion to
/// sizes that are known. Empty tensors are where kernels crash.
bool is_harmless(const Node& node) {
  constexpr double small_result = 1 << 24;
  const bool is_simple = has_trait(node, trait::elementwise | trait::moves_data | trait::repeats | trait::reduction |
                                             trait::reads_shape | trait::picks_from_any) ||
                         (has_trait(node, trait::keeps_shape) && has_trait(node, trait::selects | trait::quantized)) ||
                         node.is("Range");
  const double read = total_elements(node.inputs());
  const double written = total_elements(node.outputs());
  return is_simple && read > 0 && written > 0 && written <= std::max(small_result, read);
}

/// Runs the model in a worker, with a budget that grows with its inputs. Returns no tensors if that fails.
Tensors run_with_budget(const Model& model, const Tensors& feed) try {
  std::uint64_t bytes = 0;
  for (const NamedTensor& input : feed) bytes += input.tensor.byte_count();
  const RunLimits budget{1 + static_cast<int>(bytes >> 22), (std::uint64_t{1} << 30) + (8 * bytes)};
  Tensors results = OnnxWorker(model, budget).run(feed).tensors;
  // Each would otherwise keep a file open.
  for (auto& [name, tensor] : results) {
    if (tensor.dtype() != DType::string) tensor = Tensor::from_bytes(tensor.dtype(), tensor.shape(), tensor.bytes());
  }
  return results;
} catch (const Error&) {
  return {};
}

/// Standard nodes that one model can hold.
class Batch {
 public:
  /// Adds the node, unless no opset holds it and those before it.
  bool add(Node& node) {
    auto signatures = signatures_;
    signatures.insert(&node.signature());
    for (const Subgraph& inner : node.subgraphs()) {
      walk(*inner.graph, [&](const Node& nested) { signatures.insert(&nested.signature()); });
    }
    if (signatures.size() > signatures_.size() && !choose_opsets(signatures)) return false;
    signatures_ = std::move(signatures);
    nodes_.push_back(&node);
    return true;
  }

  const std::vector<Node*>& nodes() const { return nodes_; }
  const Opsets& opsets() const { return opsets_; }

 private:
  bool choose_opsets(const std::unordered_set<const Signature*>& signatures) {
    Opsets opsets{{"", 7}};  // The oldest that ONNX Runtime runs.
    for (const Signature* each : signatures) opsets[each->domain] = std::max(opsets[each->domain], each->since_version);
    const bool holds_all = std::ranges::all_of(signatures, [&](const Signature* each) {
      return onnx_signature(each->op_type, opsets[each->domain], each->domain) == each;
    });
    if (holds_all) opsets_ = std::move(opsets);
    return holds_all;
  }

  std::vector<Node*> nodes_;
  std::unordered_set<const Signature*> signatures_;
  Opsets opsets_;
};

class Evaluator {
 public:
  std::optional<std::vector<Tensor>> evaluate(const std::vector<Value*>& values) {
    if (!collect_cone(values)) return std::nullopt;
    for (const Value* value : values) ++readers_[value];
    for (Node* node : cone_) {
      if (!schedule(*node)) return std::nullopt;
    }
    if (!run_batch()) return std::nullopt;
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const Value* value : values) tensors.push_back(known_.at(value));
    return tensors;
  }

 private:
  /// Lists the nodes that `values` depend on, each after its operands. Fails where they depend on more than constants.
  bool collect_cone(const std::vector<Value*>& values) {
    const auto is_known = [&](const Value* value) {
      if (known_.contains(value)) return true;
      std::optional<Tensor> tensor = known_tensor(*value);
      return tensor && known_.emplace(value, *std::move(tensor)).second;
    };
    const auto is_computable = [&](const Value* value) { return value->producer() != nullptr || is_known(value); };
    cone_ = upstream(values, [&](const Value& value) { return !is_known(&value); });
    for (const Node* node : cone_) {
      if (!node->is_standard() || is_random(*node)) return false;
      for (const Value* operand : operands(*node)) {
        if (!is_computable(operand)) return false;
        ++readers_[operand];
      }
    }
    return std::ranges::all_of(values, is_computable);
  }

  bool schedule(Node& node) {
    // An integer division by zero would kill the process, as would one of the lowest integer by -1.
    const Value* divisor = node.is("Div") || node.is("Mod") ? node.input(1) : nullptr;
    if (divisor != nullptr && !is_floating(divisor->type.dtype)) {
      if (!known_.contains(divisor) && !run_batch()) return false;
      const Tensor& tensor = known_.at(divisor);
      const auto may_trap = [](std::int64_t each) { return each == 0 || each == -1; };
      if (!tensor.has_numbers() || (is_integer(tensor.dtype()) && std::ranges::any_of(tensor.ints(), may_trap)))
        return false;
    }
    // ONNX Runtime 1.24 drops a Cast that comes before one to bool, so that 0.5 by way of an integer would be true.
    const Value* tested = node.is("Cast") && node.output().type.dtype == DType::boolean ? node.input(0) : nullptr;
    if (tested != nullptr && !known_.contains(tested) && tested->producer()->is("Cast") && !run_batch()) return false;
    if (batch_.add(node)) return true;
    return run_batch() && batch_.add(node);
  }

  /// Makes known those results of the batch that are still to be read.
  bool run_batch() {
    const Batch batch = std::exchange(batch_, {});
    Model model;
    model.opsets = batch.opsets();
    Tensors feed;
    ValueMap copies;
    for (const Node* node : batch.nodes()) {
      for (const Value* operand : operands(*node)) {
        --readers_[operand];
        if (copies.contains(operand)) continue;
        feed.push_back({"in" + std::to_string(feed.size()), known_.at(operand)});
        copies[operand] = &model.graph->add_input(feed.back().name, feed.back().tensor.type());
      }
      clone_before(model.graph->exit(), *node, copies);
    }
    std::vector<const Value*> wanted;
    for (const Node* node : batch.nodes()) {
      for (const Value* output : node->outputs()) {
        if (readers_[output] == 0) continue;
        if (output->type.kind != Type::Kind::unknown && !output->type.is_tensor()) return false;
        model.graph->add_output(*copies[output], "out" + std::to_string(wanted.size()));
        wanted.push_back(output);
      }
    }
    if (wanted.empty()) return true;
    const Tensors results = std::ranges::all_of(batch.nodes(), [](const Node* node) { return is_harmless(*node); })
                                ? Session(model, Session::Optimize::not_at_all).run(feed)
                                : run_with_budget(model, feed);
    // The tensors of a sequence have no names.
    if (results.size() != wanted.size() || std::ranges::count(results, "", &NamedTensor::name) > 0) return false;
    for (std::size_t index = 0; index < wanted.size(); ++index) known_.emplace(wanted[index], results[index].tensor);
    return true;
  }

  std::vector<Node*> cone_;
  std::unordered_map<const Value*, Tensor> known_;
  /// How often each value is yet to be read.
  std::unordered_map<const Value*, std::size_t> readers_;
  Batch batch_;
};

}  // namespace

std::optional<std::vector<Tensor>> evaluate(const std::vector<Value*>& values) {
  try {
    return Evaluator().evaluate(values);
  } catch (const Error& error) {
    // A model that ONNX Runtime refuses is merely not folded; a file that cannot be read is worth knowing of.
    if (error.status() != Status::model) throw;
    return std::nullopt;
  }
}

}  // namespace suture
