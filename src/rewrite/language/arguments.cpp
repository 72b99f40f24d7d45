#include "rewrite/language/arguments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/ops/traits.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/language/describe.hpp"
#include "rewrite/language/evaluator.hpp"

namespace suture::language {
namespace {

using Family = Signature::Family;

/// PyTorch's arguments that change no value.
const std::set<std::string_view> irrelevant{"device",       "generator",  "memory_format",
                                            "non_blocking", "pin_memory", "requires_grad"};

bool is_named_by(const Expr& pattern, const Signature& signature) {
  const auto [name, overload] = split_overload(pattern.text);
  return name == signature.name && (!overload || *overload == signature.overload);
}

bool has_current_meaning(const Expr& pattern, const Call& call) {
  if (call.signature->family != Family::onnx) return true;
  if (call.signature->since_version >= meaning_changed_in(call.signature->name)) return true;
  // Only the default of its axis has changed.
  if (call.is("DFT")) return std::ranges::count(pattern.children, "axis", &Expr::keyword) > 0;
  // Softmax, LogSoftmax and Hardmax once flattened the axes from `axis` on, which for the last axis is the same.
  return has_trait(call.signature->name, trait::softmax) && call[0].has_rank() &&
         call[0].axis(call["axis"].integer()) == call[0].rank() - 1;
}

bool is_at_default(const Signature& signature, const Parameter* parameter, Val argument) {
  if (parameter == nullptr || signature.family == Family::onnx) return argument.is_none();
  // A custom operator may mean anything by these names.
  if (signature.family == Family::torch) {
    if (irrelevant.contains(parameter->name)) return true;
    if (parameter->name == "layout") return argument.is_none() || argument.is(0);
    if (!parameter->has_default) return parameter->optional && argument.is_none();
  }
  if (!parameter->default_value) return argument.is_none();
  return !argument.is_tensor() && argument.is_constant() && (argument == default_argument(*parameter)).is(1);
}

/// A variable of the pattern for which a custom operator that is being lowered has no argument at all.
const Expr* absent_argument(const Expr& pattern, const Call& call) {
  if (call.signature->family != Family::open || call.node != nullptr) return nullptr;
  for (std::size_t index = 0; index < pattern.children.size(); ++index) {
    const Expr& child = pattern.children[index];
    if (child.kind != Expr::Kind::variable || child.optional) continue;
    if (child.keyword.empty() ? index >= call.arguments.size()
                              : !call.signature->input_index(child.keyword) && call[child.keyword].is_none())
      return &child;
  }
  return nullptr;
}

std::string why_absent(const Expr& variable, const Expr& pattern, const Call& call) {
  const std::string advice = fmt::format(
      "If `{1}` was left out because it is at its default, write `{0}?` in the pattern and `default({0}, VALUE)` in "
      "the replacement",
      variable.text, variable.keyword.empty() ? variable.text : variable.keyword);
  if (variable.keyword.empty()) {
    return fmt::format("the rule has {} arguments, but the call has {}. {}",
                       std::ranges::count(pattern.children, "", &Expr::keyword), call.arguments.size(), advice);
  }
  std::vector<std::string_view> names;
  names.reserve(call.signature->inputs.size());
  for (const Parameter& each : call.signature->inputs) names.push_back(each.name);
  for (const Named& each : call.keywords) names.push_back(each.name);
  if (names.empty()) return fmt::format("the file names no argument, so write `{}` by position", variable.text);
  return fmt::format("the call has no `{}`, only `{}`. {}", variable.keyword, fmt::join(names, "`, `"), advice);
}

/// The default of an attribute in the opset that rules are written in; None if it has none.
Val current_default(const Signature& signature, std::string_view name) {
  const Signature* current = signature.family == Signature::Family::onnx ? standard_operator(signature.name) : nullptr;
  const Parameter* declared = current != nullptr ? current->attribute(name) : nullptr;
  return declared != nullptr && declared->default_value ? attribute_as_val(*declared->default_value, declared) : Val();
}

/// Whether the node would do the same without the attribute. Exporters write out many attributes whose
/// default depends on the rank, and so is not in the schema.
bool has_no_effect(const Attribute& attribute, const Call& call) {
  const Signature& signature = *call.signature;
  const auto& [name, value] = attribute;
  const Parameter* declared = signature.attribute(name);
  if (declared == nullptr) return false;
  if (declared->default_value == value) return true;
  const auto all_are = [&](std::int64_t wanted) {
    const auto* numbers = std::get_if<Ints>(&attribute.value);
    return numbers != nullptr && std::ranges::count(*numbers, wanted) == std::ssize(*numbers);
  };
  if (name == "strides" || name == "dilations") return all_are(1);
  if (name == "pads" || name == "output_padding") return declared->optional && all_are(0);
  if (name == "kernel_shape") return declared->optional;
  if (name == "allowzero") return call[1].is_constant() && std::ranges::count(call[1].integers(), 0) == 0;
  return name == "axis" && is_same_axis(*call.node, call[name], current_default(signature, name));
}

/// Finds the arguments of a call for a pattern, and remembers which ones the pattern mentions.
class ArgumentLookup {
 public:
  explicit ArgumentLookup(const Call& call) : call_(&call), inputs_(call.arguments.size()) {}

