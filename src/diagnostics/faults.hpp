#pragma once

#include <set>

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "suture/error.hpp"
#include "suture/report.hpp"

// The faults that ONNX files arrive with. Their names are promised to users; docs/repairs.md describes each.
namespace suture {

struct FaultKind {
  enum class Harm : std::uint8_t {
    /// A model with it is valid, so its repair may be skipped.
    loads,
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
inline constexpr FaultKind initializer_as_input{"initializer_as_input", FaultKind::Harm::loads};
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
inline constexpr FaultKind unknown_rank{"unknown_rank", FaultKind::Harm::loads};
inline constexpr FaultKind stale_value_info{"stale_value_info"};
inline constexpr FaultKind mixed_dtypes{"mixed_dtypes"};
inline constexpr FaultKind operand_dtype{"operand_dtype"};
inline constexpr FaultKind shape_mismatch{"shape_mismatch"};
inline constexpr FaultKind missing_kernel{"missing_kernel", FaultKind::Harm::loads};
inline constexpr FaultKind baked_batch{"baked_batch", FaultKind::Harm::loads};
inline constexpr FaultKind index_put_accumulate{"index_put_accumulate", FaultKind::Harm::loads};
inline constexpr FaultKind placeholder{"placeholder"};

inline constexpr FaultKind data_path{"data_path"};
inline constexpr FaultKind data_renamed{"data_renamed"};
inline constexpr FaultKind data_link{"data_link"};
inline constexpr FaultKind data_outside{"data_outside", FaultKind::Harm::unreadable};
inline constexpr FaultKind data_missing{"data_missing", FaultKind::Harm::unreadable};
inline constexpr FaultKind data_short{"data_short", FaultKind::Harm::unreadable};

}  // namespace fault

/// Where faults are told as they are found. Finding goes on past those that cannot be mended, so that the user learns
/// of all at once.
class FaultLog {
 public:
  using Names = std::set<std::string, std::less<>>;

  explicit FaultLog(Report& report, Names skip = {}) : report_(&report), skip_(std::move(skip)) {}

  Report& report() const { return *report_; }
  bool skips(const FaultKind& kind) const { return skip_.contains(kind.name); }

  /// Tells of a fault that can be mended, and says whether to mend it. A skipped one that would leave the model invalid
  /// counts as refused, and is mended all the same so that the search can go on.
  bool mend(const FaultKind& kind, std::string place, std::string message);
  /// Tells of one that cannot. The message ends with what the user can do. Skipping one that loads lets it pass.
  void refuse(const FaultKind& kind, std::string place, std::string message);

  /// Tells of one that another stage has mended and counted, or has left as harmless.
  void tell(const FaultKind& kind, std::string place, std::string message, bool is_mended);

  bool has_met(const FaultKind& kind) const;
  bool has_refused() const { return status_ != Status::ok; }
  /// Throws an Error that lists what was refused, if anything was.
  void stop_if_refused(std::string_view path) const;

 private:
  Report* report_;
  Names skip_;
  std::vector<Fault> refused_;
  Status status_ = Status::ok;
};

/// `node /fc/Gemm`, or `the Gemm that gives y` for one without a name.
std::string place_of(const Node& node);
/// `the main graph`, `the body of node loop_1`.
std::string place_of(const Graph& graph);

}  // namespace suture
