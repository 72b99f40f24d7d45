// The rule language and the greedy driver.

#include <fmt/format.h>

#include <boost/locale/encoding_utf.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <regex>

#include "tests/support/passes.hpp"

using namespace suture;
using namespace suture::test;
using Catch::Matchers::ContainsSubstring;

namespace {

const std::string swish = "Mul(x, Sigmoid(x)) => my::Swish(x);";
const std::string gelu_rule = "gelu: Mul(Mul(x, Add(Erf(Div(x, ~1.41421356)), 1)), 0.5) => Gelu(x);";

Outcome rewritten(const std::string& rules, std::string_view text, Setup setup = {}) {
  setup.rules = rules;
  return after("rewrite", text, setup);
}

bool stays(const std::string& rules, std::string_view text, const Setup& setup = {}) {
  return rewritten(rules, text, setup) == text;
}

std::string gelu(std::string_view root, std::string_view half) {
  return fmt::format("d = Div(x, {})  e = Erf(d)  a = Add(1.0, e)  m = Mul(a, x)  y = Mul({}, m)", root, half);
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int index = 0; index < count; ++index) all += text;
  return all;
}

template <class Unit>
std::string encoded(std::string_view text, bool is_big_endian = false) {
  std::string bytes;
  for (const Unit unit : boost::locale::conv::utf_to_utf<Unit>(std::string(text))) {
    for (std::size_t byte = 0; byte < sizeof(Unit); ++byte)
      bytes += static_cast<char>(unit >> (8 * (is_big_endian ? sizeof(Unit) - 1 - byte : byte)));
  }
  return bytes;
}

/// Each level adds the two values of the level before it, so there are 2^depth paths from `y` down to `x`.
std::string ladder(std::string_view bottom, int depth) {
  std::string text = fmt::format("a0 = Relu(x)  b0 = {}(x)", bottom);
  for (int level = 1; level <= depth; ++level)
    text += fmt::format("  a{0} = Add(a{1}, b{1})  b{0} = Add(a{1}, b{1})", level, level - 1);
  return text + fmt::format("  y = Max(a{0}, b{0})", depth);
}

std::string sums_of(std::string_view innermost, int depth) {
  return repeated("Add(", depth) + std::string(innermost) + repeated(", _)", depth);
}

}  // namespace

TEST_CASE("commutative operators match either way round, and `~` matches a near number") {
  CHECK(rewritten(gelu_rule, gelu("1.4142", "0.5")) == "y = Gelu(x)");
}

TEST_CASE("literals are strict") {
  CHECK(stays(gelu_rule, gelu("1.5", "0.5")));
  CHECK(stays(gelu_rule, gelu("1.4142", "half"), {.weights = "weight half: float32[1,1]=[0.5]"}));
  const std::string rule = "Min(x, 9007199254740992) => x;";
  CHECK(stays(rule, "y = Min(x, 9007199254740993)", {.inputs = "x: int64[N]"}));
  CHECK(rewritten(rule, "y = Min(x, 9007199254740992)", {.inputs = "x: int64[N]"}) == "return x");
}

TEST_CASE("a repeated variable is one value") { CHECK(stays(swish, "n = Neg(x)  s = Sigmoid(n)  y = Mul(x, s)")); }

TEST_CASE("an inner node with another reader needs `shared`") {
  const std::string text = "s = Sigmoid(x)  y = Mul(s, x)  return y, s";
  CHECK(stays(swish, text));
  CHECK(rewritten("Mul(x, Sigmoid(x)) shared => my::Swish(x);", text) ==
        "s = Sigmoid(x)  y = my::Swish(x)  return y, s");
}

TEST_CASE("arguments that a pattern leaves out must be at their defaults") {
  CHECK(rewritten("LeakyRelu(x) => Relu(x);", "y = LeakyRelu(x, alpha=0.01)") == "y = Relu(x)");
  CHECK(stays("LeakyRelu(x) => Relu(x);", "y = LeakyRelu(x, alpha=0.2)"));
  CHECK(rewritten("LeakyRelu(x, ...) => Relu(x);", "y = LeakyRelu(x, alpha=0.2)") == "y = Relu(x)");
  CHECK(rewritten("LeakyRelu(x, alpha=a) => Max(x, x * a);", "y = LeakyRelu(x)") == "m = Mul(x, 0.01)  y = Max(x, m)");
}

TEST_CASE("one rule serves an attribute and an input") {
  const std::string rule = "ReduceMean(x, a) => ReduceMax(x, a) / dim(x, 1);";
  CHECK(rewritten(rule, "y = ReduceMean(x, axes=[1])", {.opset = 13}) == "m = ReduceMax(x, axes=[1])  y = Div(m, 4.0)");
  CHECK(rewritten(rule, "y = ReduceMean(x, [1])") == "m = ReduceMax(x, [1])  y = Div(m, 4.0)");
}

