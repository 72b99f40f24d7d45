// A program states the sizes that it holds for twice: as a range for each symbol, and as lines of Python such as
// `(L['x'].size()[2] % 8) == 0`. Those lines are parsed here, and never run.
//
// PyTorch takes every dynamic size to be at least 2, and records hundreds of conditions that only say so of derived
// sizes and strides. They choose among kernels, not among results, so they are left out, and a batch of 1 works.

#include "formats/pt2/size_guards.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <string>
#include <vector>

namespace suture::pt2 {
namespace {

using Text = std::string_view;

constexpr int max_depth = 200;
constexpr std::size_t max_length = 20'000;

struct Infix {
  Text sign;
  Text op;
  int precedence;
};
constexpr int comparing = 3;
constexpr auto infixes = std::to_array<Infix>({{", ", "", 0},
                                               {" or ", "__or__", 1},
                                               {" and ", "__and__", 2},
                                               {" == ", "eq", comparing},
                                               {" != ", "ne", comparing},
                                               {" <= ", "le", comparing},
                                               {" >= ", "ge", comparing},
                                               {" < ", "lt", comparing},
                                               {" > ", "gt", comparing},
                                               {" + ", "add", 4},
                                               {" - ", "sub", 4},
                                               {" // ", "floordiv", 5},
                                               {" / ", "div", 5},
                                               {" % ", "remainder", 5},
                                               {" ** ", "pow", 6},
                                               {"**", "pow", 6},
                                               {"*", "mul", 5}});

struct Operation {
  Text left;
  Infix infix;
  Text right;
};

/// Splits at the operator that is applied last.
std::optional<Operation> outermost(Text code) {
  std::optional<Operation> found;
  int nesting = 0;
  for (std::size_t at = 0; at < code.size(); ++at) {
    nesting += code[at] == '(' || code[at] == '[' ? 1 : code[at] == ')' || code[at] == ']' ? -1 : 0;
    if (nesting != 0) continue;
    const auto* infix =
        std::ranges::find_if(infixes, [&](Infix each) { return code.substr(at).starts_with(each.sign); });
    if (infix == infixes.end()) continue;
    if (!found || infix->precedence <= found->infix.precedence)
      found = {code.substr(0, at), *infix, code.substr(at + infix->sign.size())};
    at += infix->sign.size() - 1;
  }
  return found;
}

bool has(Text code, Text part) { return code.find(part) != Text::npos; }

template <class Number>
std::optional<Number> number_in(Text code) {
  Number number{};
  const auto [end, error] = std::from_chars(code.begin(), code.end(), number);
  return error == std::errc{} && end == code.end() ? std::optional(number) : std::nullopt;
}

/// Whether a comparison only rules out degenerate sizes, checks a layout, or repeats the range of a size.
bool is_incidental(Text code, const Operation& comparison) {
  const auto& [left, infix, right] = comparison;
  if (has(code, ".stride()") || has(code, ".storage_offset()")) return true;
  for (const Text divides : {Text(" % "), Text(" // ")}) {
    for (Text rest = code; has(rest, divides);) {
      rest.remove_prefix(rest.find(divides) + divides.size());
      if (rest.find_first_of("0123456789") != 0) return true;
    }
  }
  if (infix.op == "eq") return false;
  for (Text rest = left; has(rest, "L[");) {
    rest.remove_prefix(rest.find("L["));
    if (has(right, rest.substr(0, rest.find(']', rest.find(".size()")))) && has(rest, ".size()")) return true;
    rest.remove_prefix(1);
  }
  const bool is_reversed = number_in<std::int64_t>(left).has_value();
  const std::optional<std::int64_t> bound = number_in<std::int64_t>(is_reversed ? left : right);
  const Text size = is_reversed ? right : left;
  if (!bound || has(size, " % ")) return false;
  if (infix.op == "ne") return *bound <= 1 || *bound == INT64_MAX;
  if (size.starts_with("L[") && has(size, ".size()") && !outermost(size)) return true;
  const bool is_lower_bound = infix.op.starts_with(is_reversed ? 'l' : 'g');
  return is_lower_bound && *bound <= (infix.op.ends_with('e') ? 2 : 1) && !has(size, " - ");
}

class GuardReader {
 public:
  GuardReader(Scope& scope, const Json& module) : scope_(scope), write_(scope.writer()) {
    for (const Json& spec : module.at("signature").at("input_specs")) {
      if (spec.contains("user_input")) inputs_.push_back(&spec.at("user_input").at("arg"));
      if (spec.contains("constant_input")) inputs_.push_back(nullptr);
    }
  }

