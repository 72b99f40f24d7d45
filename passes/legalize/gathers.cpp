// Operators that only pick elements, in terms of Gather, and Gather with constant indices in terms of Slice.

#include <algorithm>

#include "passes/legalize/positions.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Results gather_elements_flat(const Call& call) {
  const Val data = call["data"];
  return gather(flatten(data), 0, flat_places(data, data.axis(call["axis"].integer()), call["indices"]));
}

Results gather_rows(const Call& call) {
  const std::int64_t batch_rank = call["batch_dims"].value_or(0).integer();
  const Val data = call["data"];
  const Val indices = call["indices"];
  const Vals batch = sublist(data.sizes(), 0, batch_rank);
  const Val batches = batch.empty()
                          ? Val(0)
                          : reshape(arange(product(batch)), joined({batch, Vals(indices.rank() - batch_rank - 1, 1)}));
  const Val table = merge_axes(data, 0, batch_rank + indices.fixed_dim(-1));
  return gather(table, 0, row_numbers(batches, indices, data, batch_rank));
}

/// One Slice for each run of consecutive indices.
Results gather_by_slices(const Call& call) {
  constexpr std::size_t max_runs = 64;
  const Val data = call["data"];
  const Val indices = call["indices"];
  if (!indices.is_constant() || indices.numel().is(0)) return Results::no_match();
  const std::int64_t axis = data.axis(call["axis"].integer());
  const Ints places = indices.integers();
  Vals runs;
  for (std::size_t first = 0, end = 1; first < places.size(); first = end++) {
    while (end < places.size() && places[end] == places[end - 1] + 1 && places[end] != 0) ++end;
    if (runs.size() == max_runs) return Results::no_match();
    runs.push_back(slice(data, axis, places[first], places[end - 1] == -1 ? Val() : Val(places[end - 1] + 1)));
  }
  const Val y = concat(runs, axis);
  return indices.rank() == 0 ? squeeze(y, {axis}) : reshape(y, sizes_with(data, axis, indices.sizes()));
}

Results gather_by_vector(const Call& call) {
  const Val data = call["data"];
  const Val indices = call["indices"];
  if (indices.rank() == 1) return Results::no_match();
  const std::int64_t axis = data.axis(call["axis"].integer());
  const Val y = gather(data, axis, flatten(indices));
  return indices.rank() == 0 ? squeeze(y, {axis}) : reshape(y, sizes_with(data, axis, indices.sizes()));
}

Results slice_by_gather(const Call& call) {
  const Val data = call["data"];
  if (call["starts"].elements().size() != 1) return Results::no_match();
  const std::int64_t axis = data.axis(call["axes"].value_or(0).integers().at(0));
  const std::int64_t step = call["steps"].value_or(1).integers().at(0);
  const Val size = data.size(axis);
  const auto bound = [&](const char* name, std::int64_t least) {
    const Val given = call[name].elements().at(0);
    return minimum(maximum(from_front(given, size), least), step > 0 ? size : size - 1);
  };
  return gather(data, axis, op("Range", {bound("starts", 0), bound("ends", step > 0 ? 0 : -1), step}));
}

Results tile(const Call& call) {
  Val x = call["input"];
  for (std::int64_t axis = 0; const Val count : call["repeats"].elements()) {
    const Val size = x.size(axis);
    if (!count.is(1)) x = gather(x, axis, floor_mod(arange(size * count), maximum(size, 1)));
    ++axis;
  }
  return x;
}

/// Which of `size` elements each place of the padded axis shows. The places count from the first element.
Val source_of(Val places, Val size, const std::string& mode) {
  if (mode == "edge") return minimum(maximum(places, 0), size - 1);
  if (mode == "wrap") return floor_mod(places, size);
  const Val last = size - 1;
  return last - op("Abs", {floor_mod(places, maximum(last * 2, 1)) - last});
}

/// One axis at a time. A negative amount crops first.
Results pad(const Call& call) {
  Val x = call["data"];
  const std::string mode = call["mode"].text();
  const Ints axes = call["axes"].value_or(axes_between(0, x.rank())).integers();
  const Vals pads = call["pads"].elements();
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const std::int64_t axis = x.axis(axes[index]);
    x = slice(x, axis, maximum(-pads.at(index), 0), x.size(axis) + minimum(pads.at(index + axes.size()), 0));
    const Val before = maximum(pads.at(index), 0);
    const Val after = maximum(pads.at(index + axes.size()), 0);
    if (before.is(0) && after.is(0)) continue;
    if (mode != "constant") {
      x = gather(x, axis, source_of(arange(before + x.size(axis) + after) - before, x.size(axis), mode));
      continue;
    }
    const auto margin = [&](Val count) {
      return count.is(0) ? Vals{}
                         : Vals{full(sizes_with(x, axis, {count}), call["constant_value"].value_or(0), x.dtype())};
    };
    x = concat(joined({margin(before), {x}, margin(after)}), axis);
  }
  return x;
}

Results reverse_sequence(const Call& call) {
  const Val x = call["input"];
  const std::int64_t time = call["time_axis"].integer();
  const Val steps = laid_along(arange(x.size(time)), time, x.rank());
  const Val lengths = laid_along(call["sequence_lens"], call["batch_axis"].integer(), x.rank());
  return gather_elements(x, time, broadcast_to(where(steps < lengths, lengths - 1 - steps, steps), x.sizes()));
}

Results one_hot(const Call& call) {
  const Val depth = call["depth"].to(DType::int64).as_number();
  const Val indices = unsqueeze(from_front(call["indices"].to(DType::int64), depth), {call["axis"].integer()});
  const Val classes = laid_along(arange(depth), indices.axis(call["axis"].integer()), indices.rank());
  return where(indices == classes, gather(call["values"], 0, 1), gather(call["values"], 0, 0));
}

const BuiltInRules rules{Phase::legalize,
                         {{"GatherElements", gather_elements_flat},
                          {"GatherND", gather_rows},
                          {"Gather", gather_by_slices},
                          {"Gather", gather_by_vector},
                          {"Slice", slice_by_gather},
                          {"Tile", tile},
                          {"Pad", pad},
                          {"ReverseSequence", reverse_sequence},
                          {"OneHot", one_hot}}};

}  // namespace
}  // namespace suture
