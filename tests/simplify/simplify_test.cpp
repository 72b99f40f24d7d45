// The `simplify` pass. Each result is also run beside its original.

#include <fmt/format.h>

#include <catch2/generators/catch_generators.hpp>

#include "formats/onnx/write.hpp"
#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;

namespace {

const std::string batch = "x: float32[n,m,4]";
const std::string rows = "x: float32[n,4]";
const std::string image = "x: float32[n,4,h,4]";
const std::string weights = R"(
  weight w: float32[4,4]  weight kernel: float32[4,4,3,3]  weight channels: float32[4,1,1]
  weight b: float32[4]  weight g: float32[4]  weight mean: float32[4]  weight var: float32[4]
  weight end: int64[1]=[9223372036854775807])";

const std::string sizes =
    "s = Shape(x)  i = Gather(s, 0)  j = Gather(s, 1)  n = Unsqueeze(i, [0])  m = Unsqueeze(j, [0])  ";
const std::string batch_norm = "  y = BatchNormalization(c, g, b, mean, var)";
const std::string gelu = "d = Div(x, 1.4142135)  e = Erf(d)  a = Add(e, 1.0)  p = Mul(x, a)  y = Mul(p, 0.5)";
const std::string rms_norm = R"(p = Pow(x, 2)  v = ReduceMean(p, [-1])  a = Add(v, 1e-5)  r = Sqrt(a)
                                i = Reciprocal(r)  q = Mul(x, i)  y = Mul(g, q))";

std::string layer_norm(std::string_view axes, std::string_view quotient = "q = Div(d, r)") {
  return fmt::format(R"(u = ReduceMean(x, {0})  d = Sub(x, u)  p = Pow(d, 2.0)  v = ReduceMean(p, {0})
                        a = Add(v, 1e-5)  r = Sqrt(a)  {1}  t = Mul(q, g)  y = Add(t, b))",
                     axes, quotient);
}

Outcome simplified(std::string_view text, const std::string& inputs = batch, int opset = 20) {
  Outcome outcome = after("simplify", text, {.inputs = inputs, .weights = weights, .opset = opset});
  outcome.check_same_results();
  return outcome;
}

bool stays(std::string_view text, const std::string& inputs = batch) { return simplified(text, inputs) == text; }

}  // namespace

TEST_CASE("operators that do nothing are removed") {
  CHECK(simplified("a = Identity(x)  c = Cast(a, to=1)  d = Dropout(c)  e = Mul(d, 1.0)  y = Relu(e)") ==
        "y = Relu(x)");
  CHECK(simplified("a = Neg(x)  c = Neg(a)  d = Relu(c)  y = Relu(d)") == "y = Relu(x)");
  CHECK(simplified("a = Transpose(x, perm=[0, 1, 2])  y = Relu(a)") == "y = Relu(x)");
  CHECK(
      simplified(R"(t = Concat([1], [1], axis=0)  a = Tile(x, t)  z = Concat([0], [0], [0], [0], axis=0)  c = Pad(a, z)
                      d = Split(c, num_outputs=1)  i = Constant(value=[0, 1, 2, 3])  e = Gather(d, i, axis=1)
                      f = Expand(e, [4])  h = Where(1, f, 1.0)  y = Relu(h))",
                 rows) == "y = Relu(x)");
  CHECK(simplified("a = Sub(x, 0)  c = Div(a, 1.0)  d = Pow(c, 1.0)  e = MatMul(d, w)  y = Add(e, [0.0, 0, 0, 0])") ==
        "y = MatMul(x, w)");
  CHECK(simplified(R"(a = Less(x, b)  c = And(a, 1)  no = Not(1)  d = Or(c, no)
                      e = Not(d)  f = Not(e)  h = Not(f)  y = Where(h, x, 1))") ==
        "a = Less(x, b)  y = Where(a, 1, x)");
}

TEST_CASE("a neutral operand stays if it changes a sign or a rank") {
  CHECK(stays("z = Mul(x, 0)  a = Add(z, 0.0)  y = Reciprocal(a)"));
  CHECK(simplified("weight one: float32[1,1,1,1]=[1]  y = Mul(x, one)") == "y = Mul(x, _)");
}

TEST_CASE("dead and duplicate nodes are removed") {
  CHECK(simplified("d = Exp(x)  a = Add(x, b)  c = Add(b, x)  y = Mul(a, c)") == "a = Add(x, b)  y = Mul(a, a)");
}

