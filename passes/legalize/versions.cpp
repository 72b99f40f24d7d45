#include "passes/legalize/versions.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "passes/legalize/legalize.hpp"
#include "rewrite/builder/builder.hpp"

namespace suture {
namespace {

/// The version before or after `signature`, which must have one.
const Signature& neighbour(const Signature& signature, bool is_upward) {
  if (!is_upward) return *onnx_signature(signature.op_type, signature.since_version - 1);
  int opset = signature.since_version;
  while (onnx_signature(signature.op_type, opset) == &signature) ++opset;
  return *onnx_signature(signature.op_type, opset);
}

const Adapter* find_adapter(std::span<const Adapter> adapters, const Signature& newer) {
  const auto found = std::ranges::find_if(adapters, [&](const Adapter& adapter) {
    return adapter.op_type == newer.op_type && adapter.version == newer.since_version;
  });
  return found == adapters.end() ? nullptr : &*found;
}

bool have_same_form(const Signature& a, const Signature& b) {
  const auto same = [](const Parameter& x, const Parameter& y) {
    return x.name == y.name && x.optional == y.optional && x.default_value == y.default_value;
  };
  return std::ranges::equal(a.inputs, b.inputs, same) && std::ranges::equal(a.attributes, b.attributes, same) &&
         a.outputs.size() == b.outputs.size();
}

/// The mechanical part of a step. It works out the node's new arguments first, so that declining changes nothing.
class Move {
 public:
  Move(Node& node, const Signature& to) : node_(&node), from_(&node.signature()), to_(&to) {
    for (std::size_t index = 0; index < node.inputs().size(); ++index) move_input(index);
    for (const Attribute& attribute : node.attributes) move_attribute(attribute);
    keep_old_defaults();
    for (const Value* output : dropped_outputs()) {
      if (!output->uses().empty()) lacks("output", from_->outputs.at(output->index()).name);
    }
  }

  void commit() {
    while (!dropped_outputs().empty()) node_->remove_output(node_->outputs().size() - 1);
    node_->set_inputs(std::move(inputs_));
    node_->attributes = std::move(attributes_);
    node_->set_signature(*to_);
  }

 private:
  [[noreturn]] void lacks(std::string_view kind, std::string_view name) const {
    decline(to_->since_version < from_->since_version
                ? fmt::format("its {} {} needs opset {}", kind, name, from_->since_version)
                : fmt::format("its {} {} was removed in opset {}", kind, name, to_->since_version));
  }

  std::span<Value* const> dropped_outputs() const {
    const std::size_t count = node_->outputs().size();
    return node_->outputs().subspan(to_->outputs.back().variadic ? count : std::min(count, to_->outputs.size()));
  }

  void set_input(std::size_t index, Value& value) {
    inputs_.resize(std::max(inputs_.size(), index + 1));
    inputs_[index] = &value;
  }

  void move_input(std::size_t index) {
    Value* value = node_->input(index);
    const Parameter* parameter = from_->input_at(index);
    if (value == nullptr) return;
    if (parameter == nullptr) decline("it has too many inputs");
    if (const Parameter* attribute = to_->attribute(parameter->name); attribute && !to_->input_index(attribute->name)) {
      return make_attribute(*attribute, Val::of(value));
    }
    // Inputs have been renamed, and added at the end, but never reordered.
    if (to_->input_at(index) == nullptr) lacks("input", parameter->name);
    set_input(index, *value);
  }

  void make_attribute(const Parameter& parameter, Val value) {
    if (!value.is_constant()) {
      decline(fmt::format("before opset {} its input {} must be a constant", from_->since_version, parameter.name));
    }
    const Ints numbers = value.integers();
    if (numbers.empty()) return;
    attributes_.push_back({parameter.name, parameter.is_list ? AttributeValue(numbers) : numbers.front()});
  }

  void move_attribute(const Attribute& attribute) {
    if (to_->attribute(attribute.name) != nullptr) return attributes_.push_back(attribute);
    if (const auto index = to_->input_index(attribute.name)) return make_input(*index, attribute.value);
    // A hint on memory, from before opset 6.
    if (attribute.name == "consumed_inputs") return;
    const Parameter* declared = from_->attribute(attribute.name);
    if (declared == nullptr || declared->default_value != attribute.value) lacks("attribute", attribute.name);
  }

