#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "verify/reference.hpp"
#include "verify/samples.hpp"

namespace suture::verification {

/// Inputs that the reference accepts, and its outputs for them.
struct Sample {
  Recipe recipe;
  Tensors inputs;
  Tensors expected;
  /// Its position in the SampleSet.
  std::size_t index = 0;
  /// The inputs of the calls that came before, for a model that keeps state.
  std::vector<Tensors> earlier_calls;

  /// Those and then this one.
  std::vector<Tensors> calls() const;
};

/// Inputs that the reference does not accept.
struct Refusal {
  Ints sizes;
  std::string reason;
};

/// Searches for sizes and values that the reference accepts. The first sample is the base from which the others vary.
/// Each is run once, and can then be used to check any number of converted models.
class SampleSet {
 public:
  /// Makes inputs, unless the recipe's sizes are not allowed.
  using Draw = std::function<std::optional<Tensors>(const Recipe&)>;

  SampleSet(const Reference& reference, Draw draw) : reference_(&reference), draw_(std::move(draw)) {}

  const std::deque<Sample>& accepted() const { return accepted_; }
  const Recipe& base() const { return accepted_.front().recipe; }
  /// Why the reference first refused inputs.
  std::string first_failure() const { return refusals_.empty() ? "" : refusals_.front().reason; }

  /// Adds a sample whose outputs are already known.
  const Sample& accept(Sample sample);
  // Each of these returns null if the reference refuses the inputs.
  const Sample* add(Tensors inputs, Recipe recipe);
  const Sample* add(const Recipe& recipe);
  /// Tries the sizes only the first time that it is asked for them.
  const Sample* at(const Ints& sizes);

  /// Adds, once, a second and a third call after the base's, with the inputs of other samples of its shapes.
  void add_later_calls();

  /// Whether some sample has another size for the symbol than the base has.
  bool has_varied(std::size_t symbol) const;
  /// Looks for such a sample.
  void vary(std::size_t symbol);
  /// Adds sizes that all differ and change parity, sizes that keep their ratios, and 1, which broadcasts.
  void explore_sizes();
  /// The sizes that the symbol has in the samples.
  std::set<std::int64_t> sizes_of(std::size_t symbol) const;
  /// Whether the symbol never varied, or stayed within a factor of 2 while most of its sizes were refused.
  bool is_confined(std::size_t symbol) const;
  /// Tries distant sizes for each confined symbol. A bound, a tie between sizes or a divisor lets some of them pass.
  void widen_confined_sizes();
  /// Of the refusals with a size of the symbol that no sample has, the one that changes the fewest of the base's sizes.
  /// Null if there is none.
  const Refusal* plainest_refusal(std::size_t symbol) const;
  /// The sample with larger sizes in place of 0 and 1, as far as the reference accepts them.
  const Sample& without_small_sizes(const Sample& sample);

 private:
  const Sample* first_of(const std::vector<Ints>& choices);
  /// `sizes` with a new size for the symbol alone, and then for all symbols that equal it in the base, since the
  /// model may need those to be equal.
  std::vector<Ints> with_size(const Ints& sizes, std::size_t symbol, std::int64_t size) const;

  const Reference* reference_;
  Draw draw_;
  std::deque<Sample> accepted_;
  std::map<Ints, const Sample*> by_sizes_;
  std::vector<Refusal> refusals_;
};

/// `factor * size + step` for each size.
Ints scaled(Ints sizes, std::int64_t factor, std::int64_t step = 0);

}  // namespace suture::verification
