#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "diagnostics/faults.hpp"
#include "ir/model.hpp"
#include "ir/ops/bindings.hpp"

namespace suture {

struct Rule;
class RuleSet;

/// The versions and dtypes for which a runtime implements an operator. An empty list allows all.
struct Kernel {
  /// Whether the operator is not in the standard.
  bool is_vendors = false;
  std::vector<int> versions;
  /// Of the operator's data.
  std::vector<DType> dtypes;
  std::map<std::string, std::vector<DType>, std::less<>> type_variables;
};

/// What a runtime asks of an operator's arguments.
struct Limit {
  /// The dtypes of the data for which it holds. Empty for all.
  std::vector<DType> dtypes;
  std::map<std::string, std::vector<AttributeValue>> attributes;
  std::vector<std::string> constant_inputs;
  /// Of the first input. Empty for any.
  std::vector<int> ranks;
};

/// A pattern that a runtime has kernels for, and still does not compute.
struct Defect {
  enum class Kind : std::uint8_t {
    refused,
    miscomputed,
    /// It is wrong for rare inputs only, so it stays if nothing can replace it.
    avoided,
    /// No defect, but an exception to those before it.
    allowed,
  };

  Kind kind;
  std::string reason;
  /// Takes the root of the pattern.
  std::function<bool(const Node&)> matches;
  /// May be null.
  std::shared_ptr<const Rule> replacement;
};

/// Why a node is illegal for a target.
struct Objection {
  const FaultKind* code;
  std::string text;
  /// Null unless a pattern matched.
  const Defect* defect = nullptr;
};

/// What a runtime can run, and what it gets wrong, as a target file states it; docs/reference/rules.md describes each
/// field. Passes ask this, and know nothing else of any runtime.
struct Target {
  template <class Entry>
  using ByOperator = std::map<std::string, std::vector<Entry>, std::less<>>;

  /// `opencv@4`, or the path of the file.
  std::string id;
  /// For messages.
  std::string name;
  std::string description;
  /// Whether the user asked for it with `--target`.
  bool is_named = false;
  bool was_run = false;
  /// What `--verify` runs the result in. May be empty.
  std::string runtime;
  double tolerance = 0;

  int min_opset = 1;
  int max_opset = rule_opset;
  /// Each is 0 if the target leaves it open.
  int preferred_opset = 0;
  int ir_version = 0;
  bool fixed_sizes = false;
  bool local_functions = false;
  bool widens_float16 = false;
  bool empty_tensors = true;
  bool private_constants = false;
  bool private_buffers = false;
  std::size_t min_rank = 0;
  std::optional<std::size_t> max_rank;
  /// 0 if its floats have infinities.
  double largest_float = 0;
  /// Empty for all.
  std::vector<DType> dtypes;
  /// For each dtype that it holds in one with fewer digits, that one.
  std::map<DType, DType> stored_as;

  /// An operator that was removed has an entry without kernels.
  ByOperator<Kernel> kernels;
  /// Whether it has the standard operators that `kernels` does not mention.
  bool has_other_operators = false;
  ByOperator<Limit> limits;
  ByOperator<Defect> defects;
  /// Equivalences of its own.
  std::shared_ptr<const RuleSet> rules;
  /// The linked ONNX Runtime, in which the standard nodes of a result must load too. Null for the default target.
  const Target* reference = nullptr;

  bool has_dtype(DType dtype) const;
  /// The dtype that holds the values of one that it lacks: that of `stored_as`, or one that holds them all. Otherwise
  /// `dtype` itself.
  DType stand_in(DType dtype) const;
  /// By the name that rules use: `If`, `com.microsoft::MatMulNBits`.
  bool has_operator(std::string_view operator_name) const;
  /// Whether the node is not standard ONNX, and the user has named a target that has its operator.
  bool has_vendor_operator(const Node& node) const;

  /// Whether the node would be valid, and would have a kernel, with these dtypes.
  bool accepts(const Node& node, const Bindings& given) const;
  /// `Conv on float64`, if the node is a standard one that the runtime cannot run. Unknown dtypes count as fine.
  std::optional<std::string> missing_kernel(const Node& node) const;
  /// The first reason why the node is illegal. Placeholders and constants are not judged.
  std::optional<Objection> objection_to(const Node& node) const;
  /// The pattern for which the node is better replaced, or null.
  const Defect* avoids(const Node& node) const;
};

/// Whether the node is a placeholder that the target does not run as it is.
bool needs_lowering(const Model& model, const Node& node, const Target& target);
bool needs_lowering(const Model& model, const Target& target);

}  // namespace suture
