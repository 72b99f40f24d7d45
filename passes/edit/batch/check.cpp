#include "passes/edit/batch/check.hpp"

#include <algorithm>

#include "ir/placeholder.hpp"
#include "passes/edit/batch/search.hpp"
#include "support/fail.hpp"
#include "verify/compare.hpp"
#include "verify/runtime.hpp"

namespace suture::editing::batching {
namespace {

using verification::Trial;

constexpr std::int64_t group_count = 3;
constexpr std::size_t many_nodes = 50'000;

class Check {
 public:
  Check(const Editor& editor, Model& old, const ValueMap& twins, const Trace& trace)
      : editor_(editor), old_(old), twins_(twins), trace_(trace), inputs_(fed_inputs(editor.graph())) {
    const auto note_precision = [&](const Value* value) {
      precision_ = verification::narrower(precision_, value->type.dtype);
    };
    walk(*old.graph, [&](const Node& node) {
      std::ranges::for_each(node.outputs(), note_precision);
      if (node.is("Loop")) cpu_seconds_ = 60;
      if (is_random(node)) obstacle_ = "it draws random numbers";
    });
    if (old.graph->node_count() > many_nodes && !editor.options.verify)
      obstacle_ = "ONNX Runtime takes minutes to load so many nodes; --verify waits for it";
  }

  std::optional<std::string> run() {
    if (!obstacle_.empty() || !find_inputs()) return obstacle_;
    const auto difference = first_difference();
    if (!obstacle_.empty()) return obstacle_;
    if (!difference) return std::nullopt;
    expose_inner_values();
    expected_ = verification::run_model(old_, groups_, cpu_seconds_);
    const auto [value, how] = first_difference().value_or(*difference);
    const std::string reason = fmt::format("gives other results for a sample when it is one of several: it {}", how);
    if (value->producer() != nullptr) refuse(*value->producer(), reason);
    fail(Status::model, "the batch cannot be changed: the model {}", reason);
  }

 private:
  /// Makes up inputs that the old model accepts.
  bool find_inputs() {
    std::vector<verification::Port> ports;
    ports.reserve(inputs_.size());
    for (const Value* input : inputs_)
      ports.push_back({input->name, trace_.type_at(*input, trace_.layout(input), group_count * trace_.traced())});
    verification::Sampler sampler(ports, editor_.options.verification.seed);
    obstacle_ = sampler.obstacle();
    if (!obstacle_.empty()) return false;
    for (const Ints& sizes : sampler.starting_sizes(example_sizes(old_))) {
      for (std::size_t index = 0; index < sizes.size(); ++index) sizes_[sampler.symbols()[index]] = sizes[index];
      for (const verification::Spread spread : {verification::Spread{}, {0.05, 1, 2}, {0.05, 1, 1}}) {
        const std::optional<Trial> trial = sampler.draw({sizes, spread});
        if (trial && accepts(*trial)) return true;
      }
    }
    if (obstacle_.empty()) obstacle_ = "its inputs would be too large";
    return false;
  }

  bool accepts(const Trial& trial) {
    whole_ = trial;
    groups_.assign(group_count, trial);
    for (std::int64_t group = 0; group < group_count; ++group) {
      for (std::size_t index = 0; index < inputs_.size(); ++index)
        groups_[group].tensors[index].tensor = part(*inputs_[index], trial.tensors[index].tensor, group).value();
    }
    expected_ = verification::run_model(old_, groups_, cpu_seconds_);
    const auto failed = std::ranges::find_if(expected_, [](const Trial& each) { return !each.failure.empty(); });
    obstacle_ = failed == expected_.end() ? "" : "the original does not run on made-up inputs: " + failed->failure;
    return obstacle_.empty();
  }

  /// What a tensor of the edited model holds for one old batch, if that can be told.
  std::optional<Tensor> part(const Value& value, const Tensor& tensor, std::int64_t group) const {
    const Layout* layout = trace_.layout(&value);
    if (layout == nullptr) return tensor;
    if (layout->axis >= tensor.shape().size() || bit_width(tensor.dtype()) < 8) return std::nullopt;
    const std::int64_t length = tensor.shape()[layout->axis];
    const auto run = trace_.blocks(value, layout->axis) == *layout
                         ? length / group_count
                         : size_in_example(layout->run * trace_.traced(), sizes_);
    if (!run || *run == 0 || length % (*run * group_count) != 0) return std::nullopt;
    return group_of(tensor, layout->axis, *run, group_count, group);
  }

  std::optional<std::pair<const Value*, std::string>> first_difference() {
    const Trial got = verification::run_model(editor_.model, {whole_}, cpu_seconds_).front();
    if (!got.failure.empty()) {
      fail(Status::model,
           "the batch cannot be changed: at a batch size of {}, the model fails. {}\nExport it again with a dynamic "
           "batch.",
           group_count * trace_.traced(), got.failure);
    }
    const auto outputs = editor_.graph().outputs();
    verification::Comparison comparison(editor_.options.verification, precision_, false);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      for (std::int64_t group = 0; group < group_count; ++group) {
        const bool is_paired =
            got.tensors.size() == outputs.size() && expected_[group].tensors.size() == outputs.size();
        const auto own = is_paired ? part(*outputs[index], got.tensors[index].tensor, group) : std::nullopt;
        if (!own || verification::is_all_nan(*own)) {
          obstacle_ = fmt::format("the output {} cannot be compared", editor_.graph().output_slot(index).name);
        } else if (auto how = comparison.difference(*own, expected_[group].tensors[index].tensor)) {
          obstacle_.clear();
          return std::pair(outputs[index], *std::move(how));
        }
      }
    }
    return std::nullopt;
  }

  /// In the order in which they are computed, so that the first to differ is the cause.
  void expose_inner_values() {
    for (Graph* graph : {&editor_.graph(), old_.graph.get()}) {
      while (!graph->outputs().empty()) graph->remove_output(graph->outputs().size() - 1);
    }
    for (const Node& node : editor_.graph()) {
      for (Value* output : node.outputs()) {
        if (trace_.layout(output) == nullptr || !twins_.contains(output)) continue;
        editor_.graph().add_output(*output);
        old_.graph->add_output(*twins_.at(output));
      }
    }
    if (old_.graph->outputs().empty())
      fail(Status::model, "the batch cannot be changed: the results depend on its size");
  }

  const Editor& editor_;
  Model& old_;
  const ValueMap& twins_;
  const Trace& trace_;
  std::vector<Value*> inputs_;
  DType precision_ = DType::undefined;
  int cpu_seconds_ = 0;
  std::string obstacle_;
  ExampleSizes sizes_;
  Trial whole_;
  std::vector<Trial> groups_;
  std::vector<Trial> expected_;
};

}  // namespace

std::optional<std::string> check_by_running(const Editor& editor, Model& old, const ValueMap& twins,
                                            const Trace& trace) {
  return Check(editor, old, twins, trace).run();
}

}  // namespace suture::editing::batching