TEST_CASE("constants are folded") {
  CHECK(simplified("a = Exp(b)  c = Mul(a, g)  y = Add(x, c)") == "y = Add(x, _)");
  const std::string casts = ", to=6)  c = Cast(a, to=9)  y = Where(c, x, 1)";
  CHECK(simplified("a = Cast([0, 1.5, 0, 2]" + casts) == "y = Where([0, 1, 0, 1], x, 1)");
  // This one is not run, because ONNX Runtime merges the original's casts and so does not truncate 0.5.
  CHECK(after("simplify", "a = Cast([0.5, 1.5, 0, 2]" + casts) == "y = Where([0, 1, 0, 1], x, 1)");
  CHECK(simplified("t = Transpose(w)  h = Cast(t, to=10)  f = Cast(h, to=1)  y = MatMul(x, f)") == "y = MatMul(x, _)");
}

TEST_CASE("what only looks constant is not folded") {
  CHECK(stays("q = QuantizeLinear(w, 0.5)  d = DequantizeLinear(q, 0.5)  y = MatMul(x, d)"));
  CHECK(stays("weight k: float32[]=1  a = Exp(k)  c = Mul(x, k)  y = Add(c, a)", batch + ", k: float32[]"));
  const std::string noise = "a = RandomNormalLike([1.0, 2])  c = RandomNormalLike([1.0, 2])  y = Sub(a, c)";
  CHECK(after("simplify", noise) == noise);
}

TEST_CASE("a large fill is not folded") {
  const Outcome outcome = simplified("a = ConstantOfShape([500, 500])  c = Exp(a)  y = Concat(c, c, axis=1)");
  CHECK(serialize_onnx(outcome.model).size() < 1000);
}

TEST_CASE("arithmetic on sizes is resolved") {
  CHECK(simplified(sizes + "t = Concat(n, m, [2], [2], axis=0)  y = Reshape(x, t)") == "y = Reshape(x, [0, 0, 2, 2])");
  CHECK(simplified(sizes + "p = Mul(n, m)  t = Concat(p, [4], axis=0)  y = Reshape(x, t)") ==
        "y = Reshape(x, [-1, 4])");
  CHECK(simplified(sizes + "t = Concat(n, m, axis=0)  y = ConstantOfShape(t)") ==
        "t = Shape(x, end=2)  y = ConstantOfShape(t)");
}

TEST_CASE("an empty batch still runs") {
  simplified(sizes + "p = Mul(m, [4])  t = Concat(n, p, axis=0)  y = Reshape(x, t)").check_same_results({0, 3});
}

TEST_CASE("chains of reshapes and transposes are merged") {
  CHECK(simplified("a = Unsqueeze(x, [1])  c = Transpose(a, perm=[1, 0, 2, 3])  d = Squeeze(c, [0])  y = Relu(d)") ==
        "y = Relu(x)");
  CHECK(simplified("a = Transpose(x, perm=[1, 2, 0])  y = Transpose(a, perm=[0, 2, 1])") ==
        "y = Transpose(x, perm=[1, 0, 2])");
  CHECK(simplified(R"(s = Shape(x, start=2)  t = Concat([-1], s, axis=0)  a = Reshape(x, t)
                      c = Transpose(a, perm=[0, 2, 1])
                      n = Shape(x, end=2)  m = Slice(s, [0], [1])  u = Concat(n, [4], m, axis=0)  y = Reshape(c, u))",
                   "x: float32[n,2,m,4]") == "y = Transpose(x, perm=[0, 1, 3, 2])");
}

TEST_CASE("casts are merged unless the first narrows") {
  CHECK(simplified("a = Cast(x, to=11)  c = Cast(a, to=1)  d = Relu(c)  y = CastLike(d, int64(0))") ==
        "d = Relu(x)  y = Cast(d, to=7)");
  CHECK(stays("a = Cast(x, to=6)  y = Cast(a, to=1)"));
}

TEST_CASE("slices and concatenations are merged") {
  CHECK(simplified("a = Slice(x, [1], end, [0])  c = Slice(a, [1], [4], [0], [2])  y = Slice(c, [0], [-1], [1])") ==
        "y = Slice(x, [2, 0], [5, -1], [0, 1], [2, 1])");
  CHECK(stays("a = Slice(x, [0], [-1], [0])  y = Slice(a, [-1], end, [0])"));
  CHECK(simplified("a = Slice(x, [0], end, [0])  e = Neg(end)  y = Slice(a, [-1], e, [0], [-1])") ==
        "y = Slice(x, [-1], [-9223372036854775807], [0], [-1])");
  CHECK(simplified("a = Concat(x, x, axis=-1)  e = Slice(x, [0], [0], [2])  y = Concat(a, e, x, axis=2)") ==
        "y = Concat(x, x, x, axis=2)");
}

