#include "rewrite/language/describe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <range/v3/view/transform.hpp>

#include "rewrite/builder/term.hpp"
#include "rewrite/language/evaluator.hpp"

namespace suture::language {
namespace {

using Kind = Expr::Kind;

std::string arguments(const Expr& call) {
  const auto text = [](const Expr& child) {
    return child.keyword.empty() ? format_as(child) : fmt::format("{}={}", child.keyword, child);
  };
  const std::string_view ellipsis = !call.open ? "" : call.children.empty() ? "..." : ", ...";
  return fmt::format("{}{}", fmt::join(call.children | ranges::views::transform(text), ", "), ellipsis);
}

std::string operand(const Expr& expr) {
  return expr.kind == Kind::binary || expr.kind == Kind::conditional ? fmt::format("({})", expr) : format_as(expr);
}

}  // namespace

std::string format_as(const Expr& expr) {
  const std::vector<Expr>& parts = expr.children;
  switch (expr.kind) {
    case Kind::literal: return format_as(as_val(expr.literal));
    case Kind::approximate: return "~" + format_as(as_val(expr.literal));
    case Kind::rest: return expr.text + "...";
    case Kind::list: return fmt::format("[{}]", arguments(expr));
    case Kind::op: return fmt::format("{}({})", expr.text, arguments(expr));
    case Kind::function: return parts.empty() ? expr.text : fmt::format("{}({})", expr.text, arguments(expr));
    case Kind::alternatives: return fmt::format("{}", fmt::join(parts, " | "));
    case Kind::named: return fmt::format("{} @ {}", expr.text, parts[0]);
    case Kind::unary: return expr.text + operand(parts[0]);
    case Kind::binary: return fmt::format("{} {} {}", operand(parts[0]), expr.text, operand(parts[1]));
    case Kind::conditional: return fmt::format("{} ? {} : {}", parts[0], parts[1], parts[2]);
    case Kind::index: return fmt::format("{}[{}]", operand(parts[0]), parts[1]);
    case Kind::slice: return fmt::format("{}[{}:{}]", operand(parts[0]), parts[1], parts[2]);
    default: return expr.optional ? expr.text + "?" : expr.text;
  }
}

std::string describe(Val value) {
  constexpr std::int64_t most_elements = 8;
  if (value.is_list()) {
    const Vals items = value.elements();
    return fmt::format("[{}]", fmt::join(items | ranges::views::transform(describe), ", "));
  }
  if (value.is_tensor() && value.type().kind == Type::Kind::unknown) return "a value of run time";
  const std::optional<Tensor> tensor = value.is_tensor() || value.is_number() ? value.constant() : std::nullopt;
  if (!tensor || !tensor->has_numbers() || tensor->element_count() > most_elements ||
      tensor->dtype() == DType::boolean) {
    return format_as(value);
  }
  const std::string numbers = is_floating(tensor->dtype()) ? fmt::format("{:.7g}", fmt::join(tensor->reals(), ", "))
                                                           : fmt::format("{}", fmt::join(tensor->ints(), ", "));
  const std::size_t rank = tensor->shape().size();
  return std::string(rank, '[') + numbers + std::string(rank, ']');
}

std::string describe_with_source(Val value) {
  const Value* held = value.is_none() ? nullptr : value.term()->value;
  if (held == nullptr) return describe(value);
  if (value.is_constant()) return "the constant " + describe(value);
  const Node* node = held->producer();
  if (node == nullptr) {
    return fmt::format("the input{}{}{}", held->name.empty() ? "" : " ", held->name,
                       held->initializer() != nullptr ? " (its initializer is only a default)" : "");
  }
  const bool is_built = node->origin != nullptr && !node->origin->rule.empty();
  return fmt::format("{} of {}{}{}",
                     node->outputs().size() == 1 ? "the result" : fmt::format("result {}", held->index()),
                     node->signature().name, held->name.empty() ? "" : fmt::format(" ({})", held->name),
                     is_built ? ", built by the rule " + node->origin->rule : "");
}

}  // namespace suture::language
