// The inputs and outputs of a model that comes from PyTorch: `--input` and `--output`.

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "formats/input_spec.hpp"
#include "formats/placeholders/outputs.hpp"
#include "formats/read.hpp"
#include "ir/example_sizes.hpp"
#include "ir/placeholder.hpp"
#include "pipeline/pass.hpp"
#include "pipeline/record.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

bool is_list(const Value* input) { return input->type.kind == Type::Kind::sequence; }
bool may_be_left_out(const Value* input) {
  return input->type.kind == Type::Kind::optional || input->initializer() != nullptr;
}

[[noreturn]] void ask_for_specs(const std::vector<Value*>& parameters, std::string_view problem) {
  std::vector<std::string> listed;
  std::vector<std::string> example;
  for (const Value* input : parameters) {
    const bool is_known = input->type.is_ranked();
    const std::string type = is_known         ? format_as(input->type)
                             : is_list(input) ? "a list of tensors, one --input each"
                                              : "a tensor";
    listed.push_back(fmt::format("  {}: {}{}", input->name, type, may_be_left_out(input) ? " (may be left out)" : ""));
    if (!may_be_left_out(input))
      example.push_back(fmt::format("--input '{}:{}'", input->name, is_known ? type : "float32[batch,3]"));
  }
  fail(Status::usage, "{}. The model's parameters are:\n{}\nGive one --input for each, in order, such as: {}", problem,
       fmt::join(listed, "\n"), fmt::join(example, " "));
}

/// How many specs each parameter takes. One that may be left out is skipped if a later one has the name at hand.
std::vector<std::size_t> share_out(const std::vector<Value*>& parameters, const std::vector<InputSpec>& specs) {
  std::vector<std::size_t> counts;
  std::size_t next = 0;
  for (auto parameter = parameters.begin(); parameter != parameters.end(); ++parameter) {
    const std::span later(parameter + 1, parameters.end());
    const auto reserved = static_cast<std::size_t>(std::ranges::count_if(later, std::not_fn(may_be_left_out)));
    const auto is_spare = [&] {
      return specs.size() - next > reserved &&
             std::ranges::none_of(later, [&](const Value* other) { return other->name == specs[next].name; });
    };
    const std::size_t first = next;
    if (next < specs.size() && (!may_be_left_out(*parameter) || is_spare())) ++next;
    const bool shares_with_list = std::ranges::any_of(later, is_list);
    while (is_list(*parameter) && is_spare() && (!shares_with_list || specs[next].name.starts_with((*parameter)->name)))
      ++next;
    counts.push_back(next - first);
  }
  if (next < specs.size())
    ask_for_specs(parameters, fmt::format("there are {} --input specs, but the model takes {}", specs.size(), next));
  return counts;
}

class Binder {
 public:
  Binder(Model& model, FileKind kind)
      : model_(&model), parameters_(model.graph->inputs()), is_exported_(kind == FileKind::exported_program) {}

  void bind(const std::vector<InputSpec>& specs) {
    const std::vector<std::size_t> counts = share_out(parameters_, specs);
    auto spec = specs.begin();
    std::vector<std::vector<std::pair<std::string, Type>>> inputs;
    for (const Value* parameter : parameters_) {
      auto& own = inputs.emplace_back();
      for (std::size_t count = counts[inputs.size() - 1]; count > 0; --count, ++spec)
        own.emplace_back(spec->name, type_for(*parameter, *spec));
      if (own.empty() && !may_be_left_out(parameter))
        own.emplace_back(parameter->name, type_for(*parameter, {parameter->name}));
    }
    for (std::size_t index = 0; index < parameters_.size(); ++index) replace(*parameters_[index], inputs[index]);
    finish();
  }

 private:
  Type type_for(const Value& parameter, const InputSpec& spec) {
    const Type& recorded = parameter.type.element ? *parameter.type.element : parameter.type;
    const Type type = Type::tensor(spec.dtype.value_or(recorded.dtype), spec.shape ? spec.shape : recorded.shape);
    if (!type.is_ranked())
      ask_for_specs(parameters_, fmt::format("the file does not record the dtype and shape of {}", parameter.name));
    if (is_exported_ && (contradicts(type, recorded) || !match_sizes(*recorded.shape, *type.shape))) {
      fail(Status::usage,
           "--input {}: the program was exported for {}, and holds for nothing else. To make an axis dynamic, export "
           "it again with dynamic_shapes.",
           spec.name, recorded);
    }
    if (!is_exported_ && recorded.shape && recorded.shape->size() == type.shape->size())
      match_sizes(*type.shape, *recorded.shape);
    return type;
  }

