#include "passes/edit/verification.hpp"

#include <algorithm>
#include <cmath>

#include "diagnostics/faults.hpp"
#include "formats/onnx/write.hpp"
#include "ir/clone.hpp"
#include "passes/edit/lookup.hpp"
#include "passes/precision/floats.hpp"
#include "pipeline/record.hpp"
#include "run/onnx_worker.hpp"
#include "support/fail.hpp"
#include "support/temporary_folder.hpp"
#include "verify/verifier.hpp"

namespace suture::editing {
namespace {

using Outcome = Verification::Outcome;

Verification compare(const Model& original, const Model& edited, const VerifyOptions& options, Record* record) {
  const TemporaryFolder folder;
  write_onnx(original, folder.file("original.onnx"));
  write_onnx(edited, folder.file("edited.onnx"));
  Report ignored;
  const Model written = read_onnx(folder.file("edited.onnx"), ignored);
  Verification result =
      verification::compare_runs(verification::Original(folder.file("original.onnx")),
                                 {written, folder.file("edited.onnx")}, {.verification = options}, false);
  if (record != nullptr) record->verification = result;
  return result;
}

bool may_change_results(const Edit& edit) {
  return std::holds_alternative<edits::RemoveNode>(edit) || std::holds_alternative<edits::SetAttribute>(edit) ||
         std::holds_alternative<edits::SetWeight>(edit) || std::holds_alternative<edits::Join>(edit);
}

bool is_halving(const Edit& edit) {
  const auto* conversion = std::get_if<edits::ConvertFloats>(&edit);
  return conversion != nullptr && parse_dtype(conversion->dtype) == DType::float16;
}

/// Whether every tensor of type `narrow` is also of type `wide`.
bool covers(const Type& wide, const Type& narrow) {
  if (!wide.shape || !narrow.shape) return !wide.shape;
  return std::ranges::equal(*wide.shape, *narrow.shape, [](Dim a, Dim b) { return !a.is_constant() || a == b; });
}

/// Makes the outputs of `before` the values that `after` returns, and casts those of `after` back.
bool align_outputs(const Editor& before, const Editor& after) {
  std::vector<Value*> shared;
  for (std::size_t index = 0; index < after.graph().outputs().size(); ++index) {
    const Value* value = shared.emplace_back(value_named(before.graph(), after.graph().output_slot(index).name));
    if (value == nullptr) return false;
    Value& edited = *after.graph().outputs()[index];
    if (value->type.is_ranked() && edited.type.dtype != value->type.dtype)
      after.graph().set_output(index, after.cast(edited, value->type.dtype, after.graph().exit()));
  }
  while (!before.graph().outputs().empty()) before.graph().remove_output(before.graph().outputs().size() - 1);
  for (std::size_t index = 0; index < shared.size(); ++index)
    before.graph().add_output(*shared[index], after.graph().output_slot(index).name);
  before.prune();
  return !shared.empty();
}

/// Makes `before` take the inputs of `after`.
bool align_inputs(const Editor& before, const Graph& after) {
  Graph& graph = before.graph();
  const std::vector<Value*> old_inputs = fed_inputs(graph);
  for (const Value* input : fed_inputs(after)) {
    const auto old = std::ranges::find(old_inputs, input->name, &Value::name);
    if (old == old_inputs.end() || !covers((*old)->type, input->type)) return false;
    Value* fed = &graph.add_input(input->name, input->type);
    if (input->type.dtype != (*old)->type.dtype) fed = &before.cast(*fed, (*old)->type.dtype, *graph.begin());
    (*old)->replace_uses_with(*fed);
  }
  for (const Value* old : old_inputs) {
    if (!old->uses().empty()) return false;
    graph.remove_input(std::ranges::find(graph.inputs(), old) - graph.inputs().begin());
  }
  return true;
}

/// On a CPU, ONNX Runtime computes most float16 nodes in float32, and so hides what would overflow on other devices.
void require_no_overflow(const Model& before, const Graph& after, const VerifyOptions& options) {
  std::unordered_map<std::string, const Node*> halves;
  for (const Node& node : after) {
    for (const Value* output : node.outputs()) {
      if (output->type.dtype == DType::float16 && !node.is("Cast")) halves[output->name] = &node;
    }
  }
  std::vector<verification::Port> ports;
  for (const Value* input : fed_inputs(*before.graph)) ports.push_back({input->name, input->type});
  verification::Sampler sampler(ports, options.seed);
  if (options.data.empty() && !sampler.unsupported_input().empty()) return;
  const std::optional<Tensors> inputs = options.data.empty()
                                            ? sampler.draw(sampler.starting_recipes(example_sizes(before)).front())
                                            : sampler.read(options.data.front());
  if (!inputs) return;
  for (const auto& [name, tensor] : verification::values_of(before, *inputs, cpu_seconds_for(before))) {
    if (!halves.contains(name) || !tensor.has_numbers()) continue;
    for (const double number : tensor.reals()) {
      if (!overflows_float16(number)) continue;
      fail(Status::model,
           "{} gives {:.3g}, which float16 cannot hold. Pass it and its readers to --except.\nNothing was written.",
           place_of(*halves.at(name)), number);
    }
  }
}

}  // namespace

bool is_lossy(const Edit& edit) { return is_halving(edit) || std::holds_alternative<edits::Quantize>(edit); }

bool compare_with(Model before, const Editor& editor, const Edit& edit, std::string_view name) {
  // It has checked itself, sample by sample.
  if (std::holds_alternative<edits::DynamicBatch>(edit)) return true;
  Model after = clone(editor.model);
  const Editor old_side{before, editor.context};
  const Editor new_side{after, editor.context};
  // A rename leaves everything in its place, which is how `verify` pairs what has different names.
  const bool is_comparable = std::holds_alternative<edits::Rename>(edit)
                                 ? !after.graph->outputs().empty()
                                 : align_outputs(old_side, new_side) && align_inputs(old_side, *after.graph);
  if (!is_comparable || !new_side.infer().empty()) return false;

  VerifyOptions options = editor.options.verification;
  const bool has_floor = options.has_floor();
  if (!is_lossy(edit) && !may_change_results(edit)) options.min_cosine = options.min_top1 = options.max_divergence = {};
  options.lossy = is_lossy(edit);
  if (is_halving(edit)) require_no_overflow(before, *after.graph, options);
  if (is_halving(edit) && !has_floor) {
    // The tolerance would follow the original, which is more precise.
    options.rtol = options.rtol.value_or(2e-2);
    options.atol = options.atol.value_or(2e-3);
  }
  Verification result = compare(before, after, options, editor.context.record);
  if (result.outcome == Outcome::same) {
    for (std::string& gap : result.gaps) editor.report.note(std::move(gap));
    editor.report.note(fmt::format("{}: {}", name, result.summary));
  } else if (!may_change_results(edit) || has_floor) {
    fail(Status::model, "{}: {}\nNothing was written.", name, result.summary);
  } else if (result.outcome == Outcome::different) {
    editor.report.note(fmt::format("{}: The results have changed, as they may with this edit.", name));
  }
  return result.outcome == Outcome::same;
}

void require_running(const Editor& editor) {
  // An edit may well leave outputs that are all zero.
  VerifyOptions options = editor.options.verification;
  if (options.has_floor())
    fail(Status::model,
         "an edit leaves nothing to compare, so the floor cannot be checked. Make it in a call of its own.");
  options.lossy = false;
  options.atol = options.atol.value_or(HUGE_VAL);
  const Verification result = compare(editor.model, editor.model, options, editor.context.record);
  if (result.outcome != Outcome::same)
    fail(Status::model, "the edited model was run on its own. {}\nNothing was written.", result.summary);
  const std::string sentence =
      "The edited model runs in ONNX Runtime. Not every edit leaves results that can be compared.";
  editor.report.note(sentence);
  if (Record* record = editor.context.record) record->verification = {Outcome::not_verified, sentence};
}

}  // namespace suture::editing