  void make_input(std::size_t index, const AttributeValue& value) {
    const bool is_like_data = to_->inputs[index].type_variable == to_->inputs[0].type_variable;
    Val tensor;
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      tensor = Tensor::from_ints(DType::int64, {}, {*integer});
    } else if (const auto* integers = std::get_if<Ints>(&value)) {
      tensor = Tensor::from_ints(DType::int64, {std::ssize(*integers)}, *integers);
    } else if (const auto* reals = std::get_if<Reals>(&value)) {
      tensor = Tensor::from_reals(DType::float32, {std::ssize(*reals)}, *reals);
    } else if (const auto* real = std::get_if<double>(&value)) {
      tensor = Tensor::from_reals(is_like_data ? Val::of(node_->input(0)).dtype() : DType::float32, {}, {*real});
    } else {
      decline(fmt::format("its attribute {} is no number", to_->inputs[index].name));
    }
    set_input(index, tensor.value());
  }

  void keep_old_defaults() {
    for (const Parameter& old : from_->attributes) {
      const Parameter* now = to_->attribute(old.name);
      const bool is_set = std::ranges::count(attributes_, old.name, &Attribute::name) > 0;
      if (now != nullptr && !is_set && old.default_value && old.default_value != now->default_value) {
        attributes_.push_back({old.name, *old.default_value});
      }
    }
  }

  Node* node_;
  const Signature* from_;
  const Signature* to_;
  std::vector<Value*> inputs_;
  std::vector<Attribute> attributes_;
};

}  // namespace

VersionConverter::Route VersionConverter::plan(const Signature& start) const {
  const Signature* goal = onnx_signature(start.op_type, opset_);
  if (goal == nullptr) return {{}, fmt::format("opset {} has no such operator", opset_), false};
  if (goal->deprecated) return {{}, fmt::format("it is deprecated in opset {}", opset_), false};
  // Runtimes run it through its function body, which ONNX gives only for the opset that brought it.
  if (goal->op_type == "Swish" && opset_ > goal->since_version) return {{}, "it has no body after opset 24", false};
  const bool is_upward = goal->since_version > start.since_version;
  // Cast is what most repairs add, and it has not changed since opset 6.
  const int oldest = start.op_type == "Cast" ? 6 : oldest_target_opset;
  if (goal->since_version < start.since_version && opset_ < oldest && goal != onnx_signature(start.op_type, oldest)) {
    return {{}, fmt::format("operators are converted down only as far as opset {}", oldest_target_opset), false};
  }
  Route route;
  for (const Signature* from = &start; from != goal; from = route.steps.back().to) {
    const Signature& to = neighbour(*from, is_upward);
    const Adapter* adapter = is_upward ? find_adapter(upgrades(), to) : find_adapter(downgrades(), *from);
    route.steps.push_back({&to, adapter});
    route.only_relabels = route.only_relabels && adapter == nullptr && have_same_form(*from, to);
  }
  return route;
}

const VersionConverter::Route& VersionConverter::route_from(const Signature& signature) {
  const auto found = routes_.find(&signature);
  return found != routes_.end() ? found->second : routes_.emplace(&signature, plan(signature)).first->second;
}

bool VersionConverter::relabel(Node& node) {
  const Route& route = route_from(node.signature());
  if (route.only_relabels && !route.steps.empty()) node.set_signature(*route.steps.back().to);
  return route.only_relabels;
}

Results VersionConverter::convert(Node& node) {
  const Route& route = route_from(node.signature());
  if (!route.failure.empty()) decline(route.failure);
  for (const Step& step : route.steps) {
    if (step.adapter != nullptr) {
      if (Results replacement = step.adapter->adapt(Call::of(node)); !replacement.values.empty()) return replacement;
    }
    Move(node, *step.to).commit();
  }
  return edited();
}

}  // namespace suture
