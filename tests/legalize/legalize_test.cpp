// The `legalize` pass: opset conversion, and forms that the target lacks.

#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;
using Catch::Matchers::ContainsSubstring;

namespace {

/// The result is also run beside its original.
Outcome converted(std::string_view text, int from, int to, const std::string& inputs = "x: float32[N,4]") {
  Outcome outcome =
      after("legalize", text, {.inputs = inputs, .opset = from, .goal = Settings::Goal::standardize, .to_opset = to});
  CHECK(outcome.model.opset() == to);
  outcome.check_same_results();
  return outcome;
}

}  // namespace

TEST_CASE("attributes become inputs in a newer opset, and back") {
  const std::string old = "a = Unsqueeze(x, axes=[0])  y = ReduceMean(a, axes=[1], keepdims=0)";
  const std::string recent = "a = Unsqueeze(x, [0])  y = ReduceMean(a, [1], keepdims=0)";
  CHECK(converted(old, 11, 20) == recent);
  CHECK(converted(recent, 20, 11) == old);
  CHECK(converted("y = Clip(x, min=0, max=2)", 10, 13) == "y = Clip(x, 0, 2)");
}

TEST_CASE("an operator that changed its meaning keeps the old one") {
  const std::string cube = "x: float32[N,2,3]";
  CHECK(converted("y = Softmax(x, axis=2)", 11, 13, cube).operators() == "Softmax");
  CHECK(converted("y = Softmax(x, axis=1)", 11, 13, cube).operators() != "Softmax");
}

TEST_CASE("an operator that the opset lacks is decomposed") {
  CHECK(converted("y = Mish(x)", 18, 17) == "s = Softplus(x)  t = Tanh(s)  y = Mul(x, t)");
  CHECK(converted("y = Mish(x)", 18, 19) == "y = Mish(x)");
}

TEST_CASE("subgraphs are converted too") {
  CHECK(converted(R"(y = If(c) then_branch() { a = ReduceSum(x, axes=[1])  return a }
                               else_branch() { b = ReduceMax(x, axes=[1])  return b })",
                  11, 13, "x: float32[N,4], c: bool[]") ==
        R"(y = If(c) then_branch() { a = ReduceSum(x, [1])  return a }
                     else_branch() { b = ReduceMax(x, axes=[1])  return b })");
}

TEST_CASE("a missing kernel is worked around only where the command standardizes") {
  const std::string text = "y = Where(c, x, c)";
  Setup setup{.inputs = "x: bool[N], c: bool[N]"};
  CHECK(after("legalize", text, setup) == text);
  setup.goal = Settings::Goal::standardize;
  CHECK(after("legalize", text, setup) != text);
}

TEST_CASE("what an older opset cannot express is refused") {
  const Setup setup{.inputs = "x: string[N]", .goal = Settings::Goal::standardize, .to_opset = 11};
  CHECK_THAT(refusal(Status::model, {"legalize"}, "y = StringConcat(x, x)", setup), ContainsSubstring("StringConcat"));
}
