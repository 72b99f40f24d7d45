#include "passes/legalize/casts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops/bindings.hpp"
#include "ir/ops/traits.hpp"
#include "rewrite/builder/builder.hpp"

namespace suture {
namespace {

/// Whether the results are among the inputs, or follow from their order alone.
bool only_selects(const Node& node) {
  return has_trait(node, trait::selects | trait::moves_data) || node.attribute_or<std::string>("mode", "") == "nearest";
}

/// Whether the dtype is part of what the operator means, or of values other than the node's own tensors.
bool is_fixed(const Node& node, const Binding& binding) {
  const auto holds_others = [](const Value* value) {
    return value != nullptr && !value->type.is_tensor() && value->type.kind != Type::Kind::unknown;
  };
  if (has_trait(node, trait::sets_dtype) || !node.subgraphs().empty()) return true;
  if (std::ranges::any_of(node.inputs(), holds_others) || std::ranges::any_of(node.outputs(), holds_others))
    return true;
  return has_trait(node, trait::quantized) && !is_floating(binding.dtype);
}

/// The attribute that sets the dtype of the result, or null.
const Parameter* dtype_attribute(const Node& node) {
  if (node.is("ConstantOfShape")) return node.signature().attribute("value");
  const auto& attributes = node.signature().attributes;
  const auto found = std::ranges::find(attributes, Parameter::Kind::dtype, &Parameter::kind);
  return found == attributes.end() ? nullptr : &*found;
}

/// What is lost by computing in `to` a node of dtype `from`. Nothing if that cannot be done.
std::optional<Substitution> substitution_of(const Node& node, DType from, DType to) {
  const bool holds = digits(to) >= digits(from);
  if (from == DType::boolean) return Substitution::exact;
  if (is_half(from) || from == DType::float32 || from == DType::float64) {
    return is_floating(to) ? std::optional(holds ? Substitution::widening : Substitution::lossy) : std::nullopt;
  }
  if (!is_integer(from) || bit_width(from) < 8) return std::nullopt;
  if (is_floating(to)) return holds && only_selects(node) ? Substitution::exact : Substitution::lossy;
  if (holds && (is_unsigned(from) || !is_unsigned(to))) return Substitution::widening;
  return bit_width(to) == 64 && has_trait(node, trait::ignores_sign) ? std::optional(Substitution::widening)
                                                                     : std::nullopt;
}

struct Choice {
  DType dtype;
  int cost;
};

std::vector<Choice> choices(const Node& node, const Binding& binding, Substitution worst, const Target& target) {
  std::vector<Choice> found{{binding.dtype, 0}};
  const bool can_change = binding.is_read || binding.parameter->dtypes.size() == 1 || dtype_attribute(node) != nullptr;
  if (!can_change || is_fixed(node, binding)) return found;
  int place = 0;
  for (const DType dtype : {DType::int32, DType::int64, DType::uint32, DType::uint64, DType::float32, DType::float64}) {
    const auto quality = substitution_of(node, binding.dtype, dtype);
    if (dtype == binding.dtype || !quality || *quality > worst || target.stored_as.contains(dtype)) continue;
    // The narrowest dtype that is exact, or else the widest.
    ++place;
    found.push_back(
        {dtype, *quality == Substitution::lossy ? 1000 - place : (10 * static_cast<int>(*quality)) + place});
  }
  return found;
}

/// Tries every combination of the choices; an operator has at most a few type variables.
class Search {
 public:
  Search(const Node& node, const Bindings& own, Substitution worst, const Target& target)
      : target_(&target), node_(&node), candidate_(own) {
    for (const Binding& binding : own) choices_.push_back(choices(node, binding, worst, target));
    visit(0, 0);
  }
  const std::optional<Bindings>& cheapest() const { return best_; }

 private:
  void visit(std::size_t index, int cost) {
    if (best_ && cost >= best_cost_) return;
    if (index < candidate_.size()) {
      for (const Choice& choice : choices_[index]) {
        candidate_[index].dtype = choice.dtype;
        visit(index + 1, cost + choice.cost);
      }
    } else if (target_->accepts(*node_, candidate_)) {
      best_ = candidate_;
      best_cost_ = cost;
    }
  }

