// The start and the end of the walk: the model's inputs, weights, outputs and state.

#include "passes/lower/lower.hpp"

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/transform.hpp>

#include "ir/example_sizes.hpp"
#include "passes/lower/functionalize.hpp"
#include "passes/lower/leftovers.hpp"
#include "passes/lower/liveness.hpp"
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
  /// `state` are the weights that are known to be written.
  Lowering(const Model& model, const BuildContext& context, bool is_for_inference,
           const std::vector<const Value*>& state)
      : source_(model.graph.get()), builder_(graph->exit(), context), walk_(model, builder_) {
    walk_.is_for_inference = is_for_inference;
    graph->name = source_->name;
    graph->annotations = source_->annotations;
    for (const Value* input : source_->inputs()) add_input(*input, input->type);
    for (const Value* weight : state) add_input(*weight, weight->initializer()->type()).is_weight = true;
    for (const Value* weight : source_->initializers()) {
      if (!weight->is_graph_input() && std::ranges::find(state, weight) == state.end())
        remember(*weight, walk_.add_initializer(*weight));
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

  std::vector<const Value*> written_weights() const {
    const auto is_written_weight = [](const Root& root) { return root.object->is_weight && root.is_written(); };
    return roots_ | ranges::views::filter(is_written_weight) | ranges::views::transform(&Root::source) |
           ranges::to<std::vector>();
  }

  /// Adds an output for each written weight that the results depend on, and drops the inputs of the others.
  void finish(Report& report) {
    std::vector<const Root*> unread;
    for (const Root& root : roots_) {
      if (root.object->is_weight && root.input != nullptr) {
        unread.push_back(&root);
      } else if (root.input != nullptr && root.is_written()) {
        report.note(fmt::format("The model writes to its input {}. In ONNX the write shows only in the outputs.",
                                root.source->name));
      }
    }
    for (std::size_t before = 0; before != unread.size();) {
      before = unread.size();
      const auto live = live_values(*graph);
      std::erase_if(unread,
                    [&](const Root* root) { return live.contains(root->input) && add_state_output(*root, report); });
    }
    prune(*graph);
    for (const Root* root : unread)
      graph->remove_input(std::ranges::find(graph->inputs(), root->input) - graph->inputs().begin());
    for (const auto& [node, name] : walk_.lowered) ++report.changes[name];
    for (std::string& sentence : builder_.notes) report.note(std::move(sentence));
  }

  const Reasons& reasons() const { return walk_.reasons; }

  std::unique_ptr<Graph> graph = std::make_unique<Graph>();

 private:
  /// An input or weight of the model, with what it held at the start.
  struct Root {
    const Value* source;
    Object* object;
    Val first;
    Value* input = nullptr;

    bool is_written() const { return !object->state.value.is_same(first); }
  };

  void remember(const Value& source, Object& object, Value* input = nullptr) {
    roots_.push_back({&source, &object, object.state.value, input});
  }

  Object& add_input(const Value& source, Type type) {
    const bool is_split = is_complex(type.dtype) && type.shape;
    if (is_split) {
      type.dtype = real_dtype(type.dtype);
      type.shape->emplace_back(2);
      note(fmt::format("The complex input {} is real, with a last axis of 2.", source.name));
    }
    Value& input = graph->add_input(source.name, std::move(type));
    input.annotations = source.annotations;
    if (source.is_graph_input() && source.initializer() != nullptr) input.set_initializer(*source.initializer());
    Object& object =
        walk_.heap.add(is_split ? Val::of(&input).as_complex() : Val::of(&input), Object::Layout::contiguous);
    walk_.define(source, object);
    remember(source, object, &input);
    return object;
  }

  void add_outputs(Object& object, const OutputSlot& slot) {
    if (object.has_known_items()) {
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

  bool add_state_output(const Root& root, Report& report) {
    const std::string& name = root.source->name;
    add_outputs(*root.object, {name + ".next"});
    const std::string bytes = root.source->initializer()->bytes();
    const bool is_zero = std::ranges::all_of(bytes, [](char byte) { return byte == 0; });
    report.note(
        fmt::format("The buffer {0} keeps state between calls, so it is an input: give it {1} at first, and then the "
                    "output {0}.next.",
                    name, is_zero ? "zeros" : "its value in the module"));
    return true;
  }

  const Graph* source_;
  Builder builder_;
  Walk walk_;
  std::vector<Root> roots_;
};

}  // namespace

std::vector<Unlowered> lower(Model& model, Context& context) {
  RuleSet rules = context.settings.rules;
  rules.add(built_in_rules(Phase::lower));
  BuildContext building = context.for_rules();
  building.lowerings = &rules;
  building.evaluate = evaluate_one;
  building.target_opset = model.opset();
  building.example_size = [examples = example_sizes(model)](Dim size) { return size_in_example(size, examples); };
  take_metadata(model, example_sizes_key);
  const bool is_for_inference = take_metadata(model, "suture.training") == "1";

  // Reads of a weight are folded as constants, so one that turns out to be written needs another walk.
  for (std::vector<const Value*> state;;) {
    Lowering lowering(model, building, is_for_inference, state);
    const std::size_t known = state.size();
    for (const Value* weight : lowering.written_weights()) {
      if (std::ranges::find(state, weight) == state.end()) state.push_back(weight);
    }
    if (state.size() > known) continue;
    lowering.finish(context.report);
    std::swap(model.graph, lowering.graph);
    return find_leftovers(model, lowering.reasons());
  }
}

}  // namespace suture