TEST_CASE("an old opset stays") {
  const Outcome outcome =
      simplified(R"(a = Slice(x, starts=[1], ends=[5], axes=[0])  c = Slice(a, starts=[1], ends=[3], axes=[1])
                                        d = Unsqueeze(c, axes=[0])  y = Unsqueeze(d, axes=[0]))",
                 batch, 9);
  CHECK(outcome == "c = Slice(x, starts=[1, 1], ends=[5, 3], axes=[0, 1])  y = Unsqueeze(c, axes=[0, 1])");
  CHECK(outcome.model.opset() == 9);
}

TEST_CASE("sequences of known items are taken apart") {
  CHECK(simplified("a = Relu(x)  q = SequenceConstruct(x, a)  y = SequenceAt(q, 1)") == "y = Relu(x)");
  CHECK(simplified("q = SequenceConstruct(x, x)  y = ConcatFromSequence(q, axis=1)") == "y = Concat(x, x, axis=1)");
}

TEST_CASE("branches are resolved, and simplified inside") {
  const std::string inputs = batch + ", c: bool[]";
  CHECK(simplified(R"(s = Shape(x, start=2)  c = Equal(s, [4])
                      y = If(c) then_branch() { i = Identity(x)  a = Relu(i)  return a }
                                else_branch() { r = Exp(x)  return r })") == "y = Relu(x)");
  CHECK(simplified(R"(r = Relu(x)
                      y = If(c) then_branch() { a = Identity(r)  return a } else_branch() { d = Relu(x)  return d })",
                   inputs) == "y = Relu(x)");
  CHECK(simplified("z, unused = If(c) then_branch() {" + gelu + R"(  k = Exp(x)  return y, k }
                                      else_branch() { r = Abs(x)  l = Sin(x)  return r, l }
                    y = Neg(z))",
                   inputs) ==
        R"(z = If(c) then_branch() { a = Gelu(x)  return a } else_branch() { r = Abs(x)  return r }
                                 y = Neg(z))");
}

TEST_CASE("an If loses its unused outputs") {
  CHECK(simplified(R"(u, y, v = If(c) then_branch() { a = Exp(x)  d = Add(a, b)  k = Sin(a)  return a, d, k }
                                      else_branch() { a = Abs(x)  d = Add(a, b)  k = Sin(a)  return a, d, k })",
                   batch + ", c: bool[]") == R"(y = If(c) then_branch() { a = Exp(x)  d = Add(a, b)  return d }
                                                          else_branch() { a = Abs(x)  d = Add(a, b)  return d })");
}

TEST_CASE("pads, norms, scales and biases are folded into a convolution") {
  const std::string pad = "p = Pad(x, [0, 0, 1, 2, 0, 0, 2, 1]";
  CHECK(simplified(pad + ")  c = Conv(p, kernel, pads=[1, 0, 0, 1])" + batch_norm, image) ==
        "y = Conv(x, _, _, pads=[2, 2, 2, 2])");
  CHECK(simplified("c = Conv(x, kernel, b)  d = Mul(c, channels)  y = Add(channels, d)", image) == "y = Conv(x, _, _)");
  CHECK(simplified("c = ConvTranspose(x, kernel)" + batch_norm, image) == "y = ConvTranspose(x, _, _)");

  SECTION("but not a bias along the width, a pad of ones, or into a shared kernel") {
    CHECK(stays("c = Conv(x, kernel, pads=[1, 1, 1, 1])  y = Add(c, b)", image));
    CHECK(stays(pad + ", 1)  y = Conv(p, kernel)", image));
    CHECK(stays("d = Conv(x, kernel, pads=[1, 1, 1, 1])  c = Conv(d, kernel)" + batch_norm, image));
  }
}

TEST_CASE("a matrix product takes in its bias, norm and transposes") {
  CHECK(simplified("p = MatMul(x, w)  c = Add(p, b)" + batch_norm, rows) == "y = Gemm(x, _, _)");
  CHECK(simplified("s = Transpose(x, perm=[1, 0])  t = Transpose(z, perm=[1, 0])  y = Gemm(s, t)",
                   rows + ", z: float32[4,n]") == "y = Gemm(x, z, transA=1, transB=1)");
}

