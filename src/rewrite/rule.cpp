#include "rewrite/rule.hpp"

#include <algorithm>
#include <filesystem>

#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/language/text_rule.hpp"
#include "support/fail.hpp"

namespace suture {

Call Call::of(Node& node) {
  const Signature& signature = node.signature();
  Call call{.signature = &signature, .output_count = node.outputs().size(), .node = &node};
  std::ranges::transform(node.inputs(), std::back_inserter(call.arguments), Val::of);
  if (signature.family != Signature::Family::onnx) {
    call.arguments.resize(std::max(call.arguments.size(), signature.inputs.size()));
    for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
      if (node.input(index) == nullptr) call.arguments[index] = default_argument(signature.inputs[index]);
    }
  }
  return call;
}

Val Call::operator[](std::string_view name) const {
  if (const auto index = signature->input_index(name)) return (*this)[*index];
  if (const auto keyword = std::ranges::find(keywords, name, &Named::name); keyword != keywords.end())
    return keyword->value;
  const AttributeValue* attribute = node != nullptr ? node->attribute(name) : nullptr;
  return attribute != nullptr ? attribute_as_val(*attribute, signature->attribute(name)) : Val();
}

Results Results::of(Vals values) {
  Results results;
  results.values = std::move(values);
  return results;
}

bool Rule::is_for(const Signature& signature) const {
  const auto [bare, overload] = split_overload(root);
  return root == "*" || (bare == signature.name && (!overload || *overload == signature.overload));
}

void RuleSet::index(std::shared_ptr<const Rule> rule) {
  by_root_[std::string(split_overload(rule->root).first)].push_back(rule.get());
  rules_.push_back(std::move(rule));
}

void RuleSet::add(Rule rule) { index(std::make_shared<const Rule>(std::move(rule))); }

void RuleSet::add(const RuleSet& others) {
  for (const auto& rule : others.rules_) index(rule);
}

void RuleSet::add_text(std::string_view text, std::string_view file_name) {
  for (Rule& rule : language::compile_rules(text, file_name)) add(std::move(rule));
}

void RuleSet::add_file(const std::string& path) {
  constexpr std::uint64_t max_size = 16 << 20;
  if (std::error_code unused; path.find("=>") != std::string::npos && !std::filesystem::exists(path, unused))
    fail(Status::file, "--rules takes the name of a file, but {:?} is the text of a rule. Save it in a file.", path);
  const auto file = File::open(path);
  if (file->size() > max_size) fail(Status::usage, "{} is too large to be a rule file. Is it the model?", path);
  add_text(file->read(0, file->size()), path);
}

const std::vector<const Rule*>& RuleSet::rooted_at(std::string_view name) const {
  static const std::vector<const Rule*> no_rules;
  const auto found = by_root_.find(name);
  return found == by_root_.end() ? no_rules : found->second;
}

}  // namespace suture
