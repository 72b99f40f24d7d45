#include "suture/rewrite.hpp"

#include "commands/rewrite_torchscript.hpp"
#include "commands/stages.hpp"
#include "passes/rewrite/apply_rules.hpp"
#include "support/fail.hpp"
#include "verify/verify.hpp"

namespace suture {

RewriteReport rewrite(const std::string& source, const std::string& destination, const RewriteOptions& options) {
  const RuleSet rules = load_rules(options);
  const FileKind kind = identify(source);
  if (kind == FileKind::exported_program) {
    fail(Status::usage, "{} is a torch.export file, which suture does not write. Use `suture export --rules` for it.",
         source);
  }
  RewriteReport report;
  if (kind == FileKind::torchscript) {
    script::rewrite(source, destination, rules, options, report);
    return report;
  }
  Model model = read_model(source, kind, report);
  rewrite(model, rules, options, report);
  verify_if_asked(model, source, options, report);
  if (!options.dry_run) save(model, destination, report);
  return report;
}

}  // namespace suture
