#pragma once

#include <random>
#include <string>
#include <vector>

#include "formats/exchange/exchange.hpp"
#include "ir/example_sizes.hpp"

// Inputs to run a model on.
namespace suture::verification {

using exchange::NamedTensor;
using Trial = exchange::RunResult;

/// An input that must be fed.
struct Port {
  std::string name;
  Type type;
};

/// How made-up elements are drawn: floats from `low` to `high`, and integers from 0 to below `integer_limit`.
/// With `is_signed`, as many negative integers are drawn as positive ones.
struct Spread {
  double low = -2;
  double high = 2;
  std::int64_t integer_limit = 10;
  bool is_signed = false;
};

/// `sizes` has one size for each of `Sampler::symbols`.
struct Recipe {
  Ints sizes;
  Spread spread;
};

class Sampler {
 public:
  Sampler(std::vector<Port> ports, int seed);

  /// Why inputs cannot be made up; empty if they can.
  std::string obstacle() const;
  /// What the sizes of the inputs depend on.
  const std::vector<Dim>& symbols() const { return symbols_; }
  /// The symbol's name, or else the first axis that has it.
  std::string label(std::size_t symbol) const { return labels_.at(symbol); }

  /// Sizes to try, in order, until the model accepts some. `examples` are known to work, and may be incomplete.
  std::vector<Ints> starting_sizes(const ExampleSizes& examples) const;
  /// Draws new elements on each call. Gives nothing for sizes that are negative or too large.
  std::optional<Trial> draw(const Recipe& recipe);
  /// The arrays of an `.npz` file, which must fit the inputs.
  Trial read(const std::string& path) const;

 private:
  Tensor draw(const Port& port, const Ints& shape, const Spread& spread);

  std::vector<Port> ports_;
  std::vector<Dim> symbols_;
  std::vector<std::string> labels_;
  std::mt19937_64 random_;
};

/// `x: float32[2,3], i: int64[4]`
std::string describe(const Trial& inputs);

}  // namespace suture::verification