TEST_CASE("a version that means something else does not match") {
  CHECK(stays("Softmax(x, ...) => Relu(x);", "y = Softmax(x, axis=0)", {.opset = 11}));
}

TEST_CASE("a match lies in one graph") {
  CHECK(rewritten(swish, R"(graph(x: float32[N,4], c: bool[]) {
          s = Sigmoid(x)
          y = If(c)
            then_branch() { p = Mul(x, s)  return p }
            else_branch() { t = Sigmoid(x)  q = Mul(x, t)  return q }
          return y
        })") == R"(graph(x, c) {
          s = Sigmoid(x)
          y = If(c)
            then_branch() { p = Mul(x, s)  return p }
            else_branch() { q = my::Swish(x)  return q }
          return y
        })");
}

TEST_CASE("several roots are replaced together, unless that makes a cycle") {
  const std::string rule = "Relu(x), Add(x, b) => my::Both(x, b);";
  CHECK(rewritten(rule, "r = Relu(x)  e = Exp(r)  n = Neg(x)  a = Add(x, n)  y = Mul(e, a)") ==
        "n = Neg(x)  r, a = my::Both(x, n)  e = Exp(r)  y = Mul(e, a)");
  CHECK(stays(rule, "r = Relu(x)  n = Neg(r)  y = Add(x, n)"));
}

TEST_CASE("alternatives, variadic inputs and guards") {
  const std::string rule =
      "Sum(first @ (Relu(_) | Tanh(_)), rest...) if len(rest) == 2 && dtype(first) == float32 => Max(rest...);";
  CHECK(rewritten(rule, "t = Tanh(x)  y = Sum(t, x, x)") == "y = Max(x, x)");
  CHECK(stays(rule, "t = Tanh(x)  y = Sum(t, x)"));
  CHECK(stays("Relu(x) if dim(x, 0) == 4 => x;", "y = Relu(x)"));
}

TEST_CASE("to a rule, an input that has a default is no constant") {
  CHECK(stays("Mul(x, 1) => x;", "y = Mul(x, k)",
              {.inputs = "x: float32[N,4], k: float32[]", .weights = "weight k: float32[]=1"}));
}

TEST_CASE("a deep commutative pattern is matched in bounded time") {
  const std::string rule = "Max(" + sums_of("Tanh(x)", 40) + ", _) shared => x;";
  CHECK(stays(rule, ladder("Neg", 40)));
  CHECK(rewritten(rule, ladder("Tanh", 40)) == "return x");

  SECTION("where each sum adds a value to itself") {
    std::string text = "v0 = Relu(x)";
    for (int level = 0; level < 32; ++level) text += fmt::format("  v{} = Add(v{}, v{})", level + 1, level, level);
    CHECK(stays(sums_of("Tanh(x)", 32) + " shared => x;", text + "  y = Neg(v32)"));
  }
  SECTION("where a later argument rules out every way to match the first") {
    CHECK(stays("Max(" + sums_of("x", 40) + ", Tanh(_)) shared => x;", ladder("Neg", 40)));
  }
  SECTION("where only the last order that is tried matches") {
    std::string text = "a0 = Relu(x)  b0 = Tanh(x)";
    for (int level = 1; level <= 40; ++level)
      text += fmt::format("  a{0} = Add(a{1}, a{1})  b{0} = Add(a{1}, b{1})", level, level - 1);
    const Outcome outcome = rewritten("Neg(" + sums_of("Tanh(x)", 40) + ") shared => x;", text + "  y = Neg(b40)");
    CHECK(outcome.model.graph->outputs()[0]->name == "x");
  }
}

TEST_CASE("a pattern with too many ways to match is an error, and no missed match") {
  const std::string rule = "Max(" + sums_of("x", 40) + ", _) shared if false => x;";
  CHECK_THAT(refusal(Status::usage, {"rewrite"}, ladder("Neg", 40), {.rules = rule}),
             ContainsSubstring("my.rules:1: the pattern matches a Max in more than 100000 ways"));
}

