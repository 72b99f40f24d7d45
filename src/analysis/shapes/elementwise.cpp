// Operators whose result has the shape of their inputs, broadcast together.
#include <algorithm>

#include "analysis/shapes/contents.hpp"
#include "analysis/shapes/handlers.hpp"

namespace suture::inference {
namespace {

using Formula = Dim (*)(const Site&, Dim, Dim);

Dim truth(std::optional<bool> answer) { return answer ? Dim(*answer ? 1 : 0) : Dim::unknown(); }

void like_input(Site& site) { site.set_all_shapes(site.shape()); }

void identity(Site& site) { site.results.front() = site.type(0); }

template <Dim (*formula)(Dim)>
void unary(Site& site) {
  like_input(site);
  if (!site.contents()) return;
  Dims contents = *site.contents();
  std::ranges::transform(contents, contents.begin(), formula);
  site.set_contents(std::move(contents));
}

Dim negative(Dim x) { return -x; }
Dim magnitude(Dim x) { return max(x, -x); }
Dim sign(Dim x) { return min(max(x, -1), 1); }
Dim rectified(Dim x) { return max(x, 0); }
Dim negation(Dim x) { return 1 - x; }

void broadcasting(Site& site) {
  // Before opset 7, the second input was stretched to the first from an `axis`.
  if (site.node.signature().since_version < 7 && site.integer("broadcast") != 0) return like_input(site);
  Shape shape = site.shape();
  for (std::size_t input = 1; input < site.input_count(); ++input) {
    if (!site.has_shape(input)) return;
    shape = broadcast_shapes(shape, site.shape(input));
  }
  site.set_shape(std::move(shape));
}

/// Sets each element of the result from those of the inputs that broadcast to it.
void combine_contents(Site& site, const std::function<Dim(const Dims&)>& combine) {
  std::vector<Dims> inputs;
  for (std::size_t input = 0; input < site.input_count(); ++input) {
    if (site.contents(input)) inputs.resize(site.input_count());
  }
  if (inputs.empty() || !site.tracked_sizes() || site.node.signature().attribute("broadcast")) return;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    std::optional<Dims> elements = site.elements(input);
    if (!elements) return;
    inputs[input] = std::move(*elements);
  }
  Dims operands(inputs.size());
  generate_contents(site, [&](const Ints& index) {
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      operands[input] = inputs[input].at(offset_of(index, site.shape(input)));
    }
    return combine(operands);
  });
}

template <Formula formula>
void folding(Site& site) {
  broadcasting(site);
  combine_contents(site, [&](const Dims& operands) {
    Dim result = operands.front();
    for (std::size_t next = 1; next < operands.size(); ++next) result = formula(site, result, operands[next]);
    return result;
  });
}

Dim sum(const Site&, Dim a, Dim b) { return a + b; }
Dim difference(const Site&, Dim a, Dim b) { return a - b; }
Dim product(const Site&, Dim a, Dim b) { return a * b; }
Dim least(const Site&, Dim a, Dim b) { return min(a, b); }
Dim greatest(const Site&, Dim a, Dim b) { return max(a, b); }

Dim quotient(const Site& site, Dim a, Dim b) {
  return site.facts.is_never_negative(a) && site.facts.is_never_negative(b) ? floor_div(a, b) : truncated_div(a, b);
}

Dim remainder(const Site& site, Dim a, Dim b) {
  const bool signs_agree = site.facts.is_never_negative(a) && site.facts.is_never_negative(b);
  return site.integer("fmod") == 0 || signs_agree ? mod(a, b) : a - b * truncated_div(a, b);
}

Dim power(const Site&, Dim base, Dim exponent) {
  constexpr std::int64_t max_exponent = 62;
  if (!exponent.is_constant() || exponent.lower_bound() < 0 || exponent.upper_bound() > max_exponent) {
    return Dim::unknown();
  }
  return element_count(Shape(*exponent.constant(), base));
}

Dim is_equal(const Site& site, Dim a, Dim b) {
  const auto apart = [&](Dim x, Dim y) { return x.upper_bound() < 0 && site.facts.is_never_negative(y); };
  return apart(a, b) || apart(b, a) ? 0 : truth(equal(a, b));
}

Dim is_less(const Site& site, Dim a, Dim b) {
  return b.upper_bound() <= 0 && site.facts.is_never_negative(a) ? 0 : truth(less(a, b));
}

