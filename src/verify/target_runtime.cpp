#include "verify/target_runtime.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace suture::verification {
namespace {

/// Other runtimes approximate functions such as Exp and Erf more coarsely than ONNX Runtime does.
constexpr double least_tolerance = 1e-3;

/// `opencv@4.14.0` for `opencv@4.14.0.94` or `opencv@4.14.0-dev`, as the runtime need not report its build.
std::string without_build(const std::string& name) {
  std::size_t end = 0;
  for (int dots = 0; end < name.size() && name[end] != '-'; ++end) {
    if (name[end] == '.' && ++dots == 3) break;
  }
  return name.substr(0, end);
}

}  // namespace

TargetRuntime start_runtime(const Target& target, const VerifyOptions& options) {
  if (options.runner_timeout <= 0) fail(Status::usage, "--runner-timeout takes a number of seconds above 0");
  const double tolerance = std::max(target.tolerance, least_tolerance);
  if (!options.runner.empty()) return {program_runtime(options.runner, options.runner_timeout), tolerance, true};
  // The user may name a version for which an older one's file serves.
  const std::string family = target.runtime.substr(0, target.runtime.find('@'));
  const std::string name = options.target.starts_with(family + "@") ? without_build(options.target) : target.runtime;
  if (!target.is_named || target.id == "onnx" || name == "onnxruntime") return {};

  const bool is_by_value = family != "onnxruntime";
  const FoundRuntime found =
      name.empty() ? FoundRuntime{.absence = "suture cannot start it. Give a program that does in --runner"}
                   : start_python_runtime(name, options.runner_timeout);
  if (found.runtime) return {found.runtime, is_by_value ? tolerance : target.tolerance, is_by_value};
  return {.is_by_value = is_by_value,
          .gap = fmt::format("The target {} was not run, so the model was verified in ONNX Runtime: {}.", target.id,
                             found.absence)};
}

}  // namespace suture::verification
