// The results of commands, and the commands that work only on files.

#include "bindings.hpp"
#include "suture/check.hpp"
#include "suture/diff.hpp"
#include "suture/draw.hpp"
#include "suture/rewrite.hpp"
#include "suture/targets.hpp"
#include "suture/verify.hpp"

namespace suture::python {

void bind_results(nb::module_& module) {
  nb::class_<Fault>(module, "Fault")
      .def_ro("name", &Fault::name)
      .def_ro("place", &Fault::place)
      .def_ro("message", &Fault::message)
      .def_ro("mendable", &Fault::mendable);
  nb::class_<Report>(module, "Report")
      .def_ro("changes", &Report::changes)
      .def_ro("notes", &Report::notes)
      .def_ro("faults", &Report::faults)
      .def_ro("inputs", &Report::inputs)
      .def_ro("outputs", &Report::outputs);
  nb::class_<RuleMatch>(module, "RuleMatch").def_ro("rule", &RuleMatch::rule).def_ro("place", &RuleMatch::place);
  nb::class_<RuleMiss>(module, "RuleMiss")
      .def_ro("rule", &RuleMiss::rule)
      .def_ro("source", &RuleMiss::source)
      .def_ro("place", &RuleMiss::place)
      .def_ro("reason", &RuleMiss::reason);
  nb::class_<RewriteReport, Report>(module, "RewriteReport")
      .def_ro("matches", &RewriteReport::matches)
      .def_ro("misses", &RewriteReport::misses);

  nb::class_<ReadOptions>(module, "ReadOptions").def(nb::init<std::string, int>());
  module.def("check", nb::overload_cast<const std::string&, const ReadOptions&, const std::string&>(check));
  nb::class_<TargetInfo>(module, "TargetInfo")
      .def_ro("name", &TargetInfo::name)
      .def_ro("description", &TargetInfo::description)
      .def_ro("was_run", &TargetInfo::was_run)
      .def_ro("fixed_sizes", &TargetInfo::fixed_sizes)
      .def_ro("opset", &TargetInfo::opset);
  module.def("targets", targets);
  module.def("describe_target", describe_target);

  using Mismatch = Verification::Mismatch;
  nb::class_<Mismatch>(module, "Mismatch")
      .def_ro("value", &Mismatch::value)
      .def_ro("operators", &Mismatch::operators)
      .def_ro("lines", &Mismatch::lines)
      .def_ro("built_in_rules", &Mismatch::built_in_rules)
      .def_ro("user_rules", &Mismatch::user_rules)
      .def_ro("runtime", &Mismatch::runtime);
  nb::class_<Similarity>(module, "Similarity")
      .def_ro("output", &Similarity::output)
      .def_ro("cosine", &Similarity::cosine)
      .def_ro("relative_error", &Similarity::relative_error)
      .def_ro("top1", &Similarity::top1)
      .def_ro("divergence", &Similarity::divergence);
  nb::class_<LayerCost>(module, "LayerCost")
      .def_ro("node", &LayerCost::node)
      .def_ro("relative_error", &LayerCost::relative_error);
  nb::class_<Verification>(module, "Verification")
      .def_ro("similarity", &Verification::similarity)
      .def_ro("layer_costs", &Verification::layer_costs)
      .def_prop_ro("outcome", [](const Verification& self) { return static_cast<int>(self.outcome); })
      .def_ro("summary", &Verification::summary)
      .def_ro("gaps", &Verification::gaps)
      .def_ro("mismatch", &Verification::mismatch);
  nb::class_<VerifyOptions>(module, "VerifyOptions")
      .def(nb::init())
      .def_rw("data", &VerifyOptions::data)
      .def_rw("lossy", &VerifyOptions::lossy)
      .def_rw("min_cosine", &VerifyOptions::min_cosine)
      .def_rw("min_top1", &VerifyOptions::min_top1)
      .def_rw("max_divergence", &VerifyOptions::max_divergence)
      .def_rw("rtol", &VerifyOptions::rtol)
      .def_rw("atol", &VerifyOptions::atol)
      .def_rw("target", &VerifyOptions::target)
      .def_rw("runner", &VerifyOptions::runner)
      .def_rw("runner_timeout", &VerifyOptions::runner_timeout)
      .def_rw("seed", &VerifyOptions::seed)
      .def_rw("mismatch_folder", &VerifyOptions::mismatch_folder);
  module.def("verify", verify);

  module.def("diff", [](const std::string& before, const std::string& after) { return as_json(diff(before, after)); });
  nb::class_<DrawOptions>(module, "DrawOptions").def(nb::init<std::string, int>());
  module.def("draw", draw);
}

}  // namespace suture::python