  Val by_name(std::string_view name) {
    if (const auto index = call_->signature->input_index(name)) return by_index(*index);
    attributes_.push_back(name);
    const Val found = (*call_)[name];
    // A version that lacks an attribute does what its default says.
    return found.is_none() ? current_default(*call_->signature, name) : found;
  }

  /// An ONNX input is looked up by its name in opset 24, as older versions may have it elsewhere or as an attribute.
  Val by_position(std::size_t position) {
    const Signature& own = *call_->signature;
    const Signature* current = own.family == Family::onnx && own.since_version < rule_opset && position > 0
                                   ? standard_operator(own.name)
                                   : nullptr;
    if (current == nullptr || current == &own || position >= current->inputs.size()) return by_index(position);
    const std::string& name = current->inputs[position].name;
    if (own.name == "Pad" && name == "constant_value" && own.attribute("value") != nullptr) return by_name("value");
    if (own.name == "TopK" && own.attribute("k") != nullptr) return Vals{by_name("k")};
    return own.input_index(name) || own.attribute(name) != nullptr ? by_name(name) : by_index(position);
  }

  Val rest(std::size_t first) {
    for (std::size_t index = first; index < inputs_.size(); ++index) inputs_[index] = true;
    return sublist(call_->arguments, static_cast<std::int64_t>(first));
  }

  /// An argument that the pattern omits and that is not at its default: its name, or else its position.
  struct Unmentioned {
    std::string_view name;
    std::optional<std::size_t> position;
  };

  std::optional<Unmentioned> first_unmentioned() const {
    const Signature& signature = *call_->signature;
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      if (inputs_[index]) continue;
      const Parameter* parameter = signature.input_at(index);
      if (!is_at_default(signature, parameter, (*call_)[index])) {
        return Unmentioned{parameter != nullptr && !parameter->variadic ? std::string_view(parameter->name) : "",
                           index};
      }
    }
    const auto is_mentioned = [&](const std::string& name) {
      return std::ranges::find(attributes_, name) != attributes_.end();
    };
    for (const Named& each : call_->keywords) {
      if (!each.value.is_none() && !is_mentioned(each.name)) return Unmentioned{each.name};
    }
    if (call_->node == nullptr) return std::nullopt;
    for (const Attribute& own : call_->node->attributes) {
      if (!is_mentioned(own.name) && !has_no_effect(own, *call_)) return Unmentioned{own.name};
    }
    return call_->node->subgraphs().empty() ? std::nullopt
                                            : std::optional(Unmentioned{call_->node->subgraphs()[0].name});
  }

  Vals for_pattern(const Expr& pattern) {
    Vals found;
    for (const Expr& child : pattern.children) {
      found.push_back(!child.keyword.empty()           ? by_name(child.keyword)
                      : child.kind == Expr::Kind::rest ? rest(found.size())
                                                       : by_position(found.size()));
    }
    return found;
  }

 private:
  Val by_index(std::size_t index) {
    if (index < inputs_.size()) inputs_[index] = true;
    return (*call_)[index];
  }

