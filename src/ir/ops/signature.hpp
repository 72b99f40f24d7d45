#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.hpp"

namespace suture {

/// The opset that rules are written in, and the newest that is written on request.
inline constexpr int rule_opset = 24;

/// An input, attribute or output of an operator.
struct Parameter {
  enum class Kind : std::uint8_t { tensor, number, integer, real, boolean, string, dtype, graph, any };

  std::string name;
  /// Of the items, for a list. PyTorch's devices are strings; its layouts and memory formats are integers.
  Kind kind = Kind::any;
  bool is_list = false;
  /// May be absent, or None.
  bool optional = false;
  std::optional<AttributeValue> default_value;

  // ONNX only
  bool variadic = false;
  /// Parameters with the same type variable have the same dtype. Empty for a fixed or heterogeneous one.
  std::string type_variable;
  /// The dtypes of the tensors that it admits.
  std::vector<DType> dtypes;

  // PyTorch only
  /// The N of `int[N]`: a single integer stands for N of them.
  int length = 0;
  /// Whether it may be left out: it has `default_value`, or defaults to None.
  bool has_default = false;
  bool keyword_only = false;
  /// Parameters and results with the same alias letter share storage.
  char alias = 0;
  bool is_written = false;
};

/// One version, or one overload, of an operator. Signatures live as long as the program; compare them by address.
struct Signature {
  enum class Family : std::uint8_t {
    onnx,   ///< Has an ONNX schema.
    torch,  ///< Has a PyTorch schema; every argument is an input.
    open,   ///< Nothing is known: a custom operator, a local function, or an overload yet to be resolved.
  };

  Family family = Family::open;
  /// Empty for the default ONNX domain; PyTorch's namespace for its operators.
  std::string domain;
  std::string op_type;
  std::string overload;
  /// What rules call it: `Conv`, `aten::add`, `com.example::Gate`.
  std::string name;
  int since_version = 0;
  /// Removed from ONNX at `since_version`.
  bool deprecated = false;
  std::vector<Parameter> inputs;
  std::vector<Parameter> attributes;
  std::vector<Parameter> outputs;

  /// `name`, with the overload if there is one: `aten::add.Tensor`.
  std::string full_name() const { return overload.empty() ? name : name + "." + overload; }
  std::optional<std::size_t> input_index(std::string_view parameter) const;
  const Parameter* attribute(std::string_view parameter) const;
  /// Of the input at `index`, which may be one of a variadic tail. Null if there is none.
  const Parameter* input_at(std::size_t index) const;
};

/// The version of an ONNX operator that `opset` holds, or null.
const Signature* onnx_signature(std::string_view op_type, int opset = rule_opset, std::string_view domain = "");
/// The newest opset of `domain` that the linked ONNX knows; 0 if it is no standard domain.
int newest_opset(std::string_view domain = "");
std::vector<std::string> onnx_operator_names();

/// The overloads of a PyTorch operator such as `aten::add`; none if it is unknown.
std::span<const Signature* const> torch_overloads(std::string_view name);
/// One of them, or null. The default overload has an empty name.
const Signature* torch_signature(std::string_view name, std::string_view overload);
std::vector<std::string> torch_operator_names();
/// Whether operators of this domain are PyTorch's own, and so placeholders.
bool is_torch_domain(std::string_view domain);

const Signature& open_signature(std::string_view domain, std::string_view op_type, std::string_view overload = "");
/// From `domain::op_type`.
const Signature& open_signature(std::string_view name);

}  // namespace suture
