// The text form of a graph, printed and read.

#include "ir/text.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>

#include "fixtures_folder.hpp"
#include "formats/read.hpp"
#include "ir/text_reader.hpp"

using namespace suture;
using Catch::Matchers::StartsWith;

TEST_CASE("printed text reads back the same") {
  const std::string text = GENERATE(
      R"(graph(x: float32[batch,(h+1)//2,?,max(a,b),2 * a size], c: bool[], k: float32[]) {
  weight k: float32[]=1
  weight weight: float16[4,4]
  weight words: string[2]
  /a/Mul_0: float32[...] = Mul(x, 2)
  input:0, %0: ?[2] = Split(/a/Mul_0, [1, -1], axis=0)
  y = If(c)
    then_branch() {
      a = Clip(input:0, None, 0.1)
      return a
    }
    else_branch() {
      a = Add(x, inf)
      b = Where([0, 1], a, float16(1))
      return b
    }
  return y, 3, float64([0.30000000000000004])
}
)",
      R"(graph(s: sequence<float32[2]>, o: optional<?>, m: map<string,int64[]>, p: sparse<int8[3]>) {
  "12" = my::Op(s, i=1, f=2.0, ints=[1], reals=[1, 2.0], text="a\"b\\\n\x1b\u202e", texts=["a", ""], type=int8[2])
  "a b", "a b"%0, weight, weight%1, return = my::Op("12", 12, small=int64(1), large=<float32[3,3]>)
  "None" = LeakyRelu(weight, alpha=2)
  y = my::Block("None", None, slope=0.2)
  return y, "a b"%0
}
function my::Block(x, unused) {
  y = Elu(x, alpha=@slope)
  return y
}
)",
      R"(graph(x: float32[n]) {
  %0 = prim::Constant(value=0.1)
  %1 = prim::Constant(value=bool(1))
  %2 = prim::Constant()
  %3 = aten::add_.Tensor(x, %0, None)  # model.py:12
  prim::RaiseException(%2)
  %4 = prim::ListConstruct(%3, None)
  return %4
}
)");
  CHECK(to_text(read_text(text)) == text);
}

TEST_CASE("a constant takes its dtype from its place") {
  const Model model = read_text(R"(graph(x: float16[2], y) {
    a = Where(1, 2, x)  b = Pow(x, 2)  c = Mul(y, 2.0)  d = Mul(y, uint8([2]))  return a, b, c, d
  })");
  const auto dtype = [&](std::size_t result, std::size_t input) {
    return model.graph->outputs()[result]->producer()->input(input)->constant()->dtype();
  };
  CHECK(std::vector{dtype(0, 0), dtype(0, 1), dtype(1, 1), dtype(2, 1), dtype(3, 1)} ==
        std::vector{DType::boolean, DType::float16, DType::float16, DType::float32, DType::uint8});
}

TEST_CASE("operators and attributes are those of the opset") {
  const Model model = read_text(R"(graph(x) { y = Elu(x, alpha=2)  z = aten::relu.default(y)  return z })", 11);
  const Node& elu = *model.graph->begin();
  CHECK(&elu.signature() == onnx_signature("Elu", 11));
  CHECK(elu.attribute_or("alpha", 0.0) == 2.0);
  CHECK(&elu.next()->signature() == torch_signature("aten::relu", ""));
  CHECK(model.opsets == Opsets{{"", 11}, {"aten", 1}});
}

TEST_CASE("weights differ unless their elements are given") {
  const Model model = read_text(R"(graph() {
    weight a: float32[2,2]  weight b: float32[2,2]  weight c: int32[2,2] = [1, 2, 3, 4]  return a, b, c
  })");
  const auto weights = model.graph->outputs();
  CHECK(weights[0]->constant()->reals() != weights[1]->constant()->reals());
  CHECK(*weights[2]->constant() == Tensor::from_ints(DType::int32, {2, 2}, {1, 2, 3, 4}));
}

TEST_CASE("a mistake in graph text has a line and a column") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"graph(x) {\n  y = Relu(z)", "graph:2:12: `z` is not defined"},
      {"graph(x) { x = Relu(x) return x }", "graph:1:12: `x` is defined twice"},
      {"graph(c) { y = If(c) then_branch() { a = Neg(c) return a } return a }", "graph:1:67: `a` is not defined"},
      {"graph(x: flot[2])", "graph:1:10: expected a dtype"},
      {"graph(x: int64[2]) { y = Add(x, 0.5)", "graph:1:33: this cannot be a constant of dtype int64"},
      {"graph() { weight w: float32[n]", "graph:1:18: a constant needs a dtype and fixed sizes"},
      {"graph() { weight w: float32[3] = [1, 2]", "graph:1:18: 2 elements are given"},
      {"graph(\"x) {", "graph:1:7: this string has no closing quote"},
      {"graph(x) { y = Relu(x)", "graph:1:23: expected a name"},
  }));
  CHECK_THROWS_WITH(read_text(text), StartsWith(message));
}

TEST_CASE("the text of each exported fixture reads back the same") {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(SUTURE_FIXTURES "/exports")) {
    const std::filesystem::path& path = entry.path();
    if (path.extension() != ".onnx" && path.extension() != ".pt2") continue;
    CAPTURE(path);
    Report report;
    const Model model = path.extension() == ".onnx" ? read_onnx(path, report) : read_exported_program(path, report);
    const std::string text = to_text(model);
    CHECK(to_text(read_text(text, model.opsets.contains("") ? model.opsets.at("") : rule_opset)) == text);
    ++count;
  }
  CHECK(count > 20);
}
