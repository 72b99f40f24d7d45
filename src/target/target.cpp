#include "target/target.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "ir/placeholder.hpp"
#include "target/tensors.hpp"

namespace suture {
namespace {

template <class Entry>
std::span<const Entry> entries_for(const Target::ByOperator<Entry>& table, const Node& node) {
  const auto found = table.find(node.signature().name);
  return found == table.end() ? std::span<const Entry>() : found->second;
}

template <class Item>
bool is_allowed(const std::vector<Item>& allowed, const Item& item) {
  return allowed.empty() || std::ranges::count(allowed, item) > 0;
}

Bindings widened(Bindings bindings, DType narrow) {
  for (Binding& binding : bindings) {
    if (binding.dtype == narrow) binding.dtype = DType::float32;
  }
  return bindings;
}

/// Whether ONNX admits only int32 and int64 there, as for shapes, axes and indices.
bool holds_indices(const Binding& binding) {
  return std::ranges::all_of(binding.parameter->dtypes,
                             [](DType dtype) { return dtype == DType::int32 || dtype == DType::int64; });
}

/// The dtype of the first argument for which ONNX admits several. Undefined if that is not known.
DType data_dtype(const Node& node, const Bindings& bindings) {
  if (!node.is_standard()) return node.input(0) != nullptr ? node.input(0)->type.dtype : DType::undefined;
  const auto is_open = [](const Binding& each) { return each.parameter->dtypes.size() > 1; };
  const auto data = std::ranges::find_if(bindings, is_open);
  return data != bindings.end() ? data->dtype : DType::undefined;
}

bool takes(const Kernel& kernel, const Node& node, const Bindings& bindings) {
  const DType data = data_dtype(node, bindings);
  return is_allowed(kernel.versions, node.signature().since_version) &&
         (data == DType::undefined || is_allowed(kernel.dtypes, data)) &&
         std::ranges::all_of(bindings, [&](const Binding& binding) {
           const auto listed = kernel.type_variables.find(binding.parameter->type_variable);
           return listed == kernel.type_variables.end() || is_allowed(listed->second, binding.dtype);
         });
}

bool has_kernel(const Target& target, const Node& node, const Bindings& bindings) {
  const auto listed = target.kernels.find(node.signature().name);
  if (listed == target.kernels.end()) return target.has_other_operators && node.is_standard();
  return std::ranges::any_of(listed->second, [&](const Kernel& kernel) { return takes(kernel, node, bindings); });
}

std::optional<DType> lacking_dtype(const Target& target, const Node& node, const Bindings& bindings) {
  for (const Binding& binding : bindings) {
    if (target.has_dtype(binding.dtype) || holds_indices(binding)) continue;
    if (binding.parameter->dtypes.size() == 1 && target.stand_in(binding.dtype) != binding.dtype) continue;
    // Without it, no index could be computed or used.
    if (binding.dtype != DType::int64 || !node.is("Cast")) return binding.dtype;
  }
  return std::nullopt;
}

/// Files hold reals as float32.
bool are_equal(const AttributeValue& a, const AttributeValue& b) {
  const auto* first = std::get_if<double>(&a);
  const auto* second = std::get_if<double>(&b);
  return first != nullptr && second != nullptr ? static_cast<float>(*first) == static_cast<float>(*second) : a == b;
}

/// The name of an attribute whose value the limit does not allow.
std::optional<std::string> refused_attribute(const Limit& limit, const Node& node) {
  for (const auto& [name, allowed] : limit.attributes) {
    const AttributeValue* value = node.attribute(name);
    if (value != nullptr && std::ranges::none_of(allowed, [&](const auto& each) { return are_equal(each, *value); }))
      return name;
  }
  return std::nullopt;
}

bool runs(const Target& target, const Node& node, const Bindings& bindings) {
  if (lacking_dtype(target, node, bindings)) return false;
  if (has_kernel(target, node, bindings)) {
    return std::ranges::none_of(entries_for(target.limits, node), [&](const Limit& limit) {
      return std::ranges::count(limit.dtypes, data_dtype(node, bindings)) > 0 && refused_attribute(limit, node);
    });
  }
  // A vendor's operator has no bindings, and its kernels go by the dtype of its first input.
  if (!node.is_standard()) {
    const auto takes_float32 = [](const Kernel& kernel) { return is_allowed(kernel.dtypes, DType::float32); };
    return target.widens_float16 && data_dtype(node, bindings) == DType::float16 &&
           std::ranges::any_of(entries_for(target.kernels, node), takes_float32);
  }
  const auto reads_float16 = [](const Binding& binding) { return binding.is_read && binding.dtype == DType::float16; };
  return target.widens_float16 && std::ranges::any_of(bindings, reads_float16) &&
         has_kernel(target, node, widened(bindings, DType::float16));
}

std::string text_of(const AttributeValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return fmt::format("\"{}\"", *text);
  if (const auto* integers = std::get_if<Ints>(&value)) return fmt::format("{}", *integers);
  if (const auto* real = std::get_if<double>(&value)) return fmt::format("{:g}", *real);
  return fmt::to_string(std::get<std::int64_t>(value));
}

/// Ends the sentence "It takes Resize only with".
std::optional<std::string> broken_limit(const Limit& limit, const Node& node) {
  if (const auto name = refused_attribute(limit, node)) {
    std::vector<std::string> allowed;
    std::ranges::transform(limit.attributes.at(*name), std::back_inserter(allowed), text_of);
    return fmt::format("{} {}", *name, fmt::join(allowed, " or "));
  }
  for (const std::string& name : limit.constant_inputs) {
    const auto index = node.signature().input_index(name);
    const Value* input = index ? node.input(*index) : nullptr;
    if (input != nullptr && input->constant() == nullptr) return "a constant as its input " + name;
  }
  const Value* first = node.input(0);
  if (first != nullptr && first->type.shape && !is_allowed(limit.ranks, static_cast<int>(first->type.shape->size())))
    return fmt::format("an input of rank {}", fmt::join(limit.ranks, " or "));
  return std::nullopt;
}

/// Whether the node is where the sizes stop being constant.
bool makes_dynamic_size(const Node& node) {
  const auto is_dynamic = [](const Value* value) {
    return value != nullptr && !value->uses().empty() && !(value->type.shape && constant_sizes(*value->type.shape));
  };
  const auto is_dynamic_tensor = [&](const Value* value) { return value->type.is_tensor() && is_dynamic(value); };
  return std::ranges::any_of(node.outputs(), is_dynamic_tensor) && std::ranges::none_of(operands(node), is_dynamic);
}

const Defect* find_defect(const Target& target, const Node& node, bool is_soft) {
  const std::span<const Defect> defects = entries_for(target.defects, node);
  const auto is_exception = [&](const Defect& each) {
    return each.kind == Defect::Kind::allowed && each.matches(node);
  };
  for (auto defect = defects.begin(); defect != defects.end(); ++defect) {
    if (defect->kind == Defect::Kind::allowed || (defect->kind == Defect::Kind::avoided) != is_soft) continue;
    if (defect->matches(node) && std::none_of(defect, defects.end(), is_exception)) return &*defect;
  }
  return nullptr;
}

std::optional<Objection> objection_to_kernel(const Target& target, const Node& node, const Bindings& bindings) {
  const Signature& signature = node.signature();
  if (becomes_arithmetic(node, target)) return std::nullopt;
  if (!target.has_operator(signature.name))
    return Objection{&fault::target_operator, fmt::format("{} has no {}", target.name, signature.name)};
  if (const auto dtype = lacking_dtype(target, node, bindings))
    return Objection{&fault::target_dtype,
                     fmt::format("{} has no {}, which {} uses", target.name, *dtype, signature.name)};
  if (!runs(target, node, {}))
    return Objection{&fault::target_operator,
                     fmt::format("{} lacks version {} of {}", target.name, signature.since_version, signature.name)};
  if (target.accepts(node, bindings)) return std::nullopt;
  const std::string what = describe(node, bindings);
  if (!runs(target, node, bindings))
    return Objection{&fault::target_dtype, fmt::format("{} has no {}", target.name, what)};
  if (!schema_admits(bindings) || is_mixed(bindings)) return Objection{&fault::target_dtype, "there is no " + what};
  return Objection{&fault::target_dtype,
                   fmt::format("the result must load in {} too, which has no {}", target.reference->name, what)};
}

}  // namespace

bool Target::has_dtype(DType dtype) const { return is_allowed(dtypes, dtype); }

bool Target::has_operator(std::string_view operator_name) const {
  if (const auto listed = kernels.find(operator_name); listed != kernels.end()) return !listed->second.empty();
  return has_other_operators && (operator_name.starts_with("ai.onnx") || onnx_signature(operator_name, newest_opset()));
}

bool Target::has_vendor_operator(const Node& node) const {
  return !node.is_standard() && !entries_for(kernels, node).empty();
}

bool Target::accepts(const Node& node, const Bindings& given) const {
  if (!schema_admits(given) || is_mixed(given)) return false;
  if (becomes_arithmetic(node, *this)) return true;
  const Bindings bindings = with_stand_ins(node, given, *this);
  if (reference != nullptr && node.is_standard() && !reference->accepts(node, bindings)) return false;
  // CPUs have hardly any bfloat16 kernels, so without a named target such a model is taken to be for another device.
  return runs(*this, node, bindings) || (!is_named && runs(*this, node, widened(bindings, DType::bfloat16)));
}

std::optional<std::string> Target::missing_kernel(const Node& node) const {
  if (!node.is_standard() || !node.signature().domain.empty()) return std::nullopt;
  const Bindings bindings = with_stand_ins(node, bindings_of(node), *this);
  return becomes_arithmetic(node, *this) || runs(*this, node, bindings) ? std::nullopt
                                                                        : std::optional(describe(node, bindings));
}

std::optional<Objection> Target::objection_to(const Node& node) const {
  if (node.is("Constant") || (!node.is_standard() && !has_vendor_operator(node))) return std::nullopt;
  const std::string& op = node.signature().name;
  // A pattern comes first, since it may bring the replacement that its author chose.
  if (const Defect* defect = find_defect(*this, node, false)) {
    const bool is_refused = defect->kind == Defect::Kind::refused;
    return Objection{is_refused ? &fault::target_argument : &fault::target_miscomputes,
                     fmt::format("{} {} this {}: {}", name, is_refused ? "refuses" : "miscomputes", op, defect->reason),
                     defect};
  }
  const Bindings bindings = with_stand_ins(node, bindings_of(node), *this);
  if (auto objection = objection_to_kernel(*this, node, bindings)) return objection;
  if (max_rank && highest_rank(node) > *max_rank) {
    return Objection{&fault::target_rank, fmt::format("{} stops at rank {}, and this {} has rank {}", name, *max_rank,
                                                      op, highest_rank(node))};
  }
  for (const Limit& limit : entries_for(limits, node)) {
    if (!is_allowed(limit.dtypes, data_dtype(node, bindings))) continue;
    if (const auto demand = broken_limit(limit, node))
      return Objection{&fault::target_argument, fmt::format("{} takes {} only with {}", name, op, *demand)};
  }
  if (auto objection = objection_to_tensors(node, *this)) return objection;
  if (!fixed_sizes || !makes_dynamic_size(node)) return std::nullopt;
  return Objection{&fault::target_sizes,
                   fmt::format("{} needs fixed sizes, and those of this {} are known only when it runs", name, op)};
}

const Defect* Target::avoids(const Node& node) const { return find_defect(*this, node, true); }

bool needs_lowering(const Model& model, const Node& node, const Target& target) {
  return is_placeholder(model, node) && !target.has_vendor_operator(node);
}

bool needs_lowering(const Model& model, const Target& target) {
  return any_node(*model.graph, [&](const Node& node) { return needs_lowering(model, node, target); });
}

}  // namespace suture