  void add_ranges(const Json& ranges) {
    std::vector<Dim> seen;
    for (const Json* input : inputs_) {
      if (input == nullptr || !input->contains("as_tensor")) continue;
      const Json& sizes = scope_.tensor_meta(*input).at("sizes");
      for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
        const Dim size = dimension(sizes.at(axis));
        const std::vector<Dim> symbols = size.symbols();
        if (symbols.size() != 1 || std::ranges::count(seen, symbols[0]) > 0) continue;
        const auto range = ranges.find(format_as(seen.emplace_back(symbols[0])));
        const auto bound = [&](const char* key, std::int64_t least, Text op, Text words) {
          if (range == ranges.end() || !range->at(key).is_number_integer()) return;
          const std::int64_t limit = integer(range->at(key));
          if (limit < least || limit >= INT32_MAX) return;
          const std::int64_t value = size.substitute([&](Dim) { return Dim(limit); }).lower_bound();
          add_guard(apply(op, {&size_of(*input, axis), &write_.integer(value)}),
                    fmt::format("axis {} of {} is {} {}", axis, name_of(*input), words, value));
        };
        bound("min_val", 3, "ge", "at least");
        bound("max_val", 0, "le", "at most");
      }
    }
  }

  void add_line(Text code) {
    if (code.size() > max_length) throw Malformed("a condition on its sizes is too long");
    if (Value* condition = value_of(code, 0)) add_guard(*condition, code);
  }

 private:
  void add_guard(Value& condition, Text claim) {
    Value& message = write_.string(fmt::format("the program was exported only for inputs where {}", claim));
    write_.node("aten::_assert_scalar", "", {&condition, &message}, 0);
  }

  Value& apply(Text op, Values operands) {
    return write_.node(fmt::format("python::{}", op), "", std::move(operands)).output();
  }

  Value& size_of(const Json& input, std::int64_t axis) {
    return write_.node("aten::size", "int", {&scope_.value(input), &write_.integer(axis)}).output();
  }

  static std::string name_of(const Json& input) {
    const Json& content = Union(input).value;
    return std::string(text_or_empty(content, content.contains("name") ? "name" : "as_name"));
  }

  /// The input at a path such as `L['pair'][0]`, which PyTorch names `pair_0`. Null for a constant argument.
  const Json* input_at(Text path) const {
    constexpr Text flat = "L['flat_args'][";
    if (path.starts_with(flat)) {
      const auto index = number_in<std::size_t>(path.substr(flat.size(), path.size() - flat.size() - 1));
      return index && *index < inputs_.size() ? inputs_[*index] : nullptr;
    }
    const auto letters = [](Text name) {
      auto kept = name | ranges::views::filter([](unsigned char c) { return std::isalnum(c) != 0; }) |
                  ranges::to<std::string>();
      std::ranges::transform(kept, kept.begin(), [](unsigned char c) { return std::tolower(c); });
      return kept;
    };
    // The name of a keyword argument lacks the name of `**kwargs`.
    for (const Text spelled : {path.substr(1), path.substr(path.find(']') + 1)}) {
      for (const Json* input : inputs_) {
        if (input != nullptr && !spelled.empty() && letters(name_of(*input)) == letters(spelled)) return input;
      }
    }
    return nullptr;
  }

