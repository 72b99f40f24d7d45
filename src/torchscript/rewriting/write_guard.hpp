#pragma once

#include <span>

#include "torchscript/rewriting/method_graph.hpp"

namespace suture::script {

/// A rule says that two values are equal. Where tensors are written in place that is not enough: when each is read
/// matters, and whose storage it has.
class WriteGuard {
 public:
  explicit WriteGuard(const MethodGraph& method) : method_(&method), aliases_(method.aliases()) {}

  /// Declines unless `results`, one for each output of the roots or else null, can replace them. Adds a `clone` where a
  /// result needs storage of its own, and a `copy_` where a root wrote in place. The arguments are as for
  /// `ScriptTarget::admit`.
  void admit(std::span<Node* const> matched, std::size_t root_count, const Node* before, std::vector<Value*>& results);
  bool has_added_copies() const { return has_added_copies_; }

 private:
  /// The rewrite that was admitted last. It has happened if its root is erased.
  struct Admitted {
    const Node* root = nullptr;
    std::vector<const Node*> built;
    std::vector<std::pair<const Value*, const Value*>> replaced;
  };

  void catch_up();
  void require_undisturbed(std::span<Node* const> matched, std::size_t root_count);
  bool would_show(const Value& old, const std::vector<const Value*>& others);
  Value& with_own_storage(const Value& old, Value& result, const Aliases::Sources& was, const Aliases::Sources& is,
                          const std::vector<const Value*>& earlier_results);

  const MethodGraph* method_;
  Aliases aliases_;
  Admitted last_;
  bool has_added_copies_ = false;
};

}  // namespace suture::script
