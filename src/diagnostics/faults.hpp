#pragma once

#include <set>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "suture/error.hpp"
#include "suture/report.hpp"

// The faults that ONNX files arrive with. Their names are promised to users; docs/guide/repairs.md describes each.
namespace suture {

class ExampleRecorder;

/// The code of a diagnostic.
struct FaultKind {
  enum class Harm : std::uint8_t {
    /// A model with it is valid, so its repair may be skipped.
    none,
    invalid,
    /// The weights cannot be read.
    unreadable,
  };
  std::string_view name;
  Harm harm = Harm::invalid;
};

namespace fault {

inline constexpr FaultKind unsorted_nodes{"unsorted_nodes"};
inline constexpr FaultKind value_assigned_twice{"value_assigned_twice"};
inline constexpr FaultKind duplicate_node_name{"duplicate_node_name"};
inline constexpr FaultKind unnamed_graph{"unnamed_graph"};
inline constexpr FaultKind attribute_type{"attribute_type"};
inline constexpr FaultKind dead_unknown_node{"dead_unknown_node"};
inline constexpr FaultKind initializer_as_input{"initializer_as_input", FaultKind::Harm::none};
inline constexpr FaultKind initializer_not_listed{"initializer_not_listed"};
inline constexpr FaultKind dangling_input{"dangling_input"};
inline constexpr FaultKind cycle{"cycle"};

inline constexpr FaultKind ir_version{"ir_version"};
inline constexpr FaultKind missing_opset{"missing_opset"};
inline constexpr FaultKind duplicate_opset{"duplicate_opset"};
inline constexpr FaultKind unknown_opset{"unknown_opset"};
inline constexpr FaultKind opset_mismatch{"opset_mismatch"};
inline constexpr FaultKind removed_operator{"removed_operator"};
inline constexpr FaultKind malformed_node{"malformed_node"};
inline constexpr FaultKind batch_norm_spatial{"batch_norm_spatial"};
inline constexpr FaultKind prelu_slope{"prelu_slope"};

inline constexpr FaultKind negative_dimension{"negative_dimension"};
inline constexpr FaultKind input_type{"input_type"};
inline constexpr FaultKind output_type{"output_type"};
inline constexpr FaultKind unknown_rank{"unknown_rank", FaultKind::Harm::none};
inline constexpr FaultKind stale_value_info{"stale_value_info"};
inline constexpr FaultKind mixed_dtypes{"mixed_dtypes"};
inline constexpr FaultKind operand_dtype{"operand_dtype"};
inline constexpr FaultKind shape_mismatch{"shape_mismatch"};
inline constexpr FaultKind invalid_argument{"invalid_argument"};
inline constexpr FaultKind dead_branch{"dead_branch"};
inline constexpr FaultKind missing_kernel{"missing_kernel", FaultKind::Harm::none};
inline constexpr FaultKind baked_batch{"baked_batch", FaultKind::Harm::none};
inline constexpr FaultKind index_put_accumulate{"index_put_accumulate", FaultKind::Harm::none};
inline constexpr FaultKind placeholder{"placeholder"};

inline constexpr FaultKind target_opset{"target_opset"};
inline constexpr FaultKind target_operator{"target_operator"};
inline constexpr FaultKind target_dtype{"target_dtype"};
inline constexpr FaultKind target_rank{"target_rank"};
inline constexpr FaultKind target_argument{"target_argument"};
inline constexpr FaultKind target_sizes{"target_sizes"};
inline constexpr FaultKind target_miscomputes{"target_miscomputes"};

inline constexpr FaultKind data_path{"data_path"};
inline constexpr FaultKind data_renamed{"data_renamed"};
inline constexpr FaultKind data_link{"data_link"};
inline constexpr FaultKind data_outside{"data_outside", FaultKind::Harm::unreadable};
inline constexpr FaultKind data_missing{"data_missing", FaultKind::Harm::unreadable};
inline constexpr FaultKind data_short{"data_short", FaultKind::Harm::unreadable};

}  // namespace fault

/// Collects faults as they are found. The search goes on past those that cannot be repaired, so that the user sees all
/// of them at once.
class FaultLog {
 public:
  using Names = std::set<std::string, std::less<>>;

  explicit FaultLog(Report& report, Names skip = {}, ExampleRecorder* examples = nullptr)
      : report_(&report), skip_(std::move(skip)), examples_(examples) {}

  Report& report() const { return *report_; }
  /// Null unless a report is being written.
  ExampleRecorder* examples() const { return examples_; }
  bool skips(const FaultKind& kind) const { return skip_.contains(kind.name); }

  /// Records a fault that can be repaired, and returns whether to repair it. If skipping it would leave the model
  /// invalid, it counts as refused, and is still repaired so that the search can go on.
  bool repair(const FaultKind& kind, std::string place, std::string message);
  /// Records a fault that cannot be repaired; `message` ends with the next step. A harmless one can be skipped.
  void refuse(const FaultKind& kind, std::string place, std::string message);

  /// Records a fault that a pass has already repaired and counted, or has left because it is harmless.
  void record(const FaultKind& kind, std::string place, std::string message, bool is_repaired);

  /// Runs work that throws an Error at the first fault of the model, and records that fault as refused.
  void refuse_on_error(const FaultKind& kind, const std::function<void()>& work);

  bool has_found(const FaultKind& kind) const;
  bool has_refused() const { return status_ != Status::ok; }
  /// Throws an Error that lists what was refused, if anything was.
  void stop_if_refused(std::string_view path) const;

 private:
  Report* report_;
  Names skip_;
  ExampleRecorder* examples_;
  std::vector<Fault> refused_;
  Status status_ = Status::ok;
};

/// `node /fc/Gemm`, or `the Gemm that gives y` for one without a name.
std::string place_of(const Node& node);
/// `the main graph`, `the body of node loop_1`.
std::string place_of(const Graph& graph);

}  // namespace suture
