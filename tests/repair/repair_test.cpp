// The `repair` pass.

#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;
using Catch::Matchers::ContainsSubstring;

namespace {

/// Expects just that fault, or none.
Outcome repaired(std::string_view fault, std::string_view text, Setup setup = {}) {
  setup.goal = Settings::Goal::standardize;
  Outcome outcome = after({"repair", "legalize"}, text, setup);
  std::string found;
  for (const Fault& each : outcome.report.faults) found += each.name;
  CHECK(found == fault);
  return outcome;
}

}  // namespace

TEST_CASE("a healthy graph is not repaired") {
  const std::string text = "a = ReduceSum(x, [1])  y = Div(x, a)";
  CHECK(repaired("", text) == text);
}

TEST_CASE("a node in the form of another opset is converted") {
  CHECK(repaired("opset_mismatch", "y = Unsqueeze(x, axes=[0])") == "y = Unsqueeze(x, [0])");
  CHECK(repaired("opset_mismatch", "y = Unsqueeze(x, [0])", {.opset = 12}) == "y = Unsqueeze(x, axes=[0])");
}

TEST_CASE("operands get a dtype that the operator takes, and the output keeps its declared one") {
  CHECK(repaired("mixed_dtypes", "y = Concat(a, b, axis=0)", {.inputs = "a: int32[N], b: int64[M]"}) ==
        "wide = Cast(a, to=7)  both = Concat(wide, b, axis=0)  y = Cast(both, to=6)");
  CHECK(repaired("operand_dtype", "y = Reshape(x, int32([-1, 2]))") == "y = Reshape(x, [-1, 2])");
}

TEST_CASE("an unknown operator that nothing reads is removed") {
  CHECK(repaired("dead_unknown_node", "unused = my::Probe(x)  y = Relu(x)") == "y = Relu(x)");
}

TEST_CASE("what cannot be repaired is refused, with its code and place") {
  const Setup setup{.inputs = "x: float32[N,4], z: float32[N,5]", .goal = Settings::Goal::standardize};
  CHECK_THAT(refusal(Status::model, {"repair"}, "y = Add(x, z)", setup),
             ContainsSubstring("shape_mismatch") && ContainsSubstring("Add"));
}