  /// Null for a condition that needs no check, and for a number that is not an input's.
  Value* value_of(Text code, int depth) {
    if (depth > max_depth) throw Malformed("a condition on its sizes is nested too deeply");
    if (const auto integer = number_in<std::int64_t>(code)) return &write_.integer(*integer);
    if (const auto real = number_in<double>(code)) return &write_.real(*real);
    if (const std::optional<Operation> operation = outermost(code)) {
      if (operation->infix.precedence == comparing && is_incidental(code, *operation)) return nullptr;
      return binary(operation->infix.op, *operation, depth);
    }
    if (code.starts_with("not ")) return unary("__not__", code.substr(4), depth);
    if (code.starts_with('-')) return unary("neg", code.substr(1), depth);
    if (code.starts_with("L[")) return read_input(code);
    const std::size_t opening = code.find('(');
    if (opening == Text::npos || !code.ends_with(')')) return nullptr;
    const Text arguments = code.substr(opening + 1, code.size() - opening - 2);
    return call(python_operator(code.substr(0, opening)), arguments, depth + 1);
  }

  /// Parentheses are a call without a name.
  Value* call(Text function, Text arguments, int depth) {
    if (function.empty()) return value_of(arguments, depth);
    const std::optional<Operation> list = outermost(arguments);
    return list && list->infix.op.empty() ? binary(function, *list, depth) : unary(function, arguments, depth);
  }

  Value* unary(Text op, Text operand, int depth) {
    Value* value = value_of(operand, depth + 1);
    return value != nullptr ? &apply(op, {value}) : nullptr;
  }

  Value* binary(Text op, const Operation& operation, int depth) {
    if (depth > max_depth) throw Malformed("a condition on its sizes is nested too deeply");
    const std::optional<Operation> more = outermost(operation.left);
    Value* left = more && more->infix.op.empty() ? binary(op, *more, depth + 1) : value_of(operation.left, depth + 1);
    Value* right = value_of(operation.right, depth + 1);
    if (left != nullptr && right != nullptr) return &apply(op, {left, right});
    return op != "__and__" ? nullptr : left != nullptr ? left : right;
  }

  Value* read_input(Text code) {
    constexpr Text size = ".size()[";
    const std::size_t end = code.find(size);
    const Json* input = input_at(code.substr(0, end));
    if (input == nullptr) return nullptr;
    if (end == Text::npos) return input->contains("as_tensor") ? nullptr : &scope_.value(*input);
    const auto axis = number_in<std::int64_t>(code.substr(end + size.size(), code.size() - end - size.size() - 1));
    return axis ? &size_of(*input, *axis) : nullptr;
  }

  Scope& scope_;
  PlaceholderWriter write_;
  /// The Argument of each leaf of the model's arguments; null for a constant.
  std::vector<const Json*> inputs_;
};

}  // namespace

void add_size_guards(Scope& scope, const Json& program) {
  // Without a dynamic size there is nothing to check.
  const auto ranges = program.find("range_constraints");
  if (ranges == program.end() || ranges->empty()) return;
  GuardReader reader(scope, program.at("graph_module"));
  reader.add_ranges(*ranges);
  for (const Json& line : program.value("guards_code", Json::array())) reader.add_line(text(line));
}

void drop_bounds_of_masked_select(Graph& graph) {
  const auto maker = [](const Node* node, std::size_t input, Text name) -> const Node* {
    const Node* found = node != nullptr && node->input(input) != nullptr ? node->input(input)->producer() : nullptr;
    return found != nullptr && found->is(name) ? found : nullptr;
  };
  std::vector<Node*> dropped;
  walk(graph, [&](Node& node) {
    const Node* test = node.is("aten::_assert_scalar") ? maker(&node, 0, "python::le") : nullptr;
    const Node* selection = maker(maker(test, 0, "aten::sym_size"), 0, "aten::masked_select");
    const Node* bound = maker(test, 1, "prim::Constant");
    if (selection == nullptr || bound == nullptr || selection->input(0) == nullptr) return;
    const auto* number = bound->attribute<Tensor>("value");
    const std::optional<Shape>& shape = selection->input(0)->type.shape;
    if (number != nullptr && shape && is_integer(number->dtype()) && number->shape().empty() &&
        element_count(*shape) == Dim(number->ints().front()))
      dropped.push_back(&node);
  });
  for (Node* node : dropped) node->graph().erase(*node);
}

}  // namespace suture::pt2
