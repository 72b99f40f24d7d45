#pragma once

#include "rewrite/builder/script_target.hpp"
#include "torchscript/rewriting/write_guard.hpp"

namespace suture::script {

/// Builds the replacements in one method.
class Target final : public ScriptTarget {
 public:
  explicit Target(MethodGraph& method) : method_(&method), guard_(method) {}

  bool may_be_none(Val argument) const override;
  Vals build(std::string_view name, const Vals& arguments, const Keywords& keywords, std::size_t count) override;
  std::optional<Val> compute(std::string_view name, const Vals& arguments) override;
  Vals choose(Val condition, const std::function<Vals()>& then_side, const std::function<Vals()>& else_side) override;
  void admit(std::span<Node* const> matched, std::size_t root_count, const Node* before, Vals& results) override;

  const WriteGuard& guard() const { return guard_; }

 private:
  bool is_tensor(Val argument) const;
  std::optional<Val> about_none(std::string_view name, const Vals& arguments);
  Value& value_of(Val argument) const;
  Val build_expression(std::string_view form, const Vals& arguments, std::string type, bool shares = false);

  MethodGraph* method_;
  WriteGuard guard_;
};

}  // namespace suture::script
