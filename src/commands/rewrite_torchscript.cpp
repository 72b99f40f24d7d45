#include "commands/rewrite_torchscript.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "formats/containers/zip.hpp"
#include "pipeline/files.hpp"
#include "pipeline/record.hpp"
#include "pipeline/stage.hpp"
#include "rewrite/builder/torch_call.hpp"
#include "rewrite/drivers/rewriter.hpp"
#include "support/fail.hpp"
#include "support/pending_file.hpp"
#include "torchscript/client.hpp"
#include "torchscript/rewriting/plan.hpp"
#include "torchscript/rewriting/target.hpp"
#include "verify/verify.hpp"

namespace suture::script {
namespace {

using exchange::Calls;

/// As in lowering, a rule for `aten::silu` serves `aten::silu_` too, after those that name it.
RuleSet with_in_place_forms(const RuleSet& rules) {
  RuleSet all = rules;
  for (const auto& rule : rules.all()) {
    const std::string pure(split_overload(rule->root).first);
    if (!rule->is_local || torch_overloads(pure + "_").empty()) continue;
    Rule in_place = *rule;
    in_place.root = pure + "_";
    in_place.apply = [rule, pure](const Call& call) {
      std::optional<Call> as_pure = resolve_overload(pure, call.arguments);
      if (!as_pure || !rule->is_for(*as_pure->signature)) return Results::no_match();
      as_pure->node = call.node;
      return rule->apply(*as_pure);
    };
    all.add(std::move(in_place));
  }
  return all;
}

/// The result of applying the rules to a file.
struct Outcome {
  Calls calls;
  exchange::Plans plans;
  RewriteReport report;
  /// Whether inlining calls would gain nothing: every node at which a rule is rooted was rewritten, without copies.
  bool is_complete = true;
  Overview before;
  Overview after;
};

Overview interface_of(const exchange::Method& entry) {
  Overview overview{.outputs = {entry.types.at(entry.body.outputs.at(0))}};
  for (std::size_t index = 1; index < entry.parameters.size(); ++index) {
    overview.inputs.push_back(
        fmt::format("{}: {}", entry.parameters[index], entry.types.at(entry.body.inputs.at(index))));
  }
  return overview;
}

void count_operators(const Graph& graph, Overview& overview) {
  walk(graph, [&](const Node& node) {
    if (node.signature().domain == "prim") return;
    ++overview.nodes;
    ++overview.operators[node.signature().name];
  });
}

std::string place_in_method(const Node& node, std::string_view path) {
  if (node.is_exit()) return fmt::format("the results of {}{}", node.graph().owner() ? "a block in " : "", path);
  const bool has_source = node.origin && !node.origin->source.empty();
  return fmt::format("{} in {}{}", node.signature().name, path,
                     has_source ? fmt::format(" ({})", node.origin->source) : "");
}

Outcome apply(const std::string& source, Calls calls, const RuleSet& rules, const RewriteOptions& options) {
  std::vector<exchange::Method> methods = list_torchscript_methods(source, calls);
  std::ranges::stable_partition(methods, [](const exchange::Method& each) { return each.path == "forward"; });
  Outcome outcome{calls};
  if (!methods.empty()) outcome.before = outcome.after = interface_of(methods.front());
  ExampleRecorder* examples = Record::current() != nullptr ? &Record::current()->examples : nullptr;
  std::string_view path;
  Rewriter rewriter(rules, options, outcome.report, [&](const Node& node) { return place_in_method(node, path); });
  for (const exchange::Method& method : methods) {
    path = method.path;
    MethodGraph graph(method, calls);
    Target target(graph);
    const bool is_repeated = calls == Calls::inlined && &method != &methods.front();
    if (!is_repeated) count_operators(graph.graph, outcome.before);
    if (rewriter.run(graph.graph, {.examples = examples, .script = &target},
                     is_repeated ? Rewriter::Novelty::repeated : Rewriter::Novelty::fresh) > 0) {
      outcome.plans[method.function] = plan_for(graph);
    }
    if (!is_repeated) count_operators(graph.graph, outcome.after);
    outcome.is_complete &= !target.guard().has_added_copies();
    walk(graph.graph, [&](const Node& node) {
      outcome.is_complete &= !graph.positions.contains(&node) || rules.rooted_at(node.signature().name).empty();
    });
  }
  rewriter.finish(outcome.report);
  return outcome;
}

Outcome best_outcome(const std::string& source, const RuleSet& rules, const RewriteOptions& options,
                     RewriteReport& report) {
  const Stage stage("rewrite", &report);
  // Inlining makes the file larger and slower to load.
  Outcome outcome = apply(source, Calls::kept, rules, options);
  if (!outcome.is_complete) outcome = apply(source, Calls::inlined, rules, options);
  report = outcome.report;
  return outcome;
}

void record(std::optional<Overview> Record::* side, Overview overview, const std::string& path) {
  if (Record::current() == nullptr) return;
  overview.path = path;
  const Zip archive(File::open(path));
  for (const std::string& name : archive.names()) {
    if (name.starts_with("data/") || name.starts_with("constants/"))
      overview.weight_bytes += archive.range(name).length;
  }
  Record::current()->*side = std::move(overview);
}

void verify(const std::string& source, const std::string& result, const Settings& settings, Report& report) {
  const Stage stage("verify", &report);
  Report ignored;
  const Model model = read_model(result, FileKind::torchscript, ignored);
  Context context(settings, report, Record::current());
  require_same(compare_with_original(source, {model, result}, settings), context);
}

void copy_file(const std::string& from, const std::string& to) {
  const std::shared_ptr<const File> file = File::open(from);
  PendingFile copy(to);
  copy.append(FileRange{file, 0, file->size()});
  copy.commit();
}

}  // namespace

void rewrite(const std::string& source, const std::string& destination, const Settings& settings,
             RewriteReport& report) {
  const RewriteOptions options{settings, settings.dry_run, settings.opset};
  if (destination.ends_with(".onnx")) {
    fail(Status::usage,
         "{} is TorchScript, and so is what `rewrite` makes of it. For ONNX, use `suture export --rules`.", source);
  }
  if (options.opset != 0) fail(Status::usage, "--opset is for ONNX files, and {} is TorchScript.", source);
  if (!settings.print_after.empty())
    fail(Status::usage, "--print-after is for ONNX files, and {} is TorchScript.", source);
  const Outcome outcome = best_outcome(source, with_in_place_forms(settings.rules), options, report);
  record(&Record::source, outcome.before, source);
  if (options.dry_run && !options.verify) return;
  const auto deliver = [&](const std::string& result) {
    if (options.verify) verify(source, result, settings, report);
    if (options.dry_run) return;
    const Stage stage("write", &report);
    copy_file(result, destination);
    report.inputs = outcome.after.inputs;
    report.outputs = outcome.after.outputs;
    record(&Record::result, outcome.after, destination);
  };
  outcome.plans.empty() ? deliver(source) : with_patched_torchscript(source, outcome.calls, outcome.plans, deliver);
}

}  // namespace suture::script
