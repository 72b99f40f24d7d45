#include "ir/inline_functions.hpp"

#include <algorithm>
#include <range/v3/range/conversion.hpp>
#include <set>
#include <unordered_map>

#include "ir/clone.hpp"
#include "ir/constant.hpp"
#include "ir/placeholder.hpp"
#include "ir/search.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

// A few functions that each call the next twice would otherwise fill the memory.
constexpr int max_call_depth = 100;
constexpr std::size_t max_inlined_nodes = 5'000'000;

using Callees = std::unordered_map<const Signature*, const Function*>;

const Signature& signature_of(const Function& function) {
  return open_signature(function.domain, function.name, function.overload);
}

class Inliner {
 public:
  explicit Inliner(Callees callees) : callees_(std::move(callees)) {}

  void inline_calls(Graph& graph, int depth) {
    if (depth == 0 && size_of(graph, 0) > max_inlined_nodes + graph.node_count()) {
      fail(Status::model, "inlining the model's functions would give more than {} nodes", max_inlined_nodes);
    }
    walk(graph, [&](Node& node) {
      if (const auto callee = callees_.find(&node.signature()); callee != callees_.end()) {
        inline_call(node, *callee->second, depth);
      }
    });
  }

 private:
  /// The number of nodes once all is inlined, or a number above the limit.
  std::size_t size_of(const Graph& graph, int depth) {
    if (depth > max_call_depth) {
      fail(Status::model, "function {} calls itself, or calls nest over {} deep", graph.name, max_call_depth);
    }
    std::size_t size = 0;
    walk(graph, [&](const Node& node) {
      ++size;
      const auto callee = callees_.find(&node.signature());
      if (callee == callees_.end()) return;
      const Function* function = callee->second;
      if (!sizes_.contains(function)) {
        sizes_.emplace(function, std::min(size_of(*function->body, depth + 1), 2 * max_inlined_nodes));
      }
      size += sizes_.at(function);
    });
    return size;
  }

  void inline_call(Node& call, const Function& function, int depth) {
    const Graph& body = *function.body;
    if (call.inputs().size() > body.inputs().size() || call.outputs().size() > body.outputs().size()) {
      fail(Status::model, "a call of function {} has more inputs or outputs than the function", function.name);
    }
    Graph copy(&call.graph());
    ValueMap map;
    for (std::size_t index = 0; index < body.inputs().size(); ++index) map[body.inputs()[index]] = call.input(index);
    for (Value* result : clone_body_before(copy.exit(), body, map)) {
      if (result == nullptr)
        fail(Status::model, "function {} returns an input that its caller leaves out", function.name);
      copy.add_output(*result);
    }
    walk(copy, [&](Node& node) {
      bind_attributes(node, call, function);
      if (!node.origin) node.origin = call.origin;
    });
    inline_calls(copy, depth + 1);

    for (Value* output : call.outputs()) {
      Value& result = *copy.outputs()[output->index()];
      if (&result.graph() == &copy && !output->name.empty()) result.name = output->name;
      if (result.type.kind == Type::Kind::unknown) result.type = output->type;
      output->replace_uses_with(result);
    }
    call.graph().splice_before(call, copy);
    call.graph().erase(call);
  }

  Callees callees_;
  std::unordered_map<const Function*, std::size_t> sizes_;
};

bool is_from_pytorch(const Function& function) {
  return function.domain.starts_with("pkg.onnxscript.torch_lib") || function.domain.starts_with("pkg.torch.");
}

}  // namespace

void bind_attributes(Node& copy, const Node& call, const Function& function) {
  for (const Attribute& attribute : std::vector(copy.attributes)) {
    const auto* reference = std::get_if<AttributeReference>(&attribute.value);
    if (reference == nullptr) continue;
    const auto fallback = std::ranges::find(function.default_attributes, reference->name, &Attribute::name);
    copy.remove_attribute(attribute.name);
    if (const AttributeValue* given = call.attribute(reference->name)) {
      copy.set_attribute(attribute.name, *given);
    } else if (const Graph* graph = call.subgraph(reference->name)) {
      ValueMap map;
      copy.add_subgraph(attribute.name, clone(*graph, &copy.graph(), map));
    } else if (fallback != function.default_attributes.end()) {
      copy.set_attribute(attribute.name, fallback->value);
    }
  }
  normalize_constant(copy);
}

void inline_functions(Model& model, const std::function<bool(const Function&)>& chosen) {
  Callees callees;
  for (const Function& function : model.functions) {
    if (chosen(function)) callees.emplace(&signature_of(function), &function);
  }
  if (callees.empty()) return;
  const auto is_chosen = [&](const Function& function) { return callees.contains(&signature_of(function)); };
  Inliner inliner(callees);
  inliner.inline_calls(*model.graph, 0);
  for (const Function& function : model.functions) {
    if (!is_chosen(function)) inliner.inline_calls(*function.body, 0);
    // The default domain stays as the model has it, if it does.
    model.opsets.insert(function.opsets.begin(), function.opsets.end());
  }
  std::erase_if(model.functions, is_chosen);
}

void inline_functions_holding(Model& model, const std::function<bool(const Node&)>& holds, Report& report) {
  // Their callers are inlined too, since the types are known only in the main graph.
  const auto chosen = functions_holding(model, holds) | ranges::to<std::set>();
  if (!chosen.empty()) report.changes["inline_function"] += chosen.size();
  inline_functions(model, [&](const Function& function) { return chosen.contains(&function); });
}

void inline_functions_to_lower(Model& model, Report& report) {
  if (const auto count = std::ranges::count_if(model.functions, is_from_pytorch); count > 0) {
    report.changes["inline_function"] += count;
    inline_functions(model, is_from_pytorch);
  }
  inline_functions_holding(model, [&](const Node& node) { return is_placeholder(model, node); }, report);
}

}  // namespace suture