  const Call* call_;
  std::vector<bool> inputs_;
  std::vector<std::string_view> attributes_;
};

bool matches_number(Val number, Val argument, bool approximately) {
  if (argument.is_complex() || argument.type().shape != Shape{}) return false;
  const std::optional<Tensor> constant = argument.constant();
  if (!constant || !constant->has_numbers()) return false;
  // A double cannot tell large integers apart.
  if (is_integer(constant->dtype()) && number.dtype() == DType::int64) {
    const std::int64_t exact = constant->ints().front();
    return exact == number.integer() && (exact >= 0 || !is_unsigned(constant->dtype()));
  }
  const double wanted = number.real();
  const double found = constant->reals().front();
  if (found == wanted || (std::isnan(found) && std::isnan(wanted))) return true;
  if (!is_floating(constant->dtype()) || !std::isfinite(found)) return false;
  // A number may have come from an attribute, which is float32.
  const DType stored = argument.is_number() ? DType::float32 : constant->dtype();
  if (!approximately) return found != 0 && found == Tensor::from_reals(stored, {}, {wanted}).reals().front();
  return std::abs(found - wanted) <= std::abs(wanted) * std::max(1e-4, float_limits(stored).epsilon);
}

}  // namespace

std::optional<Vals> arguments_for(const Expr& pattern, const Call& call) {
  if (!is_named_by(pattern, *call.signature) || !has_current_meaning(pattern, call)) return std::nullopt;
  if (absent_argument(pattern, call) != nullptr) return std::nullopt;
  ArgumentLookup lookup(call);
  Vals found = lookup.for_pattern(pattern);
  if (!pattern.open && lookup.first_unmentioned()) return std::nullopt;
  return found;
}

std::string why_no_arguments(const Expr& pattern, const Call& call) {
  const Signature& signature = *call.signature;
  if (!is_named_by(pattern, signature)) return fmt::format("it is {}, not {}", signature.full_name(), pattern.text);
  if (!has_current_meaning(pattern, call)) {
    const int since = meaning_changed_in(signature.name);
    return fmt::format("before opset {0}, {1} means something else; convert the model with --opset {0}", since,
                       signature.name);
  }
  if (const Expr* absent = absent_argument(pattern, call)) return why_absent(*absent, pattern, call);
  ArgumentLookup lookup(call);
  lookup.for_pattern(pattern);
  const auto [name, position] = lookup.first_unmentioned().value();
  const std::string what = name.empty() ? fmt::format("input {}", position.value_or(0)) : fmt::format("`{}`", name);
  const bool is_graph = call.node != nullptr && call.node->subgraph(name) != nullptr;
  const std::string value = position   ? describe_with_source(call[*position])
                            : is_graph ? "a graph"
                                       : describe(call[name]);
  return fmt::format("{} is {}, which is not its default; mention it in the pattern, or end {}'s arguments in `...`",
                     what, value, pattern.text);
}

bool is_commutative(const Expr& pattern, const Call& call) {
  if (pattern.children.size() != 2 || !pattern.children[1].keyword.empty() ||
      pattern.children[1].kind == Expr::Kind::rest)
    return false;
  // With `...`, `aten::add` may have an `alpha`.
  return has_trait(call.signature->name, trait::commutative) &&
         (!pattern.open || call.signature->family == Family::onnx);
}

bool matches_literal(const Literal& literal, Val argument, bool approximately) {
  const Val wanted = as_val(literal);
  if (wanted.is_number())
    return argument.kind() == Val::Kind::dtype ? (wanted == argument).is(1)
                                               : matches_number(wanted, argument, approximately);
  return wanted.is_same(argument);
}

bool is_same_axis(const Node& node, Val a, Val b) {
  // OneHot counts the axes of its result.
  if (node.signature().family != Family::onnx || node.is("OneHot") || node.input(0) == nullptr) return false;
  const std::optional<Shape>& shape = node.input(0)->type.shape;
  const auto is_axis = [](Val each) { return each.is_number() && each.is_constant(); };
  return shape && is_axis(a) && is_axis(b) && (a.real() < 0) != (b.real() < 0) &&
         std::abs(a.real() - b.real()) == static_cast<double>(shape->size());
}

}  // namespace suture::language