  /// Learns what each symbol of `general` is in `particular`. Fails if a fixed size is not kept.
  bool match_sizes(const Shape& general, const Shape& particular) {
    bool keeps_fixed_sizes = true;
    for (std::size_t axis = 0; axis < general.size(); ++axis) {
      if (general[axis].is_symbol() && general[axis] != particular[axis])
        meanings_.emplace_back(general[axis], particular[axis]);
      keeps_fixed_sizes &= !general[axis].is_constant() || general[axis] == particular[axis];
    }
    return keeps_fixed_sizes;
  }

  /// New inputs go last, and the old ones from the front, so the order is kept.
  void replace(Value& parameter, const std::vector<std::pair<std::string, Type>>& inputs) {
    Graph& graph = *model_->graph;
    std::vector<Value*> added;
    for (const auto& [name, type] : inputs) {
      if (!names_.insert(name).second)
        fail(Status::usage, "two inputs are named {}. Give each a name of its own.", name);
      added.push_back(&graph.add_input(name, type));
    }
    PlaceholderWriter writer(graph.node_count() > 0 ? *graph.begin() : graph.exit());
    if (!added.empty()) {
      parameter.replace_uses_with(is_list(&parameter) ? writer.list(added) : *added.front());
    } else if (parameter.initializer() == nullptr) {
      parameter.replace_uses_with(writer.none());
    }
    parameter.name.clear();
    graph.remove_input(0);
  }

  void finish() {
    if (is_exported_) {
      // A size that is named or pinned on one input is the same size on the others.
      const auto meaning = [&](Dim symbol) {
        const auto found = std::ranges::find(meanings_, symbol, &std::pair<Dim, Dim>::first);
        return found == meanings_.end() ? symbol : found->second;
      };
      for (Value* input : model_->graph->inputs()) {
        for (Dim& size : *input->type.shape) size = size.substitute(meaning);
      }
    }
    // A program's examples are for its own symbols, and a trace's are the sizes that it recorded.
    const ExampleSizes examples = example_sizes(*model_);
    for (const auto& [general, particular] : meanings_) {
      if (const auto size = size_in_example(is_exported_ ? general : particular, examples)) {
        add_example_size(*model_, is_exported_ ? particular : general, *size);
      }
    }
    if (!is_exported_ && !example_sizes(*model_).empty())
      model_->annotations.metadata.emplace_back("suture.traced", "1");
  }

  Model* model_;
  std::vector<Value*> parameters_;
  bool is_exported_;
  std::vector<std::pair<Dim, Dim>> meanings_;
  std::set<std::string> names_;
};

/// A list parameter becomes as many inputs as it is given specs, and a parameter with a default may be left out.
void bind_inputs(Model& model, Context& context) {
  std::vector<InputSpec> parsed;
  std::ranges::transform(context.settings.inputs, std::back_inserter(parsed), parse_input_spec);
  Binder(model, identify(context.settings.source)).bind(parsed);
  flatten_outputs(*model.graph);
  if (context.record != nullptr) context.record->source = overview_of(model, context.settings.source);
  model.producer_name = "suture";
  model.opsets[""] = context.settings.opset;
}

void name_outputs(Model& model, Context& context) {
  Graph& graph = *model.graph;
  const std::vector<std::string>& names = context.settings.output_names;
  if (names.size() > graph.outputs().size()) {
    fail(Status::usage, "there are {} --output names, but the model has {} outputs", names.size(),
         graph.outputs().size());
  }
  std::set<std::string_view> taken;
  for (const Value* input : graph.inputs()) taken.insert(input->name);
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index].empty() || !taken.insert(names[index]).second) {
      fail(Status::usage, "--output '{}': each input and output needs a name of its own", names[index]);
    }
    graph.output_slot(index).name = names[index];
  }
}

const RegisterPass inputs{{
    .name = "bind_inputs",
    .guarantee = "each input is one tensor with a name, a dtype and a shape",
    .run = bind_inputs,
    .changes_graph = false,
}};

const RegisterPass outputs{{
    .name = "name_outputs",
    .guarantee = "the outputs have the names asked for",
    .run = name_outputs,
    .applies = [](const Model&, const Context& context) { return !context.settings.output_names.empty(); },
    .changes_graph = false,
}};

}  // namespace
}  // namespace suture
