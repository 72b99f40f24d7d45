// The `edit` pass.

#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;
using Catch::Matchers::ContainsSubstring;

namespace {

const std::string chain = "a = Relu(x)  b = Elu(a)  y = Neg(b)";

Outcome edited(const Edit& edit, std::string_view text = chain, Setup setup = {}) {
  setup.edits = {edit};
  return after("edit", text, setup);
}

std::string output_type(const Outcome& outcome) { return format_as(outcome.model.graph->outputs()[0]->type); }

}  // namespace

TEST_CASE("inputs and outputs are edited") {
  CHECK(edited(edits::Extract{{"a"}, {"b"}}) == R"(graph(a) { b = Elu(a)  return b })");
  CHECK(edited(edits::AddOutput{"a"}) == chain + "  return y, a");
  CHECK(edited(edits::DropOutput{"y"}, chain + "  return y, a") == "y = Relu(x)");
  CHECK(edited(edits::FreezeInput{"k", "0.5"}, "y = Mul(x, k)", {.inputs = "x: float32[N], k: float32[]"}) ==
        R"(graph(x) { y = Mul(x, 0.5)  return y })");
}

TEST_CASE("nodes are edited") {
  CHECK(edited(edits::RemoveNode{"b"}) == "a = Relu(x)  y = Neg(a)");
  CHECK(edited(edits::SetAttribute{"b", "alpha", "2"}) == "a = Relu(x)  b = Elu(a, alpha=2)  y = Neg(b)");
}

TEST_CASE("edited sizes reach the outputs") {
  CHECK(output_type(edited(edits::PinSize{"N", 3}, "y = Concat(x, x, axis=0)")) == "float32[6,4]");
  CHECK(output_type(edited(edits::DynamicBatch{}, "y = Reshape(x, [1, 2, 2])", {.inputs = "x: float32[1,4]"})) ==
        "float32[batch,2,2]");
}

TEST_CASE("an edit that names no value is refused") {
  CHECK_THAT(refusal(Status::usage, {"edit"}, chain, {.edits = {edits::AddOutput{"missing"}}}),
             ContainsSubstring("missing"));
}
