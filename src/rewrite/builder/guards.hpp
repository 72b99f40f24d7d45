#pragma once

#include <optional>
#include <string>

#include "rewrite/builder/val.hpp"

// Run-time checks. ONNX has no operator that raises, so a guard is a Gather whose index is out of range when the check
// fails. The runtime's error quotes the name of that node, which is the guard's message. Some runtimes check no
// index; in those, a failed guard turns the first result into infinities and NaNs, or zeros if it is not floating.
namespace suture {

/// Makes the model stop at run time unless the bool `condition` holds. Builds nothing if it is known to hold, and
/// declines if it is known not to. Only for lowerings, after which `attach_guards` runs.
void stop_unless(Val condition, const std::string& message);

/// Makes an output of the graph depend on all its guards, so that no optimizer drops them. Needs a current Builder.
void attach_guards(Graph& graph);

/// The assumption that a captured graph is right at sizes for which the capture does not vouch.
inline constexpr std::string_view any_size = "any_size";
bool is_assumed(std::string_view name);
/// What a size was when the model was captured, if the file records that.
std::optional<std::int64_t> example_size(Dim size);

}  // namespace suture
