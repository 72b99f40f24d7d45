#include "rewrite/language/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/language/functions.hpp"
#include "support/spelling.hpp"

namespace suture::language {
namespace {

using Kind = Expr::Kind;

std::size_t positional_count(const Expr& call) { return std::ranges::count(call.children, "", &Expr::keyword); }

/// For `my.firm.Act`, which lacks the `::` before its last part, and for Python's `torch.ops.aten.add.Tensor`.
std::string dotted_name_hint(std::string_view name) {
  constexpr std::string_view prefix = "torch.ops.";
  const bool is_pytorchs = name.starts_with(prefix) && name.rfind('.') >= prefix.size();
  if (is_pytorchs) name.remove_prefix(prefix.size());
  const std::size_t dot = is_pytorchs ? name.find('.') : name.rfind('.');
  return fmt::format("; did you mean `{}::{}`?", name.substr(0, dot), name.substr(dot + 1));
}

/// The signatures that `call` may mean. None for a custom operator.
std::vector<const Signature*> signatures_of(const Expr& call, bool is_pattern, const SourceText& source) {
  const auto [name, overload] = split_overload(call.text);
  if (call.is_custom) return {};
  if (const Signature* standard = standard_operator(name)) return {standard};
  if (name.find("::") == std::string_view::npos) {
    if (name.find('.') != std::string_view::npos)
      source.fail_at(call.offset, "a domain ends in `::`" + dotted_name_hint(name));
    // A pattern may name an operator that ONNX has no schema for, such as ImageScaler. If the name is close to a known
    // one, it must end in `...` to show that it is no typo.
    const std::string nearest = suggestion(name, onnx_operator_names());
    if (is_pattern && (call.open || nearest.empty())) return {};
    const std::string hint =
        nearest.empty() ? "; write a custom one as `domain::Name`"
        : is_pattern    ? fmt::format("{} A custom operator needs its namespace, as in `mylib::{}`", nearest, name)
                        : nearest;
    source.fail_at(call.offset, fmt::format("ONNX has no operator `{}`{}", name, hint));
  }
  const auto overloads = torch_overloads(name);
  if (overloads.empty()) {
    const bool exists_in_place = !torch_overloads(std::string(name) + "_").empty();
    const std::string nearest =
        name.starts_with("aten::") && !exists_in_place ? suggestion(name, torch_operator_names()) : "";
    // Other releases of PyTorch have other operators, so only a near miss is taken for a mistake.
    if (!nearest.empty() && !(is_pattern && call.open))
      source.fail_at(call.offset, fmt::format("PyTorch has no operator `{}`{}", name, nearest));
    return {};
  }
  if (!overload) return {overloads.begin(), overloads.end()};
  if (const Signature* named = torch_signature(name, *overload)) return {named};
  std::vector<std::string> known;
  for (const Signature* each : overloads) known.push_back(each->overload.empty() ? "default" : each->overload);
  source.fail_at(call.offset, fmt::format("{} has no overload `{}`{}", name, *overload, suggestion(*overload, known)));
}

/// Without its required arguments a pattern would match nothing, and a replacement could not be built.
void check_required_arguments(const Expr& call, const Signature& signature, bool is_pattern, const SourceText& source) {
  if (call.open || signature.family != Signature::Family::onnx) return;
  const auto require = [&](const Parameter& parameter, std::string_view role) {
    if (parameter.optional || std::ranges::count(call.children, parameter.name, &Expr::keyword) > 0) return;
    source.fail_at(call.offset, fmt::format("{} needs its {} `{}`{}", call.text, role, parameter.name,
                                            is_pattern ? "; mention it, or end the arguments in `...`" : ""));
  };
  const bool has_rest = std::ranges::count(call.children, Kind::rest, &Expr::kind) > 0;
  for (std::size_t index = positional_count(call); !has_rest && index < signature.inputs.size(); ++index)
    require(signature.inputs[index], "input");
  for (const Parameter& attribute : signature.attributes) require(attribute, "attribute");
}

void check_operator(const Expr& call, bool is_pattern, const SourceText& source) {
  const std::vector<const Signature*> signatures = signatures_of(call, is_pattern, source);
  std::vector<std::string> names;
  std::size_t most_inputs = signatures.empty() ? SIZE_MAX : 0;
  for (const Signature* signature : signatures) {
    const bool is_variadic = !signature->inputs.empty() && signature->inputs.back().variadic;
    most_inputs = std::max(most_inputs, is_variadic ? SIZE_MAX : signature->inputs.size());
    if (positional_count(call) == call.children.size()) continue;
    for (const Parameter& parameter : signature->inputs) names.push_back(parameter.name);
    for (const Parameter& parameter : signature->attributes) names.push_back(parameter.name);
  }
  if (positional_count(call) > most_inputs) {
    source.fail_at(call.children[most_inputs].offset,
                   fmt::format("{} takes at most {} by position; give attributes by name", call.text, most_inputs));
  }
  std::set<std::string_view> given;
  for (const Expr& argument : call.children) {
    if (argument.keyword.empty()) continue;
    if (!given.insert(argument.keyword).second)
      source.fail_at(argument.offset, fmt::format("`{}` is given twice", argument.keyword));
    if (!signatures.empty() && std::ranges::find(names, argument.keyword) == names.end()) {
      source.fail_at(argument.offset, fmt::format("{} has no argument `{}`{}", call.text, argument.keyword,
                                                  suggestion(argument.keyword, names)));
    }
  }
  if (signatures.size() == 1) check_required_arguments(call, *signatures.front(), is_pattern, source);
}

void check_function(const Expr& call, const SourceText& source) {
  if (call.function == nullptr) {
    std::vector<std::string> known = function_names();
    std::ranges::copy(onnx_operator_names(), std::back_inserter(known));
    const std::string hint =
        call.text.find('.') == std::string::npos ? suggestion(call.text, known) : dotted_name_hint(call.text);
    source.fail_at(call.offset, fmt::format("there is no function `{}`{}", call.text, hint));
  }
  const std::size_t count = call.children.size();
  if (count < call.function->least || count > call.function->most || positional_count(call) < count) {
    source.fail_at(
        call.offset,
        fmt::format("`{}` takes {}{} without names", call.text,
                    call.function->least < call.function->most ? "at least " : "",
                    call.function->least == 1 ? "1 argument" : fmt::format("{} arguments", call.function->least)));
  }
}

/// A dtype equals no string, so such a guard would silently never hold.
void check_comparison(const Expr& binary, const SourceText& source) {
  const auto is_dtype = [](const Expr& side) { return side.kind == Kind::function && side.text == "dtype"; };
  for (const Expr& side : binary.children) {
    if (std::holds_alternative<std::string>(side.literal) && std::ranges::any_of(binary.children, is_dtype))
      source.fail_at(side.offset, "a dtype is written without quotes, as `float32`");
  }
}

void check_tree(const Expr& expr, bool is_pattern, const SourceText& source) {
  if (expr.kind == Kind::op) check_operator(expr, is_pattern, source);
  if (expr.kind == Kind::function) check_function(expr, source);
  if (expr.kind == Kind::binary) check_comparison(expr, source);
  for (const Expr& child : expr.children) check_tree(child, is_pattern, source);
}

void add_variables(const Expr& pattern, std::set<std::size_t>& slots) {
  if (pattern.kind == Kind::variable || pattern.kind == Kind::named || pattern.names_result) slots.insert(pattern.slot);
  for (const Expr& child : pattern.children) add_variables(child, slots);
}

void check_root(const Expr& root, const SourceText& source) {
  for (const Expr& each : alternatives_of(root)) {
    if (each.kind != Kind::op) source.fail_at(each.offset, "a pattern starts with an operator, such as `Relu(x)`");
    if (each.result != 0) source.fail_at(each.offset, "a root stands for all its results, so it takes no `[index]`");
  }
}

void check_outline(const Expr& call, const SourceText& source) {
  const Signature& function = open_signature(call.text);
  if (call.kind != Kind::op || newest_opset(function.domain) > 0 || is_torch_domain(function.domain))
    source.fail_at(call.offset, "`outline` takes a function in a domain of your own, such as `my::Block(x)`");
  for (const Expr& input : call.children) {
    if ((input.kind != Kind::variable && input.kind != Kind::rest) || !input.keyword.empty())
      source.fail_at(input.offset, "the inputs of an outlined function are variables of the pattern, by position");
  }
}

void check_result_count(const RuleSyntax& rule, const SourceText& source) {
  std::size_t most = 0;
  for (const Expr& root : rule.roots) {
    const Signature* standard = root.kind == Kind::op ? standard_operator(root.text) : nullptr;
    if (standard == nullptr || standard->outputs.back().variadic) return;
    most += standard->outputs.size();
  }
  if (rule.replacement.size() > most) {
    source.fail_at(rule.replacement[most].offset,
                   fmt::format("the pattern has only {} result{} to replace", most, most == 1 ? "" : "s"));
  }
}

}  // namespace

void check(const RuleSyntax& rule, const SourceText& source) {
  std::set<std::size_t> earlier;
  for (const Expr& root : rule.roots) {
    check_root(root, source);
    check_tree(root, true, source);
    if (rule.roots.size() == 1) break;
    std::set<std::size_t> own;
    add_variables(root, own);
    if (&root != &rule.roots.front() &&
        std::ranges::none_of(own, [&](std::size_t slot) { return earlier.contains(slot); })) {
      source.fail_at(root.offset, "this root must share a variable with one before it");
    }
    earlier.merge(own);
  }
  for (const Clause& clause : rule.clauses) check_tree(clause.value, false, source);
  if (rule.outlines) check_outline(rule.replacement.front(), source);
  for (const Expr& value : rule.replacement) check_tree(value, false, source);
  if (rule.replacement.size() > 1) check_result_count(rule, source);
}

}  // namespace suture::language
