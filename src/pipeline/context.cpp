#include "pipeline/context.hpp"

#include "pipeline/record.hpp"
#include "pipeline/registry.hpp"
#include "rewrite/builder/builder.hpp"

namespace suture {

Settings::Settings(const WriteOptions& options, const Target& loaded, Goal wanted, const RuleSet& more_rules)
    : WriteOptions(options), for_target(&loaded), goal(wanted), skipped_passes(skip) {
  verification.target = target;
  verify |= !verification.runner.empty();
  verify = verify || verification.is_lossy();
  RuleSet all = more_rules;
  all.add(load_rules(options));
  for (const auto& rule : all.all()) {
    skipped_passes.erase(rule->label());
    if (!skip.contains(rule->label())) rules.add(*rule);
  }
  for (const std::string& name : skipped_passes) require_skippable(name, all);
}

Context::Context(const Settings& asked, Report& into, Record* recorded)
    : settings(asked),
      target(*asked.for_target),
      report(into),
      record(recorded),
      log(into, asked.skip, recorded != nullptr ? &recorded->examples : nullptr) {}

BuildContext Context::for_rules() const { return {.assumptions = &settings.assumptions, .examples = log.examples()}; }

RuleSet load_rules(const WriteOptions& options) {
  RuleSet rules;
  for (const std::string& path : options.rule_files) rules.add_file(path);
  return rules;
}

}  // namespace suture
