#include "passes/edit/batch/check.hpp"

#include <algorithm>

#include "ir/placeholder.hpp"
#include "passes/edit/batch/search.hpp"
#include "run/onnx_worker.hpp"
#include "support/fail.hpp"
#include "verify/compare.hpp"
#include "verify/samples.hpp"

namespace suture::editing::batching {
namespace {

constexpr std::int64_t group_count = 3;
constexpr std::size_t many_nodes = 50'000;

class Check {
 public:
  Check(const Editor& editor, Model& old, const ValueMap& twins, const Trace& trace)
      : editor_(editor),
        old_(old),
        twins_(twins),
        trace_(trace),
        inputs_(fed_inputs(editor.graph())),
        limits_{cpu_seconds_for(old)} {
    const auto note_precision = [&](const Value* value) {
      precision_ = verification::narrower(precision_, value->type.dtype);
    };
    walk(*old.graph, [&](const Node& node) {
      std::ranges::for_each(node.outputs(), note_precision);
      // The number of iterations may be a made-up input.
      if (node.is("Loop") && limits_.cpu_seconds == 0) limits_.cpu_seconds = 20;
      if (is_random(node)) why_not_ = "it draws random numbers";
    });
    if (old.graph->node_count() > many_nodes && !editor.options.verify)
      why_not_ = "ONNX Runtime takes minutes to load so many nodes; --verify waits for it";
  }

  std::optional<std::string> run() {
    if (!why_not_.empty() || !find_inputs()) return why_not_;
    const auto difference = first_difference();
    if (!why_not_.empty()) return why_not_;
    if (!difference) return std::nullopt;
    expose_inner_values();
    OnnxWorker exposed(old_, limits_);
    run_groups(exposed);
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
    why_not_ = sampler.unsupported_input();
    if (!why_not_.empty()) return false;
    OnnxWorker worker(old_, limits_);
    for (const verification::Recipe& recipe : sampler.starting_recipes(example_sizes(old_))) {
      for (std::size_t index = 0; index < recipe.sizes.size(); ++index)
        sizes_[sampler.symbols()[index]] = recipe.sizes[index];
      const std::optional<Tensors> inputs = sampler.draw(recipe);
      if (!inputs) continue;
      whole_ = *inputs;
      const std::string failure = run_groups(worker);
      why_not_ = failure.empty() ? "" : "the original does not run on made-up inputs: " + failure;
      if (failure.empty()) return true;
    }
    if (why_not_.empty()) why_not_ = "its inputs would be too large";
    return false;
  }

  /// Runs the old model on each old batch of the inputs. Returns the first failure, if any.
  std::string run_groups(Worker& worker) {
    expected_.assign(group_count, {});
    for (std::int64_t group = 0; group < group_count; ++group) {
      Tensors inputs = whole_;
      for (std::size_t index = 0; index < inputs.size(); ++index)
        inputs[index].tensor = part(*inputs_[index], whole_[index].tensor, group).value();
      expected_[group] = worker.run(inputs);
      if (!expected_[group].failure.empty()) return expected_[group].failure;
    }
    return "";
  }

  /// What a tensor of the edited model holds for one old batch, if that is known.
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
    const RunResult got = OnnxWorker(editor_.model, {limits_.cpu_seconds * 10}).run(whole_);
    if (!got.failure.empty()) {
      fail(Status::model,
           "the batch cannot be changed: at a batch size of {}, the model fails. {}\nExport it again with a dynamic "
           "batch.",
           group_count * trace_.traced(), got.failure);
    }
    const auto outputs = editor_.graph().outputs();
    const verification::Comparison comparison(editor_.options.verification, precision_, false);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      for (std::int64_t group = 0; group < group_count; ++group) {
        const bool is_paired =
            got.tensors.size() == outputs.size() && expected_[group].tensors.size() == outputs.size();
        const auto own = is_paired ? part(*outputs[index], got.tensors[index].tensor, group) : std::nullopt;
        if (!own || verification::is_all_nan(*own)) {
          why_not_ = fmt::format("the output {} cannot be compared", editor_.graph().output_slot(index).name);
        } else if (auto how = comparison.difference(*own, expected_[group].tensors[index].tensor)) {
          why_not_.clear();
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
  RunLimits limits_;
  DType precision_ = DType::undefined;
  /// Why the check cannot be made; empty if it can.
  std::string why_not_;
  ExampleSizes sizes_;
  Tensors whole_;
  std::vector<RunResult> expected_;
};

}  // namespace

std::optional<std::string> check_by_running(const Editor& editor, Model& old, const ValueMap& twins,
                                            const Trace& trace) {
  return Check(editor, old, twins, trace).run();
}

}  // namespace suture::editing::batching
