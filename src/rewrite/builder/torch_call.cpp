#include "rewrite/builder/torch_call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "rewrite/builder/onnx_call.hpp"

namespace suture {
namespace {

using Kind = Parameter::Kind;

/// The cost of converting an argument to its parameter: 0 for an exact match.
using Cost = int;
constexpr Cost mismatch = 1 << 16;

bool is_numeric(Kind kind) {
  return kind == Kind::number || kind == Kind::integer || kind == Kind::real || kind == Kind::boolean;
}

/// The result of a placeholder, about which nothing is known.
bool is_opaque(Val argument) {
  return (argument.is_tensor() || argument.is_number()) && argument.type().kind == Type::Kind::unknown;
}

Cost number_cost(Kind kind, DType dtype) {
  if (kind == Kind::number) return 1;
  if (is_complex(dtype)) return mismatch;
  if (is_floating(dtype)) return kind == Kind::real ? 0 : mismatch;
  if (kind == Kind::real) return 2;
  return (kind == Kind::boolean) == (dtype == DType::boolean) ? 0 : 2;
}

Cost item_cost(Kind kind, Val argument) {
  if (kind == Kind::any) return 3;
  if (is_opaque(argument)) return (kind == Kind::tensor) == argument.is_tensor() ? 0 : 4;
  switch (argument.kind()) {
    case Val::Kind::number:
      if (kind == Kind::tensor) return 3;
      if (kind == Kind::dtype) return argument.dtype() == DType::int64 ? 1 : mismatch;
      return is_numeric(kind) ? number_cost(kind, argument.dtype()) : mismatch;
    case Val::Kind::tensor:
      if (argument.is_sequence()) return mismatch;
      if (kind == Kind::tensor) return 0;
      if (argument.type().shape != Shape{}) return mismatch;
      return is_numeric(kind) ? 4 + number_cost(kind, argument.type().dtype) : kind == Kind::dtype ? 5 : mismatch;
    case Val::Kind::record: return kind == Kind::tensor ? 0 : mismatch;
    case Val::Kind::string: return kind == Kind::string ? 0 : mismatch;
    case Val::Kind::dtype: return kind == Kind::dtype ? 0 : kind == Kind::integer ? 1 : mismatch;
    default: return mismatch;
  }
}

Cost list_cost(const Parameter& parameter, Val argument) {
  const Kind kind = parameter.kind;
  if (argument.is_list()) {
    Cost worst = 0;
    for (const Val item : argument.elements()) {
      if (!item.is_none() || is_numeric(kind)) worst = std::max(worst, item_cost(kind, item));
    }
    return worst;
  }
  if (argument.is_tensor() && is_opaque(argument)) return 4;
  if (argument.is_sequence()) return kind == Kind::tensor || kind == Kind::any ? 0 : 5;
  if (!is_numeric(kind) && kind != Kind::any) return mismatch;
  const Type type = argument.type();
  if (argument.is_tensor() && type.shape && type.shape->size() == 1) {
    return 2 + ((*type.shape)[0] == Dim(0) ? 0 : kind == Kind::any ? 4 : number_cost(kind, type.dtype));
  }
  return kind == Kind::any ? mismatch : (parameter.length > 0 ? 2 : 6) + item_cost(kind, argument);
}

Cost cost(const Parameter& parameter, Val argument) {
  if (argument.is_none())
    return parameter.optional || parameter.kind == Kind::any ? 0 : parameter.has_default ? 1 : mismatch;
  return parameter.is_list ? list_cost(parameter, argument) : item_cost(parameter.kind, argument);
}

Val converted_item(Kind kind, Val argument) {
  if (argument.is_none() || is_opaque(argument)) return argument;
  if (kind == Kind::dtype)
    return argument.is_constant() && dtype_from_torch(argument.integer()) ? Val(argument.as_dtype()) : argument;
  if (!is_numeric(kind) || argument.kind() == Val::Kind::dtype) return argument;
  const Val number = argument.as_number();
  if (kind == Kind::real && !is_floating(number.dtype())) return number.to(DType::float64).as_number();
  if (kind == Kind::boolean && number.dtype() != DType::boolean) return number != 0;
  return number;
}

Val converted(const Parameter& parameter, Val argument) {
  if (argument.is_none()) return parameter.optional ? argument : default_argument(parameter);
  // Some of TorchScript's own overloads declare a dtype as an int.
  if (!parameter.is_list) return converted_item(parameter.name == "dtype" ? Kind::dtype : parameter.kind, argument);
  if (is_opaque(argument)) return argument;
  const bool has_no_length = argument.is_sequence()
                                 ? argument.producer() == nullptr || !argument.producer()->is("SequenceConstruct")
                                 : argument.is_tensor() && !argument.dim(0).is_constant();
  if (has_no_length) return argument;
  Vals items = argument.kind() == Val::Kind::dtype ? Vals{argument} : argument.elements();
  for (Val& item : items) item = converted_item(parameter.kind, item);
  const bool is_single = !argument.is_list() && !argument.is_sequence() && argument.rank() == 0;
  if (is_single) items.resize(std::max(parameter.length, 1), items.front());
  return items;
}

/// The arguments in the order of the parameters, unconverted.
struct Arrangement {
  Vals arguments;
  Cost cost = 0;
};

Arrangement arrange(const Signature& signature, const Vals& arguments, const Keywords& keywords) {
  const std::vector<Parameter>& parameters = signature.inputs;
  if (!parameters.empty() && parameters.back().variadic) return {arguments, 0};
  if (arguments.size() > parameters.size()) return {{}, mismatch};
  std::vector<std::optional<Val>> given(arguments.begin(), arguments.end());
  given.resize(parameters.size());
  Arrangement arranged;
  for (const auto& [name, value] : keywords) {
    const auto index = signature.input_index(name);
    if (index && *index >= arguments.size()) {
      given[*index] = value;
    } else {
      arranged.cost += value.is_none() && !index ? 1 : mismatch;
    }
  }
  for (std::size_t index = 0; index < parameters.size() && arranged.cost < mismatch; ++index) {
    const Parameter& parameter = parameters[index];
    if (given[index]) {
      // Files give even keyword-only arguments by position, but a rule's `aten::arange(0, n, 2)` means a step.
      const bool is_unnamed = parameter.keyword_only && index < arguments.size() && !given[index]->is_none();
      arranged.cost += cost(parameter, *given[index]) + (is_unnamed ? 1 : 0);
    } else if (!parameter.has_default) {
      arranged.cost += parameter.optional ? 2 : mismatch;
    }
    arranged.arguments.push_back(given[index] ? *given[index] : default_argument(parameter));
  }
  return arranged;
}

Call bound(const Signature& signature, Vals arguments) {
  for (std::size_t index = 0; index < std::min(arguments.size(), signature.inputs.size()); ++index) {
    if (!signature.inputs[index].variadic) arguments[index] = converted(signature.inputs[index], arguments[index]);
  }
  return {.signature = &signature, .arguments = std::move(arguments), .output_count = signature.outputs.size()};
}

}  // namespace

Val default_argument(const Parameter& parameter) {
  if (!parameter.default_value) return {};
  const Val value = attribute_as_val(*parameter.default_value, nullptr);
  return value.is_list() ? value : converted_item(parameter.kind, value);
}

std::optional<Call> bind_arguments(const Signature& signature, const Vals& arguments, const Keywords& keywords) {
  Arrangement arranged = arrange(signature, arguments, keywords);
  if (arranged.cost >= mismatch) return std::nullopt;
  return bound(signature, std::move(arranged.arguments));
}

std::optional<Call> resolve_overload(std::string_view name, const Vals& arguments, const Keywords& keywords,
                                     std::optional<std::size_t> output_count) {
  const Signature* best = nullptr;
  Arrangement best_arranged{{}, mismatch};
  for (const Signature* overload : torch_overloads(name)) {
    Arrangement arranged = arrange(*overload, arguments, keywords);
    if (output_count && *output_count != overload->outputs.size()) arranged.cost += 20;
    if (arranged.cost < best_arranged.cost) {
      best = overload;
      best_arranged = std::move(arranged);
    }
  }
  if (best == nullptr) return std::nullopt;
  return bound(*best, std::move(best_arranged.arguments));
}

Call torch_call(std::string_view name, const Vals& arguments, const Keywords& keywords) {
  const auto [bare, overload] = split_overload(name);
  const Signature* named = overload ? torch_signature(bare, *overload) : nullptr;
  std::optional<Call> call = named != nullptr ? bind_arguments(*named, arguments, keywords) : std::nullopt;
  if (!call) call = resolve_overload(bare, arguments, keywords);
  if (!call) decline(fmt::format("no overload of {} takes ({})", bare, fmt::join(arguments, ", ")));
  return std::move(*call);
}

bool is_python_overload(const Signature& signature) {
  const auto is_tensor = [](const Parameter& parameter) { return parameter.kind == Kind::tensor; };
  return signature.family == Signature::Family::torch && (signature.domain == "aten" || signature.domain == "prim") &&
         std::ranges::none_of(signature.inputs, is_tensor) && std::ranges::none_of(signature.outputs, is_tensor);
}

std::pair<std::string_view, std::optional<std::string_view>> split_overload(std::string_view name) {
  const std::size_t separator = name.find("::");
  const std::size_t dot = separator == std::string_view::npos ? separator : name.find('.', separator);
  if (dot == std::string_view::npos) return {name, std::nullopt};
  const std::string_view overload = name.substr(dot + 1);
  return {name.substr(0, dot), overload == "default" ? "" : overload};
}

}  // namespace suture
