// The runner, with passes that exist only here.

#include <catch2/matchers/catch_matchers_string.hpp>

#include "passes/targets/catalog.hpp"
#include "pipeline/stage.hpp"
#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;
using Catch::Matchers::ContainsSubstring;

namespace {

void append(Model& model, std::string_view op) {
  Graph& graph = *model.graph;
  graph.set_output(0, graph.append(*onnx_signature(op, model.opset()), {graph.outputs()[0]}).output());
}

const RegisterPass negate{{
    .name = "append_neg",
    .guarantee = "the result is negated",
    .run = [](Model& model, Context&) { append(model, "Neg"); },
}};

const RegisterPass exponentiate{{
    .name = "append_exp",
    .guarantee = "a negated result is exponentiated",
    .run = [](Model& model, Context&) { append(model, "Exp"); },
    .applies = [](const Model&, const Context& context) { return context.has_run("append_neg"); },
    .is_optional = true,
}};

const RegisterPass damage{{
    .name = "append_half_an_add",
    .guarantee = "the model is invalid",
    .run = [](Model& model, Context&) { append(model, "Add"); },
}};

const std::string relu = "y = Relu(x)";

}  // namespace

TEST_CASE("passes run in order, if they are enabled and apply") {
  CHECK(after({"append_neg", "append_exp"}, relu).operators() == "Relu Neg Exp");
  CHECK(after({"append_exp", "append_neg"}, relu).operators() == "Relu Neg");
  CHECK(after({"append_neg", {"append_exp", false}}, relu).operators() == "Relu Neg");
}

TEST_CASE("only an optional pass can be skipped") {
  CHECK(after({"append_neg", "append_exp"}, relu, {.skip = {"append_exp"}}).operators() == "Relu Neg");
  CHECK_THAT(refusal(Status::usage, {"append_neg"}, relu, {.skip = {"append_neg"}}),
             ContainsSubstring("the result is negated"));
}

TEST_CASE("a fault that the input did not have stops the command") {
  CHECK_THAT(refusal(Status::model, {"append_half_an_add"}, relu), ContainsSubstring("malformed_node"));
}

TEST_CASE("each pass that runs is timed") {
  StageTimes times;
  after({"append_exp", "append_neg"}, relu);
  REQUIRE(times.entries.size() == 2);
  CHECK(times.entries[0].name == "append_neg");
  CHECK(times.entries[1].name == "validate");
}

TEST_CASE("under --verify, the first pass whose result differs is found") {
  Settings settings({}, onnxruntime_target(), Settings::Goal::preserve);
  settings.verify = true;
  Report report;
  Context context(settings, report);
  Model model = model_of(relu);
  run_passes({"append_neg", "append_exp"}, model, context);
  CHECK(first_differing_pass(context, [](const Model& each) { return each.graph->node_count() > 1; }) == "append_neg");
  CHECK(first_differing_pass(context, [](const Model& each) { return each.graph->node_count() > 2; }) == "append_exp");
}

TEST_CASE("the pass that CONTRIBUTING.md adds is found by its name") {
  CHECK(after("strip_names", "y = Relu(x)").report.changes.at("strip_names") == 1);
}
