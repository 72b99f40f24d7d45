// The placeholder is lowered in a model of its own, whose inputs have the types of its arguments.
#include "passes/lower/placeholder_types.hpp"

#include <algorithm>

#include "ir/clone.hpp"
#include "ir/placeholder.hpp"
#include "passes/lower/lower.hpp"
#include "suture/error.hpp"

namespace suture {
namespace {

/// Whether its result may be something other than a tensor, such as a list, which no type describes.
bool may_give_no_tensor(const Node& node) {
  if (node.signature().domain == "prim") return !node.is("prim::ListUnpack") && !node.is("prim::TupleUnpack");
  if (node.signature().domain == "python") return true;
  return std::ranges::any_of(torch_overloads(node.signature().name), [](const Signature* overload) {
    const bool takes_tensor = !overload->inputs.empty() && overload->inputs[0].kind == Parameter::Kind::tensor &&
                              !overload->inputs[0].is_list;
    return takes_tensor && overload->outputs.size() == 1 &&
           (overload->outputs[0].is_list || overload->outputs[0].kind != Parameter::Kind::tensor);
  });
}

class Excerpt {
 public:
  Model model;

  /// Copies the node, and with it those that make its lists and numbers. Null if they are too many.
  Node* add(const Node& node) {
    if (--room_ < 0) return nullptr;
    for (Value* operand : operands(node)) {
      const Node* producer = operand->producer();
      if (copies_.contains(operand)) continue;
      if (const Tensor* tensor = operand->constant()) {
        copies_[operand] = &model.graph->add_initializer(operand->name, *tensor);
      } else if (!producer || !may_give_no_tensor(*producer)) {
        copies_[operand] = &model.graph->add_input(operand->name, operand->type);
      } else if (!add(*producer)) {
        return nullptr;
      }
    }
    return &clone_before(model.graph->exit(), node, copies_);
  }

 private:
  ValueMap copies_;
  int room_ = 100;
};

}  // namespace

bool infer_by_lowering(Node& node, const Settings& settings) {
  Excerpt excerpt;
  const Node* copy = may_give_no_tensor(node) ? nullptr : excerpt.add(node);
  if (!copy) return false;
  // Lowering gives a complex result as a real one with a last axis of 2, so each is followed by whether it was.
  PlaceholderWriter writer(excerpt.model.graph->exit());
  for (Value* output : copy->outputs()) {
    excerpt.model.graph->add_output(*output);
    excerpt.model.graph->add_output(writer.node("aten::is_complex", "", {output}).output());
  }
  try {
    Report unread;
    Context context(settings, unread);
    if (!lower(excerpt.model, context, VendorOperators::lower).empty()) return false;
  } catch (const Error& error) {
    if (error.status() != Status::model) throw;
    return false;
  }
  const auto results = excerpt.model.graph->outputs();
  const auto is_ranked = [](const Value* result) { return result->type.is_ranked(); };
  if (results.size() != 2 * node.outputs().size() || !std::ranges::all_of(results, is_ranked)) return false;
  for (Value* output : node.outputs()) {
    Type& type = output->type = results[2 * output->index()]->type;
    if (results[2 * output->index() + 1]->type.contents != std::vector<Dim>{1}) continue;
    type.dtype = complex_dtype(type.dtype);
    type.shape->pop_back();
  }
  return true;
}

std::vector<Contradiction> infer_with_placeholders(Model& model, const Settings& settings) {
  return infer_model(model, {.unknown_operator = [&](Node& node) { return infer_by_lowering(node, settings); }});
}

}  // namespace suture
