// Shape inference and `validate`.

#include "analysis/validate/validate.hpp"
#include "passes/targets/catalog.hpp"
#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;

namespace {

std::string type_of_y(std::string_view text, const std::string& inputs = "x: float32[n,m,4]") {
  return format_as(model_of(text, {.inputs = inputs}).graph->outputs()[0]->type);
}

/// The codes of the diagnostics.
std::string faults_of(std::string_view text, const std::string& inputs = "x: float32[N,4]") {
  Model model = model_of(text, {.inputs = inputs});
  std::string codes;
  for (const Diagnostic& each : validate(model, onnxruntime_target())) codes += each.code->name;
  return codes;
}

}  // namespace

TEST_CASE("sizes are formulas over those of the inputs") {
  CHECK(type_of_y("y = Flatten(x, axis=2)") == "float32[m*n,4]");
  CHECK(type_of_y("y = Concat(x, x, axis=1)") == "float32[n,2*m,4]");
  CHECK(type_of_y("y = Reshape(x, [0, -1])") == "float32[n,4*m]");
  CHECK(type_of_y("weight w: float32[8,3,3]  y = Conv(x, w, strides=[2], pads=[1, 1])", "x: float32[n,3,h]") ==
        "float32[n,8,(h+1)//2]");
}

TEST_CASE("sizes flow through shape tensors") {
  CHECK(type_of_y("s = Shape(x)  d = Mul(s, [1, 2, 1])  y = ConstantOfShape(d, value=[1])") == "int64[n,2*m,4]");
}

TEST_CASE("a size that depends on the data is unknown") {
  CHECK(type_of_y("y = NonZero(x)") == "int64[3,?]");
  CHECK(type_of_y(R"(y = If(c) then_branch() { a = Relu(x)  return a }
                               else_branch() { b = Concat(x, x, axis=1)  return b })",
                  "x: float32[n,4], c: bool[]") == "float32[n,?]");
}

TEST_CASE("a valid graph has no diagnostics") {
  CHECK(faults_of("a = Softmax(x, axis=-2)  y = Gather(a, [3, -4], axis=1)").empty());
}

TEST_CASE("validate knows the forms of operators") {
  CHECK(faults_of("y = Relu(x, alpha=1)") == "malformed_node");
  CHECK(faults_of("a = Add(x, [1, 2, 3])  y = Size(a)") == "shape_mismatch");
}

TEST_CASE("validate knows the legal values of attributes, axes and constant indices") {
  CHECK(faults_of(R"(y = Pad(x, [0, 1, 0, 1], mode="mirror"))") == "invalid_argument");
  CHECK(faults_of("y = Softmax(x, axis=2)") == "invalid_argument");
  CHECK(faults_of("y = Gather(x, [4], axis=1)") == "invalid_argument");
}

TEST_CASE("validate asks the target for its kernels") {
  CHECK(faults_of("weight w: float64[1,1,1]  y = Conv(x, w)", "x: float64[N,1,4]") == "missing_kernel");
}
