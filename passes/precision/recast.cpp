#include "passes/precision/recast.hpp"

#include <algorithm>

#include "diagnostics/faults.hpp"
#include "ir/ops/bindings.hpp"
#include "ir/ops/traits.hpp"
#include "passes/edit/weights.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

DType element_dtype(const Type& type) { return type.element ? element_dtype(*type.element) : type.dtype; }

Type with_dtype(Type type, DType dtype) {
  if (type.element == nullptr) type.dtype = dtype;
  if (type.element != nullptr) type.element = std::make_shared<const Type>(with_dtype(*type.element, dtype));
  return type;
}

/// Null stands for a parameter of a function. One that lists no dtypes takes sequences.
bool admits(const Parameter* parameter, DType dtype) {
  if (parameter == nullptr) return true;
  return parameter->name != "roi" &&
         (parameter->dtypes.empty() || std::ranges::binary_search(parameter->dtypes, dtype));
}

class Recaster {
 public:
  Recaster(const Editor& editor, const Recast& recast) : editor_(editor), recast_(recast) {}

  void run() {
    walk_graphs(editor_.graph(), [&](Graph& graph) { collect(graph); });
    walk(editor_.graph(), [&](Node& node) {
      if (recast_.nodes.contains(&node)) convert_attributes(node);
    });
    for (const auto& [value, changes] : values_) value->constant() ? convert_weight(*value) : convert(*value, changes);
    walk(editor_.graph(), drop_identity_cast);
  }

 private:
  void collect(Graph& graph) {
    const auto add = [&](Value* value, bool changes) {
      if (recast_.applies_to(value->type)) values_.emplace_back(value, changes);
    };
    const Node* owner = graph.owner();
    for (Value* input : graph.inputs()) add(input, owner ? recast_.nodes.contains(owner) : recast_.changes_inputs);
    for (Value* weight : graph.initializers()) {
      if (!weight->is_graph_input()) add(weight, false);
    }
    for (const Node& node : graph) {
      for (Value* output : node.outputs())
        add(output, recast_.nodes.contains(&node) && admits(output_parameter(node, output->index()), recast_.to));
    }
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) {
      Type& declared = graph.output_slot(index).declared;
      if (recast_.applies_to(declared) && recast_.is_wanted_by({&graph.exit(), index}))
        declared = with_dtype(declared, recast_.to);
    }
  }

  /// Those that say which dtype the node gives. Left out, they mean float32 or the dtype of an input.
  void convert_attributes(Node& node) const {
    if (node.outputs().empty() || !recast_.applies_to(node.output().type)) return;
    for (const Parameter& parameter : node.signature().attributes) {
      if (parameter.kind == Parameter::Kind::dtype)
        node.set_attribute(parameter.name, static_cast<std::int64_t>(recast_.to));
    }
    if (node.is("ConstantOfShape")) {
      const bool has_value = node.attribute<Tensor>("value") != nullptr;
      node.set_attribute("value", has_value ? converted(node.output()) : Tensor::from_ints(recast_.to, {1}, {0}));
    }
  }

  Tensor converted(const Value& value) const {
    return recast_.convert ? recast_.convert(value) : held_by(value)->cast(recast_.to);
  }

  void convert_weight(Value& weight) const {
    std::vector<Use> uses = weight.uses();
    std::erase_if(uses, [&](const Use& use) { return !recast_.is_wanted_by(use); });
    if (uses.empty()) return;
    if (uses.size() == weight.uses().size()) return set_weight(weight, converted(weight));
    Value& copy = weight.graph().add_initializer(name_as(weight, recast_.to), converted(weight));
    for (const Use& use : uses) use.user->set_input(use.index, &copy);
  }

  void convert(Value& value, bool changes) const {
    const DType old = element_dtype(value.type);
    if (changes && value.initializer() != nullptr) value.set_initializer(converted(value));
    if (changes) value.type = with_dtype(value.type, recast_.to);
    const DType other = changes ? old : recast_.to;
    Value* cast = nullptr;
    for (const Use& use : std::vector(value.uses())) {
      if (accepts_any_dtype(use) || recast_.is_wanted_by(use) == changes) continue;
      if (!value.type.is_tensor()) {
        fail(Status::model, "`{}` is {}, which cannot be cast. All that make or read it must have one dtype.",
             value.name, value.type);
      }
      if (cast == nullptr) {
        Node* producer = value.producer();
        Node& position = producer == nullptr ? *value.graph().begin()
                         : producer->next()  ? *producer->next()
                                             : value.graph().exit();
        cast = &editor_.cast(value, other, position);
        cast->name = name_as(value, other);
      }
      use.user->set_input(use.index, cast);
    }
  }

  static std::string name_as(const Value& value, DType dtype) {
    return value.name.empty() ? "" : fmt::format("{}.{}", value.name, dtype);
  }

  static void drop_identity_cast(Node& node) {
    if (!node.is("Cast") || !node.input(0)->type.is_ranked() || node.input(0)->type.dtype != node.output().type.dtype)
      return;
    node.output().replace_uses_with(*node.input(0));
    node.graph().erase(node);
  }

  const Editor& editor_;
  const Recast& recast_;
  /// Those of the old dtypes, and whether each gets the new one where it is made.
  std::vector<std::pair<Value*, bool>> values_;
};

}  // namespace

const Tensor* held_by(const Value& value) {
  if (value.initializer() != nullptr) return value.initializer();
  const Node* node = value.producer();
  return node != nullptr && node->is("ConstantOfShape") ? node->attribute<Tensor>("value") : value.constant();
}

bool accepts_any_dtype(const Use& use) { return use.user->is("Cast") || has_trait(*use.user, trait::reads_shape); }

bool Recast::applies_to(const Type& type) const { return std::ranges::count(from, element_dtype(type)) > 0; }

bool Recast::can_convert(const Node& node, const Target& target) const {
  Bindings bindings = bindings_of(node);
  const bool was_usable = target.accepts(node, bindings);
  bool changes = false;
  for (Binding& binding : bindings) {
    if (std::ranges::count(from, binding.dtype) == 0 || !admits(binding.parameter, to)) continue;
    binding.dtype = to;
    changes = true;
  }
  return changes && (!was_usable || target.accepts(node, bindings));
}

bool Recast::is_wanted_by(const Use& use) const {
  const Node& user = *use.user;
  if (accepts_any_dtype(use)) return false;
  if (!user.is_exit()) return nodes.contains(&user) && admits(user.signature().input_at(use.index), to);
  return user.graph().owner() != nullptr ? nodes.contains(user.graph().owner()) : outputs.contains(use.index);
}

void apply_recast(const Editor& editor, const Recast& recast) {
  Recaster(editor, recast).run();
  // What a function declares of its values was true of the old dtype.
  for (const Function& function : editor.model.functions) for_each_type(*function.body, [](Type& type) { type = {}; });
}

}  // namespace suture::editing