  const Target* target_;
  const Node* node_;
  std::vector<std::vector<Choice>> choices_;
  Bindings candidate_;
  std::optional<Bindings> best_;
  int best_cost_ = 0;
};

/// Sets the dtype of the output to `computed`, and casts it back for its readers.
void cast_back(Value& output, DType computed) {
  const Type own = output.type;
  output.type = Type::tensor(computed, own.shape);
  const std::vector<Use> readers = output.uses();
  if (readers.empty()) return;
  Node& node = *output.producer();
  Builder& builder = Builder::current();
  const auto cast = [&](Value& input, DType dtype) -> Value& {
    Node& added = builder.insert(*onnx_signature("Cast"), {&input}, 1);
    added.set_attribute("to", static_cast<std::int64_t>(dtype));
    added.output().type = Type::tensor(dtype, own.shape);
    return added.output();
  };
  builder.move_to(node.next() != nullptr ? *node.next() : node.graph().exit());
  // Only a cast between integers wraps around as integer arithmetic does.
  const bool wraps = is_floating(computed) && is_integer(own.dtype) && bit_width(own.dtype) < 64;
  Value& restored = cast(wraps ? cast(output, DType::int64) : output, own.dtype);
  builder.move_to(node);
  restored.type = own;
  std::swap(restored.name, output.name);
  for (const Use& reader : readers) reader.user->set_input(reader.index, &restored);
}

void set_result_dtype(Node& node, DType dtype) {
  const Parameter* attribute = dtype_attribute(node);
  if (attribute == nullptr) return;
  if (const auto* tensor = node.attribute<Tensor>(attribute->name)) {
    node.set_attribute(attribute->name, tensor->cast(dtype));
  } else {
    node.set_attribute(attribute->name, static_cast<std::int64_t>(dtype));
  }
}

void note_loss(const Node& node, DType from, DType to) {
  note(fmt::format("Assumed float32_is_enough: {} on {} is computed in {}.", node.signature().name, from, to));
}

}  // namespace

int digits(DType dtype) {
  switch (dtype) {
    case DType::boolean: return 1;
    case DType::bfloat16: return 8;
    case DType::float16: return 11;
    case DType::float32: return 24;
    case DType::float64: return 53;
    default: return is_integer(dtype) && bit_width(dtype) >= 8 ? bit_width(dtype) - (is_unsigned(dtype) ? 0 : 1) : 0;
  }
}

bool can_cast_around(const Node& node, Substitution worst, const Target& target) {
  return Search(node, bindings_of(node), worst, target).cheapest().has_value();
}

bool cast_around(Node& node, Substitution worst, const Target& target) {
  const Bindings own = bindings_of(node);
  const std::optional<Bindings> chosen = Search(node, own, worst, target).cheapest();
  if (!chosen) return false;
  const auto chosen_for = [&](const Parameter* parameter, const Value* value) -> std::optional<DType> {
    const auto found = std::ranges::find_if(own, [&](const Binding& each) { return each.covers(parameter, value); });
    if (found == own.end()) return std::nullopt;
    const DType dtype = (*chosen)[found - own.begin()].dtype;
    if (dtype == found->dtype) return std::nullopt;
    if (substitution_of(node, found->dtype, dtype) == Substitution::lossy) note_loss(node, found->dtype, dtype);
    return dtype;
  };
  for (std::size_t index = 0; index < node.inputs().size(); ++index) {
    if (const auto dtype = chosen_for(node.signature().input_at(index), node.input(index))) {
      node.set_input(index, &Val::of(node.input(index)).to(*dtype).value());
    }
  }
  for (Value* output : node.outputs()) {
    if (const auto dtype = chosen_for(output_parameter(node, output->index()), output)) cast_back(*output, *dtype);
  }
  if (const DType result = node.output().type.dtype; result != DType::undefined) set_result_dtype(node, result);
  return true;
}

}  // namespace suture
