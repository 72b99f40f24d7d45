#include "torchscript/rewriting/target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/torch_call.hpp"

namespace suture::script {
namespace {

/// How TorchScript writes a sign or a function of the rule language.
struct Form {
  enum class Gives : std::uint8_t { number, list, as_operands, view };

  std::string_view on_tensors;
  Gives gives;
  /// Where no operand is a tensor, if that differs.
  std::string_view on_others;
};

using enum Form::Gives;

const std::map<std::string_view, Form> unary_forms{
    {"-", {"-{0}", as_operands}},
    {"!", {"ops.aten.logical_not({0})", as_operands, "not {0}"}},
    {"dtype", {"{0}.dtype", number}},
    {"is_bool", {"{0}.dtype == 11", number, "isinstance({0}, bool)"}},
    {"is_complex", {"{0}.is_complex()", number, "isinstance({0}, complex)"}},
    {"is_float", {"{0}.is_floating_point()", number, "isinstance({0}, float)"}},
    {"is_int", {"{0}.dtype <= 4", number, "isinstance({0}, int)"}},
    {"len", {"len({0})", number}},
    {"number", {"{0}.item()", number, "{0}"}},
    {"numel", {"{0}.numel()", number}},
    {"rank", {"{0}.dim()", number}},
    {"shape", {"{0}.size()", list}},
};

const std::map<std::string_view, Form> other_forms{
    {"+", {"{0} + {1}", as_operands}},
    {"-", {"{0} - {1}", as_operands}},
    {"*", {"{0} * {1}", as_operands}},
    {"/", {"{0} / {1}", as_operands}},
    {"//", {"{0} // {1}", as_operands}},
    {"%", {"{0} % {1}", as_operands}},
    {"==", {"{0} == {1}", as_operands}},
    {"!=", {"{0} != {1}", as_operands}},
    {"<", {"{0} < {1}", as_operands}},
    {"<=", {"{0} <= {1}", as_operands}},
    {">", {"{0} > {1}", as_operands}},
    {">=", {"{0} >= {1}", as_operands}},
    {"&&", {"ops.aten.logical_and({0}, {1})", as_operands, "{0} and {1}"}},
    {"||", {"ops.aten.logical_or({0}, {1})", as_operands, "{0} or {1}"}},
    {"[]", {"{0}[{1}]", view}},
    {"[:]", {"{0}[{1}:{2}]", view}},
    {"axis", {"{1} % {0}.dim()", number}},
    {"cast", {"{0}.to({1})", view}},
    {"dim", {"{0}.size({1})", number}},
    {"max", {"ops.aten.maximum({0}, {1})", as_operands, "max({0}, {1})"}},
    {"min", {"ops.aten.minimum({0}, {1})", as_operands, "min({0}, {1})"}},
};

/// Whether the usual meaning works on the lists of a pattern, whatever their items are.
bool is_on_lists(std::string_view name, const Vals& arguments) {
  if (name == "+") return std::ranges::all_of(arguments, &Val::is_list);
  return (name == "len" || name.starts_with('[')) && arguments[0].is_list() &&
         std::ranges::all_of(std::span(arguments).subspan(1), &Val::is_constant);
}

/// The value as it is, even if it is a literal or a list.
Val as_is(Value& value) { return Builder::current().keep({.kind = Val::Kind::tensor, .value = &value}); }

}  // namespace

bool Target::may_be_none(Val argument) const {
  return !argument.is_none() && argument.term()->value != nullptr && method_->is_optional(*argument.term()->value);
}

bool Target::is_tensor(Val argument) const {
  if (!argument.is_tensor()) return false;
  const std::string_view type = method_->type_of(value_of(argument));
  return type == "Tensor" || type == "Optional[Tensor]";
}

Value& Target::value_of(Val argument) const {
  Value& value = placeholder_value(argument);
  if (value.producer() == nullptr && !method_->numbers.contains(&value))
    decline(fmt::format("TorchScript has no literal for a {}; build it with an operator", value.type));
  return value;
}

Vals Target::build(std::string_view name, const Vals& arguments, const Keywords& keywords, std::size_t count) {
  const bool is_known = !torch_overloads(split_overload(name).first).empty();
  if (!is_known && !keywords.empty()) decline(fmt::format("{} has no known schema, so it takes no names", name));
  const Call call = is_known ? torch_call(name, arguments, keywords)
                             : Call{.signature = &open_signature(name), .arguments = arguments, .output_count = count};
  std::vector<Value*> inputs;
  for (const Val argument : call.arguments) {
    // An older PyTorch may not have the parameter.
    const Parameter* parameter = call.signature->input_at(inputs.size());
    const bool is_default =
        parameter != nullptr && parameter->has_default && argument.is_same(default_argument(*parameter));
    inputs.push_back(is_default ? nullptr : &value_of(argument));
  }
  Vals results;
  for (Value* output : Builder::current().insert(*call.signature, std::move(inputs), call.output_count).outputs()) {
    if (results.size() < count) results.push_back(Val::of(output));
  }
  if (results.empty()) results.emplace_back();
  return results;
}

Val Target::build_expression(std::string_view form, const Vals& arguments, std::string type, bool shares) {
  std::vector<Value*> inputs;
  for (const Val argument : arguments) inputs.push_back(&value_of(argument));
  Node& node = Builder::current().insert(open_signature(shares ? view_expression : expression), std::move(inputs), 1);
  node.set_attribute("form", std::string(form));
  const Val::Kind kind = type == "number" ? Val::Kind::number : Val::Kind::tensor;
  method_->types[&node.output()] = std::move(type);
  return Builder::current().keep({.kind = kind, .value = &node.output()});
}

std::optional<Val> Target::about_none(std::string_view name, const Vals& arguments) {
  const Val x = arguments[0];
  const auto is_present = [&] { return build_expression(presence_test, {x}, "number"); };
  if (name == "present") return may_be_none(x) ? is_present() : Val(!x.is_none());
  if (name == "default") {
    if (!may_be_none(x)) return x.value_or(arguments[1]);
    return choose(is_present(), [&] { return Vals{x}; }, [&] { return Vals{arguments[1]}; }).front();
  }
  if ((name != "==" && name != "!=") || std::ranges::none_of(arguments, &Val::is_none)) return std::nullopt;
  const Val present = about_none("present", {x.value_or(arguments[1])}).value();
  return name == "!=" ? present : present.is_constant() ? !present : compute("!", {present});
}

std::optional<Val> Target::compute(std::string_view name, const Vals& arguments) {
  if (arguments.empty()) return std::nullopt;
  if (const std::optional<Val> found = about_none(name, arguments)) return found;
  if (name == "is_number") {
    const Val x = arguments[0];
    return x.is_number() || (x.is_tensor() && !method_->is_mutable(value_of(x)) && !x.is_constant());
  }
  const bool has_tensor = std::ranges::any_of(arguments, [&](Val each) { return is_tensor(each); });
  const auto& forms = arguments.size() == 1 ? unary_forms : other_forms;
  const auto found = forms.find(name);
  const bool is_known = std::ranges::all_of(arguments, &Val::is_constant) && (!has_tensor || arguments.size() == 1) &&
                        !(has_tensor && (name == "-" || name == "!"));
  if (found == forms.end() || is_known || is_on_lists(name, arguments) || (name == "cast" && arguments[1].is_none()))
    return std::nullopt;
  if (name == "cast" && !is_tensor(arguments[0])) decline("make a tensor of a number with aten::scalar_tensor");
  const Form& form = found->second;
  const bool takes_tensor_item = name == "[]" && arguments[0].is_tensor() &&
                                 method_->type_of(value_of(arguments[0])).find("int") == std::string_view::npos;
  const bool gives_list = form.gives == list || (name == "[:]" && !has_tensor);
  const bool gives_tensor = form.gives != number && (has_tensor || takes_tensor_item);
  return build_expression(has_tensor || form.on_others.empty() ? form.on_tensors : form.on_others, arguments,
                          gives_list     ? "List[int]"
                          : gives_tensor ? "Tensor"
                                         : "number",
                          form.gives == view);
}

Vals Target::choose(Val condition, const std::function<Vals()>& then_side, const std::function<Vals()>& else_side) {
  Builder& builder = Builder::current();
  Value& test = value_of(condition);
  const auto* form = test.producer() != nullptr ? test.producer()->attribute<std::string>("form") : nullptr;
  Node& node = builder.insert(open_signature("prim::If"), {&test}, 0);
  for (const auto* side : {&then_side, &else_side}) {
    Graph& block = node.add_subgraph("block", std::make_unique<Graph>(&builder.graph()));
    const Builder::Inside inside(block);
    for (Val result : (*side)()) {
      const bool is_present = side == &then_side && form != nullptr && *form == presence_test && may_be_none(result) &&
                              &value_of(result) == test.producer()->input(0);
      if (is_present) result = build_expression("{0}", {result}, is_tensor(result) ? "Tensor" : "number", true);
      block.add_output(value_of(result));
    }
  }
  const auto first = node.subgraphs()[0].graph->outputs();
  const auto second = node.subgraphs()[1].graph->outputs();
  Vals results;
  for (std::size_t index = 0; index < std::min(first.size(), second.size()); ++index) {
    const auto is_none = [&](const Value* value) { return method_->type_of(*value) == "NoneType"; };
    const Value& telling =
        is_none(first[index]) || method_->is_optional(*second[index]) ? *second[index] : *first[index];
    const std::string type(method_->type_of(telling));
    const bool becomes_optional = (is_none(first[index]) || is_none(second[index])) && !method_->is_optional(telling);
    method_->types[&node.add_output()] = becomes_optional ? fmt::format("Optional[{}]", type) : type;
    results.push_back(Val::of(&node.output(index)));
  }
  return results;
}

void Target::admit(std::span<Node* const> matched, std::size_t root_count, const Node* before, Vals& results) {
  std::vector<Value*> values;
  for (const Node* root : matched.first(root_count)) {
    for (const Value* output : root->outputs()) {
      const Val result = values.size() < results.size() ? results[values.size()] : Val();
      values.push_back(result.is_none() && !method_->is_optional(*output) ? nullptr : &value_of(result));
    }
  }
  const auto require_script = [](const Node& node) {
    if (node.is_standard())
      decline(fmt::format("it needs ONNX's {}, which TorchScript does not have", node.signature().name));
  };
  for (const Node* node = matched.front()->previous(); node != before; node = node->previous()) {
    require_script(*node);
    for (const Subgraph& side : node->subgraphs()) walk(*side.graph, require_script);
  }
  guard_.admit(matched, root_count, before, values);
  results.assign(std::max<std::size_t>(values.size(), 1), Val());
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (values[index] != nullptr) results[index] = as_is(*values[index]);
  }
}

}  // namespace suture::script
