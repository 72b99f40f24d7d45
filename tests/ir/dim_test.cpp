#include "ir/dim/dim.hpp"

#include <catch2/catch_test_macros.hpp>
#include <random>

namespace suture {
namespace {

const Dim a = Dim::symbol("a");
const Dim b = Dim::symbol("b");

/// An expression, and its value in plain arithmetic where `a` and `b` have given sizes.
struct Sample {
  Dim dim;
  std::int64_t value;
};

class Sampler {
 public:
  explicit Sampler(unsigned seed) : random_(seed), a_(below(7)), b_(below(7)) {}

  Sample next(int depth) {
    if (depth == 0) {
      const std::int64_t pick = below(12);
      return pick < 3 ? Sample{a, a_} : pick < 6 ? Sample{b, b_} : Sample{pick - 7, pick - 7};
    }
    const Sample x = next(depth - 1);
    const Sample y = next(static_cast<int>(below(depth)));
    const std::int64_t rest = y.value == 0 ? 0 : (x.value % y.value + y.value) % y.value;
    switch (below(y.value == 0 ? 5 : 8)) {
      case 0: return {x.dim + y.dim, x.value + y.value};
      case 1: return {x.dim - y.dim, x.value - y.value};
      case 2: return {x.dim * y.dim, x.value * y.value};
      case 3: return {min(x.dim, y.dim), std::min(x.value, y.value)};
      case 4: return {max(x.dim, y.dim), std::max(x.value, y.value)};
      case 5: return {mod(x.dim, y.dim), rest};
      case 6: return {ceil_div(x.dim, y.dim), (x.value - rest) / y.value + (rest != 0 ? 1 : 0)};
      default: return {floor_div(x.dim, y.dim), (x.value - rest) / y.value};
    }
  }

  Dim evaluated(Dim dim) const {
    return dim.substitute([&](Dim symbol) { return symbol == a ? a_ : b_; });
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_()) % limit; }

  std::mt19937 random_;
  std::int64_t a_;
  std::int64_t b_;
};

TEST_CASE("equal sizes have one form") {
  CHECK(floor_div(768 * a * (a + b), 12 * (b + a)) == 64 * a);
  CHECK(format_as(floor_div(floor_div(a - 1, 2), 2) + 1) == "(a+3)//4");
  CHECK(min(min(a, b), b) == min(b, a));
  CHECK(Dim::fresh() != Dim::fresh());
}

TEST_CASE("what cannot be computed or read is unknown") {
  CHECK_FALSE((Dim(INT64_MAX) + 1).is_named());
  CHECK_FALSE(floor_div(a, 0).is_named());
  for (const char* text : {"", "a+", "(a", "a b", "2a", "a//0", "min(a)"}) CHECK_FALSE(Dim::parse(text));
}

TEST_CASE("simplifying, bounding, comparing and printing agree with arithmetic") {
  for (unsigned seed = 0; seed < 4000; ++seed) {
    Sampler sampler(seed);
    const Sample x = sampler.next(3);
    const Sample y = sampler.next(2);
    INFO(seed << ": " << format_as(x.dim) << " and " << format_as(y.dim));
    REQUIRE(sampler.evaluated(x.dim) == x.value);
    REQUIRE(sampler.evaluated(Dim::parse(format_as(x.dim)).value()) == x.value);
    REQUIRE((x.dim.lower_bound() <= x.value && x.value <= x.dim.upper_bound()));
    REQUIRE(less(x.dim, y.dim) != (x.value >= y.value));
    REQUIRE(equal(x.dim, y.dim) != (x.value != y.value));
  }
}

}  // namespace
}  // namespace suture
