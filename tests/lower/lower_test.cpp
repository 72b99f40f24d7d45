// The `lower` pass. The numbers that each lowering gives are compared with PyTorch's in the Python tests.

#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;
using Catch::Matchers::ContainsSubstring;

namespace {

Outcome lowered(std::string_view text, Setup setup = {}) {
  setup.goal = Settings::Goal::standardize;
  return after({"lower", "legalize"}, text, setup);
}

}  // namespace

TEST_CASE("a placeholder becomes standard operators") {
  CHECK(lowered("y = aten::silu(x)") == "s = Sigmoid(x)  y = Mul(x, s)");
}

TEST_CASE("a Python number takes the dtype of the tensor, or promotes it") {
  const std::string text = "k = prim::Constant(value=0.5)  y = aten::mul(x, k)";
  CHECK(lowered(text) == "y = Mul(x, 0.5)");
  CHECK(lowered(text, {.inputs = "x: int64[N]"}) == "f = Cast(x, to=1)  y = Mul(f, 0.5)");
}

TEST_CASE("a write in place reaches later readers only") {
  CHECK(lowered("e = aten::exp(x)  before = aten::neg(e)  same = aten::relu_(e)  y = aten::sub(e, before)") ==
        "e = Exp(x)  before = Neg(e)  r = Relu(e)  y = Sub(r, before)");
}

TEST_CASE("lists of known items leave no trace") {
  CHECK(lowered(R"(e = aten::exp(x)  pair = prim::ListConstruct(x, e)  a, b = prim::ListUnpack(pair)
                   swapped = prim::ListConstruct(b, a)  y = aten::cat(swapped))") ==
        "e = Exp(x)  y = Concat(e, x, axis=0)");
}

TEST_CASE("a branch on a known rank is resolved") {
  CHECK(lowered(R"(rank = aten::dim(x)  two = prim::Constant(value=2)  c = python::eq(rank, two)
                   y = If(c) then_branch() { a = aten::relu(x)  return a }
                             else_branch() { b = aten::exp(x)  return b })") == "y = Relu(x)");
}

TEST_CASE("the user's rules come before the built-in ones") {
  CHECK(lowered("y = aten::silu(x)", {.rules = "aten::silu(x) => Softsign(x);"}) == "y = Softsign(x)");
}

TEST_CASE("an operator without a rule is refused, with its source line") {
  CHECK_THAT(refusal(Status::model, {"lower"}, "y = my::op(x)  # model.py:7\n", {.goal = Settings::Goal::standardize}),
             ContainsSubstring("my::op x1 at model.py:7"));
}
