// The start and the end of the walk: the model's inputs and outputs.

#include "passes/lower/lower.hpp"

#include <algorithm>

#include "ir/example_sizes.hpp"
#include "passes/lower/baked_sizes.hpp"
#include "passes/lower/functionalize.hpp"
#include "passes/lower/leftovers.hpp"
#include "passes/lower/liveness.hpp"
#include "passes/lower/state.hpp"
#include "passes/lower/vendor/channel_blocks.hpp"
#include "rewrite/builder/guards.hpp"
#include "rewrite/built_in.hpp"
#include "run/evaluate.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using namespace lowering;

/// Removes an entry of the model's metadata, and gives its value.
std::string take_metadata(Model& model, std::string_view key) {
  Properties& metadata = model.annotations.metadata;
  const auto found = std::ranges::find(metadata, key, &Properties::value_type::first);
  if (found == metadata.end()) return "";
  std::string value = std::move(found->second);
  metadata.erase(found);
  return value;
}

/// One walk over the model, which builds a new graph.
class Lowering {
 public:
  Lowering(const Model& model, const BuildContext& context, bool may_be_training, const Target* target,
           StateTypes& state_types)
      : source_(model.graph.get()),
        builder_(graph->exit(), context),
        walk_(model, builder_),
        state_(walk_, state_types) {
    walk_.may_be_training = may_be_training;
    walk_.target = target;
    walk_.on_attribute = [this](const Node& node) { state_.add_attribute(node); };
    graph->name = source_->name;
    graph->annotations = source_->annotations;
    for (const Value* input : source_->inputs()) add_input(*input);
    for (const Value* weight : source_->initializers()) {
      if (!weight->is_graph_input()) state_.add_weight(*weight);
    }
    try {
      walk_.run_nodes(*source_);
    } catch (const Raised& raised) {
      const bool has_place = builder_.origin && !builder_.origin->source.empty();
      fail(Status::model,
           "for inputs of these types and shapes, the model always raises: {}{}\nCheck the --input specs.",
           raised.message, has_place ? fmt::format(" (at {})", builder_.origin->source) : "");
    }
    for (std::size_t index = 0; index < source_->outputs().size(); ++index) {
      add_outputs(walk_.object(source_->outputs()[index]), source_->output_slot(index));
    }
  }

  bool needs_another_walk() { return state_.update_types(); }

  void finish(bool is_trace, Report& report) {
    if (is_trace) check_baked_sizes(*graph);
    attach_guards(*graph);
    for (const Input& input : inputs_) {
      if (input.object->state.value.is_same(input.first)) continue;
      report.note(
          fmt::format("The model writes to its input {}. In ONNX the write shows only in the outputs.", input.name));
    }
    const std::vector<Value*> unread = state_.add_outputs(report);
    prune(*graph);
    for (const Value* input : unread)
      graph->remove_input(std::ranges::find(graph->inputs(), input) - graph->inputs().begin());
    for (const auto& [node, name] : walk_.lowered) ++report.changes[name];
    for (std::string& sentence : builder_.notes) report.note(std::move(sentence));
  }

  const Reasons& reasons() const { return walk_.reasons; }

  std::unique_ptr<Graph> graph = std::make_unique<Graph>();

 private:
  struct Input {
    std::string name;
    Object* object;
    /// What it held at the start.
    Val first;
  };

  void add_input(const Value& source) {
    const auto [input, value] = walk_.add_input(source.name, source.type);
    input->annotations = source.annotations;
    if (source.initializer() != nullptr) input->set_initializer(*source.initializer());
    Object& object = walk_.heap.add(value, Object::Layout::contiguous);
    walk_.define(source, object);
    inputs_.push_back({source.name, &object, value});
  }

  void add_outputs(Object& object, const OutputSlot& slot) {
    const bool is_optional = object.kind == Object::Kind::optional;
    if (object.has_known_items() && !is_optional && object.untracked.empty()) {
      for (std::size_t index = 0; index < object.state.items.size(); ++index) {
        const Val key = object.kind == Object::Kind::dict ? object.state.keys[index] : Val(index);
        const bool is_alone = object.kind == Object::Kind::list && object.state.items.size() == 1;
        add_outputs(*object.state.items[index], {key.is_string() ? key.text()
                                                 : is_alone      ? slot.name
                                                                 : fmt::format("{}_{}", slot.name, key)});
      }
      return;
    }
    try {
      if (is_optional) decline("whether it is None is known only at run time");
      if (!object.untracked.empty()) decline(std::string(object.untracked));
      Val value = read(walk_.heap, object);
      if (value.is_none()) return;
      if (value.is_complex()) {
        note(fmt::format("The complex output {} is real, with a last axis of 2.", slot.name));
        value = value.as_real();
      }
      graph->add_output(value.is_string() ? Val(Tensor::from_strings({}, {value.text()})).value()
                                          : (value.is_tensor() ? value : value.as_number()).value());
    } catch (const Declined& declined) {
      graph->add_output(
          walk_.undecided({}, fmt::format("the output {} cannot be written: {}", slot.name, declined.reason)).value());
    }
    graph->output_slot(graph->outputs().size() - 1) = slot;
  }

  const Graph* source_;
  Builder builder_;
  Walk walk_;
  ModelState state_;
  std::vector<Input> inputs_;
};

}  // namespace

std::vector<Unlowered> lower(Model& model, Context& context, VendorOperators vendor_operators) {
  const Target* target = vendor_operators == VendorOperators::keep ? &context.target : nullptr;
  prepare_channel_blocks(model, context);
  // Inference lowers each placeholder alone, and copying the built-in rules would take longer than that.
  const RuleSet& built_in = built_in_rules(Phase::lower);
  RuleSet combined = context.settings.rules;
  if (!combined.all().empty()) combined.add(built_in);
  const RuleSet& rules = combined.all().empty() ? built_in : combined;
  BuildContext building = context.for_rules();
  building.lowerings = &rules;
  building.evaluate = evaluate_one;
  building.target_opset = model.opset();
  building.example_size = [examples = example_sizes(model)](Dim size) { return size_in_example(size, examples); };
  take_metadata(model, example_sizes_key);
  const bool is_trace = take_metadata(model, "suture.traced") == "1";
  const bool may_be_training = take_metadata(model, "suture.training") == "1";

  for (StateTypes state_types;;) {
    try {
      Lowering lowering(model, building, may_be_training, target, state_types);
      if (lowering.needs_another_walk()) continue;
      lowering.finish(is_trace, context.report);
      std::swap(model.graph, lowering.graph);
      std::vector<Unlowered> left = find_leftovers(model, lowering.reasons());
      if (target != nullptr)
        std::erase_if(left,
                      [&](const Unlowered& each) { return each.reason.empty() && target->has_operator(each.op); });
      return left;
    } catch (const Declined& declined) {
      fail(Status::model,
           "the state of the model cannot be passed from call to call: {}. Pass it as an argument, and return it.",
           declined.reason);
    }
  }
}

}  // namespace suture