TEST_CASE("a bad rule is named") {
  const auto [rules, pattern] = GENERATE(table<std::string, std::string>({
      {"a: Relu(x) => Abs(x);\nb: Abs(x) => Relu(x);", R"(never finish: a \(my.rules:1\) and b \(my.rules:2\))"},
      {"Relu(x) => Relu(Relu(x));", "never finish"},
      {"Relu(x) => Cast(x, to=int64);", R"(my.rules:1: .* float32\[N,4\], with a int64\[N,4\])"},
      {"\nRelu(x) => Sigmod(x);", R"(my.rules:2:12: .*did you mean `Sigmoid`\?\n  Relu.*\n {13}\^)"},
      {"Relu(input) => Abs(inptu);", "does not define `inptu`; did you mean `input`"},
      {"Elu(x, alpah=a) => x;", "no argument `alpah`; did you mean `alpha`"},
      {"aten::rellu(x) => x;", "did you mean `aten::relu`"},
      {"aten::add.Tensr(x, y) => x;", "did you mean `Tensor`"},
      {"Relu(x, y) => x;", "at most 1 by position"},
      {"Relu(x) if rnk(x) == 1 => x;", "did you mean `rank`"},
      {"Relu(x) => x\nAbs(x) => x;", "1:13: expected `;`"},
      {"Relu(x), Abs(y) => x, y;", "must share a variable"},
      {"Relu(x) \u21d2 x;", "typographic"},
      {"Relu(x) if rank(x)\u22652 => x;", "1:19: this is a typographic"},
      {"Add(x\u3001x) => x;", "1:6: this is a typographic"},
      {"\x1b[32mRelu(x) => x;", "1:1: this is a control character"},
      {std::string("#\nRelu(x) => x;") + '\0', "line 2 holds a NUL"},
      {"Relu(x) => " + repeated("(", 9999), "nested too deeply"},
      {"Relu(x) if " + repeated("(", 190) + "1" + repeated(repeated("+1", 190) + ")", 190) + " > 0 => x;",
       "nested too deeply"},
      {encoded<char32_t>("\uFEFFRelu(x) => x;"), "UTF-32"},
      {"Relu(x) if name(x) == \"caf\xE9\" => x;", "1:27: this is not UTF-8"},
      {"Relu(x) shred => x;", "1:9: .*did you mean `shared`"},
      {"Relu(x) if const(x) and const(x) => x;", "write `&&`"},
      {"// why\nRelu(x) => x;", "a comment starts with `#`"},
      {"Cast(x, to=FLOAT) => x;", "`FLOAT` would be a variable; did you mean `float32`"},
      {"Relu(x) => Cast(x, to=fp16);", "did you mean `float16`"},
      {"Relu(x) => my.firm.Act(x);", "did you mean `my.firm::Act`"},
      {"my.firm.Act(x) => x;", "did you mean `my.firm::Act`"},
      {"torch.ops.acme.softcap(x) => x;", "did you mean `acme::softcap`"},
      {"Relu(x) => torch.ops.aten.add.Tensor(x, x);", "did you mean `aten::add.Tensor`"},
      {"softcap(x) => x;", "`Softmax`. A custom operator needs its namespace, as in `mylib::softcap`"},
      {"Relu(x + y) => x;", R"(1:8: .*write `Add\(a, b\)`)"},
      {"x * Sigmoid(x) => x;", R"(1:3: .*write `Mul\(a, b\)`)"},
      {"Relu(x) /* why */ => x;", "a comment starts with `#`"},
      {"Relu(x) => x if const(x);", "1:14: a guard goes before `=>`"},
      {"Relu(x) -> x;", "found `->`; write `=>`"},
      {"Relu(x) if const(x) -> x;", "found `->`; write `=>`"},
      {R"(Relu(x) if dtype(x) == "float32" => x;)", "1:24: a dtype is written without quotes"},
      {"Relu(x) => ReduceSum(x, [0]);", R"(my.rules:1: .* from float32\[N,4\] to float32\[1,4\])"},
      {"Relu(x) => Concat(x, x, axis=0);", "must keep the dtype and shape"},
      {"Relu(x) => Add(x);", "1:12: Add needs its input `B`"},
      {"Concat(x, y) => x;", "Concat needs its attribute `axis`; mention it"},
      {"Relu(x) => x, x;", "1:15: the pattern has only 1 result"},
      {"Relu(x) => outline Block(x);", "a domain of your own"},
      {"Relu(x) => outline my::Block(x * 2);", "are variables of the pattern"},
  }));
  const std::string message = refusal(Status::usage, {"rewrite"}, "y = Relu(x)", {.rules = rules});
  CAPTURE(message, pattern);
  CHECK(std::regex_search(message, std::regex(pattern)));
}

TEST_CASE("rule files are read as people save them") {
  const std::string text = "# r\u00e8gle \u898f\u5247\r\nplus-petit:\tRelu(\u03be)\u00a0=>\r\n  Abs(\u03be)";
  for (const std::string& bytes : {"\uFEFF" + text, encoded<char16_t>("\uFEFF" + text), encoded<char16_t>(text, true)})
    CHECK(rewritten(bytes, "y = Relu(x)") == "y = Abs(x)");
  CHECK(rewritten("# why\u2028Relu(x) => Abs(x);", "y = Relu(x)") == "y = Abs(x)");
}

TEST_CASE("a space that is hard to see does not make another variable") {
  const std::string space = GENERATE("\u2009", "\u2003", "\u200E", "\u00AD", "\u2060");
  const std::string rule = "Add(x, " + space + "x) => x * 2;";
  CHECK(stays(rule, "r = Relu(x)  y = Add(x, r)"));
  CHECK(rewritten(rule, "y = Add(x, x)") == "y = Mul(x, 2)");
}
