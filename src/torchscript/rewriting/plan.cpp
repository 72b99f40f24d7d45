#include "torchscript/rewriting/plan.hpp"

#include <fmt/args.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace suture::script {
namespace {

using Texts = std::vector<std::string>;

std::string literal_of(const Node& constant) {
  if (const auto* text = constant.attribute<std::string>("value")) return fmt::format("{:?}", *text);
  const auto* number = constant.attribute<Tensor>("value");
  if (number == nullptr) return "None";
  if (number->dtype() == DType::boolean) return number->ints().at(0) != 0 ? "True" : "False";
  if (!is_floating(number->dtype())) return fmt::format("({})", number->ints().at(0));
  const double real = number->reals().at(0);
  return std::isfinite(real) ? fmt::format("({:#.17g})", real) : fmt::format("float(\"{}\")", real);
}

/// Whether it is new, and is written where new code reads it. A literal then takes the type that its place asks for.
bool is_literal(const Node* node, const MethodGraph& method) {
  return node != nullptr && !method.positions.contains(node) &&
         (node->is("prim::Constant") || node->is("prim::ListConstruct"));
}

/// A function that does what one new node does.
class Snippet {
 public:
  std::string code;
  std::vector<const Value*> parameters;

  Snippet(const Node& node, const MethodGraph& method) : method_(&method) {
    statement(node, 1);
    line(1, fmt::format("return {}", node.outputs().empty() ? "None" : results_of(node)));
  }

 private:
  void line(int depth, std::string_view text) { code += fmt::format("{:{}}{}\n", "", 2 * depth, text); }

  std::string results_of(const Node& node) {
    Texts names;
    for (const Value* output : node.outputs())
      names.push_back(names_.try_emplace(output, fmt::format("v{}", names_.size())).first->second);
    return fmt::format("{}", fmt::join(names, ", "));
  }

  std::string operand(const Value& value, bool takes_none) {
    if (is_literal(value.producer(), *method_)) return text_of(*value.producer());
    const auto [known, is_new] = names_.try_emplace(&value, fmt::format("a{}", parameters.size()));
    if (is_new) parameters.push_back(&value);
    return method_->is_optional(value) && !takes_none ? fmt::format("ops.aten._unwrap_optional({})", known->second)
                                                      : known->second;
  }

  std::string call_of(const Node& node) {
    const Signature& signature = node.signature();
    Texts arguments;
    for (std::size_t index = 0; index < node.inputs().size(); ++index) {
      if (node.input(index) == nullptr) continue;
      const Parameter* parameter = signature.input_at(index);
      const bool takes_none = parameter == nullptr || parameter->optional || parameter->kind == Parameter::Kind::any;
      const bool needs_name = parameter != nullptr && (parameter->keyword_only || arguments.size() < index);
      arguments.push_back((needs_name ? parameter->name + "=" : "") + operand(*node.input(index), takes_none));
    }
    return fmt::format("ops.{}.{}({})", signature.domain, signature.op_type, fmt::join(arguments, ", "));
  }

  std::string text_of(const Node& node) {
    if (node.is("prim::Constant")) return literal_of(node);
    const auto* form = node.attribute<std::string>("form");
    if (form == nullptr && !node.is("prim::ListConstruct")) return call_of(node);
    Texts operands;
    for (const Value* input : node.inputs()) operands.push_back(operand(*input, !form || *form == presence_test));
    if (form == nullptr) return fmt::format("[{}]", fmt::join(operands, ", "));
    fmt::dynamic_format_arg_store<fmt::format_context> store;
    for (const std::string& each : operands) store.push_back(each);
    return fmt::vformat(*form, store);
  }

  void statement(const Node& node, int depth) {
    if (node.subgraphs().empty()) {
      const std::string text = text_of(node);
      return line(depth, node.outputs().empty() ? text : fmt::format("{} = {}", results_of(node), text));
    }
    for (const Subgraph& side : node.subgraphs()) {
      line(depth, &side == node.subgraphs().data() ? fmt::format("if {}:", operand(*node.input(0), false)) : "else:");
      for (const Node& inner : *side.graph) {
        if (!is_literal(&inner, *method_)) statement(inner, depth + 1);
      }
      Texts results;
      for (const Value* output : side.graph->outputs().first(node.outputs().size()))
        results.push_back(operand(*output, true));
      line(depth + 1, fmt::format("{} = {}", results_of(node), fmt::join(results, ", ")));
    }
  }

  const MethodGraph* method_;
  std::unordered_map<const Value*, std::string> names_;
};

class Planner {
 public:
  explicit Planner(const MethodGraph& method) : method_(&method), numbers_(method.numbers) {}

  exchange::Plan plan(const Graph& block) {
    exchange::Plan made;
    for (const Node& node : block) {
      if (const auto position = method_->positions.find(&node); position != method_->positions.end()) {
        exchange::Step step{.position = position->second, .inputs = numbers_of(node.inputs())};
        for (const Subgraph& inner : node.subgraphs()) step.blocks.push_back(plan(*inner.graph));
        made.steps.push_back(std::move(step));
      } else if (!is_literal(&node, *method_) || has_old_reader(node)) {
        const Snippet snippet(node, *method_);
        for (const Value* output : node.outputs()) numbers_[output] = --last_number_;
        made.steps.push_back({.code = snippet.code,
                              .rule = node.origin ? node.origin->rule : "",
                              .inputs = numbers_of(snippet.parameters),
                              .outputs = numbers_of(node.outputs())});
      }
    }
    made.outputs = numbers_of(block.outputs());
    return made;
  }

 private:
  bool has_old_reader(const Node& literal) const {
    return std::ranges::any_of(literal.output().uses(), [&](const Use& use) {
      const Node* reader = use.user->is_exit() ? use.user->graph().owner() : use.user;
      return reader == nullptr || method_->positions.contains(reader);
    });
  }

  template <class Values>
  Ints numbers_of(const Values& values) const {
    Ints found;
    for (const Value* value : values) found.push_back(numbers_.at(value));
    return found;
  }

  const MethodGraph* method_;
  std::unordered_map<const Value*, std::int64_t> numbers_;
  /// New values count down from -1.
  std::int64_t last_number_ = 0;
};

}  // namespace

exchange::Plan plan_for(const MethodGraph& method) { return Planner(method).plan(method.graph); }

}  // namespace suture::script
