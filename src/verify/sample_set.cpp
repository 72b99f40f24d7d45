#include "verify/sample_set.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

namespace suture::verification {
namespace {

/// With more symbols than this, those of equal size only change together.
constexpr std::size_t max_lone_symbols = 8;
/// `explore_sizes` stops when this many sets of sizes have been tried.
constexpr std::size_t max_explored_sizes = 96;

}  // namespace

std::vector<Tensors> Sample::calls() const {
  std::vector<Tensors> all = earlier_calls;
  all.push_back(inputs);
  return all;
}

const Sample& SampleSet::accept(Sample sample) {
  sample.index = accepted_.size();
  const Sample& added = accepted_.emplace_back(std::move(sample));
  by_sizes_.emplace(added.recipe.sizes, &added);
  return added;
}

const Sample* SampleSet::add(Tensors inputs, Recipe recipe) {
  RunResult result = reference_->run(inputs);
  if (result.failure.empty()) return &accept({std::move(recipe), std::move(inputs), std::move(result.tensors)});
  refusals_.push_back({std::move(recipe.sizes), std::move(result.failure)});
  return nullptr;
}

const Sample* SampleSet::add(const Recipe& recipe) {
  std::optional<Tensors> inputs = draw_(recipe);
  return inputs ? add(*std::move(inputs), recipe) : nullptr;
}

const Sample* SampleSet::at(const Ints& sizes) {
  if (const auto known = by_sizes_.find(sizes); known != by_sizes_.end()) return known->second;
  Recipe recipe{sizes, base().distribution};
  // The integers may be indices into an axis that has shrunk.
  const bool has_indices = recipe.distribution.integer_limit < Distribution().integer_limit;
  if (has_indices && !std::ranges::equal(sizes, base().sizes, std::greater_equal()))
    recipe.distribution.integer_limit = 1;
  return by_sizes_[sizes] = add(recipe);
}

void SampleSet::add_later_calls() {
  constexpr std::size_t call_count = 3;
  const auto shape_of = [](const NamedTensor& input) { return input.tensor.shape(); };
  std::vector<Tensors> calls;
  for (const Sample& sample : accepted_) {
    if (!sample.earlier_calls.empty()) return;
    if (std::ranges::equal(sample.inputs, accepted_.front().inputs, {}, shape_of, shape_of))
      calls.push_back(sample.inputs);
  }
  calls.resize(call_count, accepted_.front().inputs);
  const std::vector<RunResult> results = reference_->run_in_a_row(calls);
  for (std::ptrdiff_t call = 1; call < std::ssize(results) && results[call].failure.empty(); ++call)
    accept({base(), calls[call], results[call].tensors, 0, {calls.begin(), calls.begin() + call}});
}

const Sample* SampleSet::first_of(const std::vector<Ints>& choices) {
  for (const Ints& sizes : choices) {
    if (const Sample* sample = at(sizes)) return sample;
  }
  return nullptr;
}

std::vector<Ints> SampleSet::with_size(const Ints& sizes, std::size_t symbol, std::int64_t size) const {
  Ints alone = sizes;
  Ints together = sizes;
  alone[symbol] = size;
  for (std::size_t other = 0; other < sizes.size(); ++other) {
    if (base().sizes[other] == base().sizes[symbol] && sizes[other] == sizes[symbol]) together[other] = size;
  }
  if (sizes.size() > max_lone_symbols) return {together};
  return {alone, together};
}

bool SampleSet::has_varied(std::size_t symbol) const {
  return std::ranges::any_of(accepted_,
                             [&](const Sample& each) { return each.recipe.sizes[symbol] != base().sizes[symbol]; });
}

void SampleSet::vary(std::size_t symbol) {
  const std::int64_t size = base().sizes[symbol];
  for (const std::int64_t other : {size + 1, size / 2, 2 * size, size + 8, size - 1}) {
    if (other > 0 && !has_varied(symbol)) first_of(with_size(base().sizes, symbol, other));
  }
  if (!has_varied(symbol)) at(scaled(base().sizes, 2));
}

void SampleSet::explore_sizes() {
  const Ints& sizes = base().sizes;
  Ints distinct = sizes;
  Ints in_ratio = sizes;
  for (std::size_t symbol = 0; symbol < sizes.size(); ++symbol) {
    distinct[symbol] += 1 + (2 * static_cast<std::int64_t>(symbol));
    in_ratio[symbol] = sizes[symbol] >= 32 ? sizes[symbol] / 2 : 2 * sizes[symbol];
  }
  at(distinct);
  first_of({in_ratio, scaled(sizes, 2)});
  const auto may_try = [&](std::size_t symbol) {
    return symbol < sizes.size() && by_sizes_.size() < max_explored_sizes;
  };
  for (std::size_t symbol = 0; may_try(symbol); ++symbol) vary(symbol);
  for (std::size_t symbol = 0; may_try(symbol); ++symbol) first_of(with_size(sizes, symbol, 1));
}

std::set<std::int64_t> SampleSet::sizes_of(std::size_t symbol) const {
  std::set<std::int64_t> sizes;
  for (const Sample& sample : accepted_) sizes.insert(sample.recipe.sizes[symbol]);
  return sizes;
}

bool SampleSet::is_confined(std::size_t symbol) const {
  if (!has_varied(symbol)) return true;
  std::set<std::int64_t> accepted = sizes_of(symbol);
  std::set<std::int64_t> refused;
  for (const Refusal& each : refusals_) {
    if (!accepted.contains(each.sizes[symbol])) refused.insert(each.sizes[symbol]);
  }
  // A size of 1 broadcasts against a fixed one, so it shows no range.
  if (base().sizes[symbol] > 1) accepted.erase(1);
  return *accepted.rbegin() < 2 * *accepted.begin() && refused.size() > accepted.size();
}

void SampleSet::widen_confined_sizes() {
  for (std::size_t symbol = 0; symbol < base().sizes.size(); ++symbol) {
    const std::int64_t size = base().sizes[symbol];
    // The last one keeps the remainder that the usual strides leave.
    for (const std::int64_t other : {size / 2, 2 * size, size + ((size + 31) / 32 * 32)}) {
      if (other > 0 && by_sizes_.size() < max_explored_sizes && is_confined(symbol))
        first_of(with_size(base().sizes, symbol, other));
    }
  }
}

const Refusal* SampleSet::plainest_refusal(std::size_t symbol) const {
  const std::set<std::int64_t> accepted = sizes_of(symbol);
  const auto changes = [&](const Refusal& each) {
    return std::inner_product(each.sizes.begin(), each.sizes.end(), base().sizes.begin(), 0, std::plus(),
                              std::not_equal_to());
  };
  const Refusal* plainest = nullptr;
  for (const Refusal& each : refusals_) {
    if (accepted.contains(each.sizes[symbol])) continue;
    if (plainest == nullptr || changes(each) < changes(*plainest)) plainest = &each;
  }
  return plainest;
}

const Sample& SampleSet::without_small_sizes(const Sample& sample) {
  Ints all_larger = sample.recipe.sizes;
  for (std::int64_t& size : all_larger) size = std::max<std::int64_t>(size, 2);
  if (const Sample* found = at(all_larger)) return *found;
  std::set<std::int64_t> choices(all_larger.begin(), all_larger.end());
  const Sample* best = at(sample.recipe.sizes);
  for (std::size_t symbol = 0; symbol < all_larger.size(); ++symbol) {
    for (auto size = choices.begin(); size != choices.end() && best->recipe.sizes[symbol] < 2; ++size) {
      if (const Sample* found = first_of(with_size(best->recipe.sizes, symbol, *size))) best = found;
    }
  }
  return *best;
}

Ints scaled(Ints sizes, std::int64_t factor, std::int64_t step) {
  for (std::int64_t& size : sizes) size = (factor * size) + step;
  return sizes;
}

}  // namespace suture::verification
