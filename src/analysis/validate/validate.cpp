#include "analysis/validate/validate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <range/v3/action/push_back.hpp>
#include <unordered_map>

#include "analysis/validate/arguments.hpp"
#include "ir/bodies.hpp"
#include "ir/ops/signature_mismatch.hpp"
#include "ir/placeholder.hpp"

namespace suture {
namespace {

using Diagnostics = std::vector<Diagnostic>;

Diagnostic at(const Node& node, const FaultKind& code, std::string text, std::string_view next_step = "") {
  return {&code, &node, place_of(node), std::move(text), std::string(next_step)};
}

Diagnostics find_illegal_operators(const Model& model) {
  Diagnostics found;
  walk(*model.graph, [&](const Node& node) {
    if (!node.is_standard()) return;
    const Signature& signature = node.signature();
    if (signature.deprecated) {
      found.push_back(at(node, fault::removed_operator,
                         fmt::format("{} was removed in opset {}", signature.name, signature.since_version)));
    } else if (const Bindings bindings = bindings_of(node); !is_mixed(bindings) && !schema_admits(bindings)) {
      found.push_back(at(node, fault::operand_dtype, "there is no " + describe(node, bindings)));
    }
  });
  return found;
}

Diagnostics find_interface_faults(const Graph& graph) {
  Diagnostics found;
  const auto examine = [&](const FaultKind& code, const std::string& place, const Type& type, const Type& declared) {
    const auto is_unranked = [](const Type& each) {
      return each.kind == Type::Kind::unknown || (each.is_tensor() && !each.shape);
    };
    if (lacks_dtype(type) && lacks_dtype(declared)) {
      found.push_back({&code, nullptr, place, "it has no dtype", "Declare it, or export the model again."});
    } else if (is_unranked(type) && is_unranked(declared)) {
      found.push_back({&fault::unknown_rank, nullptr, place, "its rank is not declared and cannot be inferred",
                       "ONNX's checker asks for one, though ONNX Runtime does not. Declare it, or pass --skip "
                       "unknown_rank."});
    }
  };
  for (const Value* input : graph.inputs()) {
    // A type that the IR does not model, such as a map, is carried in the annotations.
    const bool is_opaque = input->annotations && !input->annotations->other_fields.empty();
    if (!is_opaque) examine(fault::input_type, "input " + input->name, input->type, {});
  }
  for (std::size_t index = 0; const Value* output : graph.outputs()) {
    const OutputSlot& slot = graph.output_slot(index++);
    examine(fault::output_type, "output " + slot.name, output->type, slot.declared);
  }
  if (graph.outputs().empty()) found.push_back({&fault::output_type, nullptr, "the model", "it returns no tensor"});
  return found;
}

/// A call may leave out an argument only if the function reads it as an optional input.
std::optional<std::string> call_mismatch(const Node& call, const Graph& body) {
  if (call.inputs().size() > body.inputs().size()) return "has more inputs than its function";
  if (call.outputs().size() > body.outputs().size()) return "has more outputs than its function";
  const auto is_required = [](const Use& use) {
    const Parameter* parameter = use.user->is_standard() ? use.user->signature().input_at(use.index) : nullptr;
    return use.user->is_exit() || (parameter != nullptr && !parameter->optional);
  };
  for (std::size_t index = 0; const Value* input : body.inputs()) {
    if (call.input(index++) == nullptr && std::ranges::any_of(input->uses(), is_required))
      return "lacks the input " + input->name;
  }
  return std::nullopt;
}

}  // namespace

Diagnostics find_malformed_nodes(const Model& model) {
  Diagnostics found;
  for (const Graph* body : bodies_of(model)) {
    walk(*body, [&](const Node& node) {
      const Function* function = model.function_called_by(node);
      if ((!function && !node.is_standard()) || node.signature().deprecated) return;
      if (const auto problem =
              function ? call_mismatch(node, *function->body) : signature_mismatch(node, node.signature()))
        found.push_back(
            at(node, fault::malformed_node, node.signature().name + " " + *problem, "Export the model again."));
    });
  }
  return found;
}

Diagnostics find_unrunnable_nodes(const Model& model, const std::vector<Contradiction>& contradictions) {
  std::unordered_map<const Node*, std::string> contradicted;
  for (const auto& [node, message] : contradictions) contradicted.emplace(node, message);
  Diagnostics found;
  walk(*model.graph, [&](const Node& node) {
    const Bindings bindings = node.is_standard() ? bindings_of(node) : Bindings();
    if (const auto entry = contradicted.find(&node); entry != contradicted.end() && !is_mixed(bindings)) {
      found.push_back(at(node, fault::shape_mismatch, entry->second,
                         "It cannot run; check the sizes of the model's inputs, or export it again."));
    } else if (is_mixed(bindings)) {
      found.push_back(at(node, fault::mixed_dtypes, "there is no " + describe(node, bindings)));
    } else if (auto fault = node.is_standard() ? invalid_argument(node) : std::nullopt) {
      found.push_back(at(node, fault::invalid_argument, *std::move(fault),
                         "It cannot run; correct it with `suture edit`, or export the model again."));
    }
  });
  return found;
}

Diagnostics find_missing_kernels(const Model& model, const Target& target) {
  Diagnostics found;
  walk(*model.graph, [&](const Node& node) {
    const bool is_from_rule = node.origin && !node.origin->rule.empty();
    const auto what = is_from_rule || node.signature().deprecated ? std::nullopt : target.missing_kernel(node);
    if (what && &node.signature() == onnx_signature(node.signature().op_type, model.opset()))
      found.push_back(at(node, fault::missing_kernel, fmt::format("{} has no CPU kernel for {}", target.name, *what)));
  });
  return found;
}

Diagnostics validate(Model& model, const Target& target, MissingKernels kernels) {
  Diagnostics found = find_malformed_nodes(model);
  // In a PyTorch program, values may be Python numbers and lists, so only lowering can judge the types.
  if (has_pytorch_operators(model)) return found;
  ranges::push_back(found, find_unrunnable_nodes(model, infer_model(model, {InferOptions::Existing::refine})));
  ranges::push_back(found, find_illegal_operators(model));
  if (target.is_named) {
    ranges::push_back(found, find_blockers(model, target));
  } else if (kernels == MissingKernels::listed) {
    ranges::push_back(found, find_missing_kernels(model, target));
  }
  ranges::push_back(found, find_interface_faults(*model.graph));
  return found;
}

Diagnostics new_diagnostics(const Diagnostics& now, const Diagnostics& before) {
  // Each old fault excuses one new one: first by its place, and of those that are left, by its text.
  Diagnostics added = now;
  Diagnostics unmatched = before;
  for (const auto key : {&Diagnostic::place, &Diagnostic::text}) {
    std::multimap<std::pair<const FaultKind*, std::string>, Diagnostic> old;
    for (const Diagnostic& each : unmatched) old.emplace(std::pair(each.code, each.*key), each);
    std::erase_if(added, [&](const Diagnostic& each) { return !old.extract({each.code, each.*key}).empty(); });
    unmatched.clear();
    for (auto& [ignored, each] : old) unmatched.push_back(std::move(each));
  }
  return added;
}

}  // namespace suture