TEST_CASE("activations are fused") {
  CHECK(simplified(gelu) == "y = Gelu(x)");
  CHECK(simplified(R"(p = Pow(x, 3)  q = Mul(p, 0.044715)  a = Add(x, q)  s = Mul(a, 0.7978845608)  t = Tanh(s)
                      u = Add(t, 1.0)  h = Mul(x, 0.5)  y = Mul(h, u))") == R"(y = Gelu(x, approximate="tanh"))");
  CHECK(simplified("a = Add(x, 3)  c = Clip(a, 0.0, 6.0)  p = Mul(x, c)  y = Div(p, 6.0)") == "y = HardSwish(x)");

  SECTION("but not if an inner value is an output") { CHECK(stays(gelu + "  return y, e")); }
  SECTION("but not under --skip") { CHECK(after("simplify", gelu, {.skip = {"gelu"}}) == gelu); }
}

TEST_CASE("a norm over the last axis is fused") {
  const std::string fused = "y = LayerNormalization(x, g, b)";
  CHECK(simplified(layer_norm("[-1]")) == fused);
  CHECK(simplified(layer_norm("[-1]", "i = Reciprocal(r)  q = Mul(d, i)")) == fused);
  CHECK(simplified(layer_norm("axes=[2]"), batch, 17) == fused);
  CHECK(stays(layer_norm("[1]")));
}

TEST_CASE("nothing is fused into an operator that the opset lacks") {
  const auto [text, fused, opset] =
      GENERATE(table<std::string, std::string, int>({{gelu, "Gelu", 20}, {rms_norm, "RMSNormalization", 23}}));
  CHECK(simplified(text, batch, opset).operators() == fused);
  const Outcome older = simplified(text, batch, opset - 1);
  CHECK(older.operators().find(fused) == std::string::npos);
  CHECK(older.model.opset() == opset - 1);
}

TEST_CASE("an operator that broadcasts needs no Expand") {
  const std::string op = GENERATE("Add", "Sub", "Mul", "Div", "And", "Or", "Equal", "Less", "LessOrEqual", "Greater",
                                  "GreaterOrEqual", "Where");
  const bool is_logical = op == "And" || op == "Or";
  const std::string small = is_logical ? "c" : "b";
  const std::string call = fmt::format("y = {}({}x, ", op, op == "Where" ? "c, " : "");
  CHECK(simplified("s = Shape(x)  e = Expand(" + small + ", s)  " + call + "e)",
                   is_logical ? "x: bool[n,4], c: bool[4]" : rows + ", c: bool[4]") == call + small + ")");
}

TEST_CASE("equal weights become one, and a transposed use keeps them tied") {
  std::string elements = "[0";
  for (int index = 1; index < 200; ++index) elements += fmt::format(", {}", index);
  const std::string tables = fmt::format("weight table: float32[50,4]={0}]  weight twin: float32[50,4]={0}]", elements);
  const Outcome outcome =
      simplified(tables + "  e = Gather(table, ids)  t = Transpose(twin)  y = MatMul(e, t)", "ids: int64[n]");
  REQUIRE(outcome.model.graph->initializers().size() == 1);
  CHECK(outcome.model.graph->initializers()[0]->name == "table");
}

TEST_CASE("a transposed weight keeps its name") {
  const Outcome outcome = simplified("t = Transpose(w)  y = MatMul(x, t)");
  CHECK(outcome == "y = MatMul(x, w)");
  CHECK(outcome.model.graph->initializers().size() == 1);
}

TEST_CASE("a function is simplified in place") {
  const Outcome outcome = simplified(R"(graph(x: float32[n,4]) { y: float32[n,4] = my::Shift(x)  return y }
    function my::Shift(a) { k = Constant(value=4.0)  e = Sqrt(k)  i = Identity(a)  r = Add(i, e)  return r })");
  CHECK(outcome == R"(graph(x) { y = my::Shift(x)  return y } function my::Shift(a) { r = Add(a, 2.0)  return r })");
  CHECK((*outcome.model.functions[0].body->begin()).is("Constant"));
}

TEST_CASE("a custom operator passes through, and is not merged with its twin") {
  CHECK(after("simplify",
              "i = Identity(x)  a: float32[N,4] = my::Noise(i)  c: float32[N,4] = my::Noise(i)  y = Add(a, c)") ==
        "a = my::Noise(x)  c = my::Noise(x)  y = Add(a, c)");
}
