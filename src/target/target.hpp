#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/ops/bindings.hpp"

namespace suture {

/// What a runtime can run, and what it gets wrong. Passes ask this, and know nothing else of any runtime.
class Target {
 public:
  struct Defects {
    /// The runtime has a kernel for these dtypes, which refuses the node's other arguments.
    bool (*fails_when_run)(const Node&, const Bindings&);
    /// The runtime runs the node, but may compute wrong numbers.
    bool (*miscomputes)(const Node&);
  };

  /// `kernel_table` has the format of passes/targets/onnxruntime.txt, and must outlive the target.
  Target(std::string name, std::string_view kernel_table, Defects defects);

  /// For messages.
  const std::string& name() const { return name_; }

  /// Whether the node would be valid and would run with these dtypes. CPUs have hardly any bfloat16 kernels, so a model
  /// in bfloat16 is meant for other devices, and that dtype passes wherever float32 would.
  bool accepts(const Node& node, const Bindings& bindings) const;

  /// `Conv on float64`, if the node is a standard one that the runtime cannot run. Unknown dtypes count as fine.
  std::optional<std::string> missing_kernel(const Node& node) const;

  bool miscomputes(const Node& node) const { return defects_.miscomputes(node); }

 private:
  struct Kernel {
    std::vector<int> versions;
    /// For each type variable that the kernel restricts.
    std::map<std::string_view, std::vector<DType>> dtypes;
  };

  bool has_kernel(const Node& node, const Bindings& bindings) const;
  bool runs(const Node& node, const Bindings& bindings) const;

  std::string name_;
  std::unordered_multimap<std::string_view, Kernel> kernels_;
  Defects defects_;
};

}  // namespace suture
