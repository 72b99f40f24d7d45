#include "passes/lower/aten/spatial.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "passes/lower/aten/sizes.hpp"

namespace suture {

Vals per_axis(Val argument, std::int64_t count, Val fallback) {
  if (count < 1) decline("it has no spatial axes");
  Vals numbers = argument.elements();
  if (numbers.empty() && !fallback.is_none()) return per_axis(fallback, count);
  if (numbers.size() == 1) numbers.resize(count, Val(numbers[0]));
  if (std::ssize(numbers) != count) decline(fmt::format("{} does not fit {} spatial axes", argument, count));
  return numbers;
}

Results with_batch(Val x, std::int64_t spatial_rank, const std::function<Results(Val)>& apply) {
  if (x.rank() == spatial_rank + 2) return apply(x);
  if (x.rank() != spatial_rank + 1) decline(fmt::format("{} does not have {} spatial axes", x, spatial_rank));
  Results results = apply(unsqueeze(x, {0}));
  for (Val& result : results.values) result = squeeze(result, {0});
  return results;
}

Val along_axis(Val x, std::int64_t axis, std::int64_t rank) {
  return x.is_none() ? x : with_trailing_axes(x, rank - axis);
}

Val pad_spatial(Val x, const Vals& before, const Vals& after) {
  const Vals untouched(x.rank() - before.size(), 0);
  const Vals pads = joined({untouched, before, untouched, after});
  return all_are(pads, 0) ? x : op("Pad", {x, pads});
}

Val window_positions(Val starts, Val offsets) { return unsqueeze(starts, {1}) + offsets; }

bool all_constant(const Vals& numbers) { return std::ranges::all_of(numbers, &Val::is_constant); }

bool all_are(const Vals& numbers, double value) {
  return std::ranges::all_of(numbers, [&](Val number) { return number.is(value); });
}

}  // namespace suture
