#include "commands/command.hpp"

#include "passes/targets/catalog.hpp"
#include "pipeline/record.hpp"

namespace suture {

Command::Command(const WriteOptions& options, Settings::Goal goal, const RuleSet& rules)
    : target(load_target(options.target)), settings(options, *target, goal, rules) {}

Model Command::run_on_file(const std::string& source, const std::optional<std::string>& destination, Report& report) {
  settings.source = source;
  settings.destination = destination;
  Model model;
  run(model, report);
  return model;
}

void Command::run_in_memory(const Model& original, Model& draft, Report& report) {
  settings.original = &original;
  run(draft, report);
}

void Command::run(Model& model, Report& report) {
  Context context(settings, report, Record::current());
  context.rewrite_report = rewrite_report;
  context.simplify_report = simplify_report;
  run_passes(passes, model, context);
}

}  // namespace suture