Dim is_greater(const Site& site, Dim a, Dim b) { return is_less(site, b, a); }
Dim is_at_most(const Site& site, Dim a, Dim b) { return 1 - is_less(site, b, a); }
Dim is_at_least(const Site& site, Dim a, Dim b) { return 1 - is_less(site, a, b); }
Dim any(const Site&, Dim a, Dim b) { return a + b - a * b; }
Dim one_of(const Site&, Dim a, Dim b) { return a + b - 2 * a * b; }

void where(Site& site) {
  broadcasting(site);
  combine_contents(site, [](const Dims& operands) {
    if (operands.at(0) == 0) return operands.at(2);
    return operands.at(0) == 1 || operands.at(1) == operands.at(2) ? operands.at(1) : Dim::unknown();
  });
}

void clip(Site& site) {
  like_input(site);
  if (!site.contents() || site.node.signature().attribute("min")) return;
  Dims contents = *site.contents();
  for (Dim& element : contents) {
    if (site.has("min")) element = max(element, site.scalar("min"));
    if (site.has("max")) element = min(element, site.scalar("max"));
  }
  site.set_contents(std::move(contents));
}

void convert_contents(Site& site) {
  if (!site.has_shape(0)) return;
  like_input(site);
  if (!site.tracked_sizes()) return;
  const bool to_bool = site.results.front().dtype == DType::boolean;
  Dims contents;
  if (site.contents()) {
    for (const Dim element : *site.contents()) contents.push_back(to_bool ? 1 - truth(equal(element, 0)) : element);
  } else if (const auto ratios = exact_ratios(*site.node.input(0));
             ratios && bit_width(site.results[0].dtype) >= 32 && !is_unsigned(site.results[0].dtype)) {
    for (const Ratio& ratio : *ratios) contents.push_back(truncated_div(ratio.numerator, ratio.denominator));
  }
  site.set_contents(std::move(contents));
}

void cast(Site& site) {
  if (const auto* name = site.node.attribute<std::string>("to")) {
    site.set_dtype(parse_dtype(*name).value_or(DType::undefined));
  }
  take_dtype(site, "to");
  convert_contents(site);
}

void cast_like(Site& site) {
  site.set_dtype(site.type(1).dtype);
  convert_contents(site);
}

/// The result has the dtype of the input, unless an attribute names another.
void typed_like_input(Site& site) {
  site.set_dtype(site.type(0).dtype);
  take_dtype(site, "dtype");
  if (site.has_shape(0)) like_input(site);
}

void quantize(Site& site) {
  if (!site.node.input(2)) site.set_dtype(DType::uint8);
  take_dtype(site, "output_dtype");
  if (site.has_shape(0)) like_input(site);
}

void dequantize(Site& site) {
  site.set_dtype(site.type(1).dtype);
  take_dtype(site, "output_dtype");
  if (site.has_shape(0)) like_input(site);
}

}  // namespace

void take_dtype(Site& site, std::string_view attribute) {
  const std::optional<DType> dtype = dtype_from_onnx(site.integer(attribute));
  if (dtype && dtype != DType::undefined) site.set_dtype(*dtype);
}

Handlers elementwise_handlers() {
  return {
      {trait::keeps_shape, 1, like_input},
      {"Identity", 0, identity},
      {"Neg", 1, unary<negative>},
      {"Abs", 1, unary<magnitude>},
      {"Sign", 1, unary<sign>},
      {"Relu", 1, unary<rectified>},
      {"Not", 1, unary<negation>},
      {trait::broadcasts, 1, broadcasting},
      {"Add Sum", 1, folding<sum>},
      {"Sub", 1, folding<difference>},
      {"Mul And", 1, folding<product>},
      {"Div", 1, folding<quotient>},
      {"Mod", 1, folding<remainder>},
      {"Pow", 1, folding<power>},
      {"Min", 1, folding<least>},
      {"Max", 1, folding<greatest>},
      {"Equal", 1, folding<is_equal>},
      {"Less", 1, folding<is_less>},
      {"Greater", 1, folding<is_greater>},
      {"LessOrEqual", 1, folding<is_at_most>},
      {"GreaterOrEqual", 1, folding<is_at_least>},
      {"Or", 1, folding<any>},
      {"Xor", 1, folding<one_of>},
      {"Where", 1, where},
      {"Clip", 1, clip},
      {"Cast", 0, cast},
      {"CastLike", 0, cast_like},
      {"Bernoulli EyeLike RandomNormalLike RandomUniformLike", 0, typed_like_input},
      {"QuantizeLinear", 0, quantize},
      {"DequantizeLinear", 0, dequantize},
  };
}

}  // namespace suture::inference
