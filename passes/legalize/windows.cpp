// Convolutions and pools in terms of Gather, MatMul and ReduceSum, where they cannot stay.

#include "passes/legalize/windows.hpp"

#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Ints spatial_axes(Val x) { return axes_between(2, x.rank()); }

/// Negative amounts crop.
Val padded(Val x, std::int64_t axis, Val before, Val after, Val value = {}) {
  return before.is(0) && after.is(0) ? x : op("Pad", {x, list({before, after}), value, Ints{axis}});
}

Val with_bias(const Call& call, Val y) {
  return call["B"].is_none() ? y : y + unsqueeze(call["B"].to(y.dtype()), axes_between(1, y.rank() - 1));
}

/// The [kernel, windows] matrix of the positions that are read, counted from the start of the padding.
Val positions(const Windows& windows, Val size, std::int64_t index) {
  return unsqueeze(arange(windows.kernel[index]) * windows.dilations[index], {1}) +
         (arange(windows.count(size, index)) * windows.strides[index]);
}

/// Replaces a spatial axis by two: the position in the kernel, and the window.
Val unfolded(Val x, const Windows& windows, std::int64_t index, Val padding = {}) {
  const Val size = x.size(index + 2);
  x = padded(x, index + 2, windows.padding_before(size, index), maximum(windows.overhang(size, index), 0), padding);
  return gather(x, index + 2, positions(windows, size, index));
}

Val window_sums(Val x, const Windows& windows) {
  for (std::int64_t index = 0; index < windows.rank(); ++index) {
    x = reduce("ReduceSum", unfolded(x, windows, index), {index + 2});
  }
  return x;
}

/// A layer over one spatial axis as the same layer over an image of one row.
Results on_one_row(const Call& call) {
  if (call["X"].rank() != 3 || call.output_count > 1) return Results::no_match();
  Keywords keywords;
  for (const Attribute& attribute : call.node->attributes) {
    Val value = call[attribute.name];
    const Vals own = value.is_list() ? value.elements() : Vals{};
    if (own.size() == 1) value = list({attribute.name == "output_padding" ? 0 : 1, own[0]});
    if (own.size() == 2) value = list({0, own[0], 0, own[1]});
    keywords.push_back({attribute.name, value});
  }
  Vals inputs = call.arguments;
  for (Val& input : inputs) input = !input.is_none() && input.rank() == 3 ? unsqueeze(input, {2}) : input;
  return squeeze(op(call.signature->name, inputs, keywords), {2});
}

Results convolution(const Call& call) {
  const Windows windows = Windows::of_weights(call);
  const std::int64_t rank = windows.rank();
  Val columns = call["X"];
  for (std::int64_t index = rank; index-- > 0;) columns = unfolded(columns, windows, index);
  Ints order = axes_between(0, columns.rank());
  Vals outputs;
  for (std::int64_t index = 0; index < rank; ++index) {
    order[2 + index] = 2 + (2 * index);
    order[2 + rank + index] = 3 + (2 * index);
    outputs.push_back(windows.count(call["X"].size(index + 2), index));
  }
  return multiply_columns(call, permute(columns, order), outputs);
}

/// Each pixel is multiplied by the kernel, and Col2Im adds up the patches where they overlap.
Results transposed_convolution(const Call& call) {
  const Windows windows = Windows::of_weights(call);
  const std::int64_t rank = windows.rank();
  const Val x = call["X"];
  const Val groups = call["group"];
  const Val depth = floor_div(x.size(1), groups);
  const Val width = product(sublist(call["W"].sizes(), 1));
  const Val pixels = product(sublist(x.sizes(), 2));
  const Val patches = op("MatMul", {transpose(reshape(call["W"], {groups, depth, width}), 1, 2),
                                    reshape(x, {x.size(0), groups, depth, pixels})});
  Vals image;
  for (std::int64_t index = 0; index < rank; ++index) image.push_back(windows.span(x.size(index + 2), index));
  Val y = op("Col2Im", {reshape(patches, {x.size(0), groups * width, pixels}), image, windows.kernel},
             {{"strides", windows.strides}, {"dilations", windows.dilations}});

  const Ints extra = call["output_padding"].value_or(Ints(rank, 0)).integers();
  const Vals given = sublist(call["output_shape"].elements(), -rank);
  for (std::int64_t index = 0; index < rank; ++index) {
    Val before = windows.pads[index];
    Val after = windows.pads[rank + index];
    if (!given.empty() || windows.keeps_size()) {
      const Val wanted = given.empty() ? x.size(index + 2) * windows.strides[index] : given.at(index);
      const Val total = image[index] + extra.at(index) - wanted;
      before = windows.leading_half(total);
      after = total - before;
    }
    y = padded(y, index + 2, -before, extra.at(index) - after);
  }
  return with_bias(call, y);
}

/// Where the padding counts, it can be added beforehand.
Results average_of_padded(const Call& call) {
  const Windows windows(call);
  if (!call["count_include_pad"].is(1) || windows.keeps_size() || windows.ceil_mode) return Results::no_match();
  Val x = call["X"];
  for (std::int64_t index = 0; index < windows.rank(); ++index)
    x = padded(x, index + 2, windows.pads[index], windows.pads[windows.rank() + index]);
  return op("AveragePool", {x},
            {{"kernel_shape", windows.kernel}, {"strides", windows.strides}, {"dilations", call["dilations"]}});
}

Results max_pool(const Call& call) {
  if (call.output_count > 1) return Results::no_match();
  const Windows windows(call);
  Val x = call["X"];
  for (std::int64_t index = 0; index < windows.rank(); ++index)
    x = reduce("ReduceMax", unfolded(x, windows, index, lowest(x.dtype())), {index + 2});
  return x;
}

Results average_pool(const Call& call) {
  if (!is_floating(call["X"].dtype())) return Results::no_match();
  const Val x = call["X"].to(compute_dtype(call["X"].dtype()));
  const Windows windows(call);
  const bool counts_padding = call["count_include_pad"].is(1);
  const bool counts_all = counts_padding && (windows.keeps_size() || call.signature->since_version < 19);
  Val divisor = counts_all ? product(Val(windows.kernel).elements()) : Val(1);
  for (std::int64_t index = 0; index < windows.rank() && !counts_all; ++index) {
    const Val size = x.size(index + 2);
    const Val at = positions(windows, size, index) - windows.padding_before(size, index);
    const Val is_counted = counts_padding ? at < size + windows.pads[windows.rank() + index] : at > -1 && at < size;
    const Val counts = reduce("ReduceSum", is_counted.to(x.dtype()), {0});
    divisor = divisor * unsqueeze(counts, axes_between(1, windows.rank() - index));
  }
  return (window_sums(x, windows) / divisor).to(call["X"].dtype());
}

/// Also GlobalLpPool.
Results lp_pool(const Call& call) {
  if (!is_floating(call["X"].dtype())) return Results::no_match();
  const Val powers = op("Pow", {op("Abs", {call["X"].to(compute_dtype(call["X"].dtype()))}), call["p"]});
  const Val sums =
      call.is("LpPool") ? window_sums(powers, Windows(call)) : reduce("ReduceSum", powers, spatial_axes(powers), true);
  return op("Pow", {sums, 1 / call["p"].real()}).to(call["X"].dtype());
}

Results global_pool(const Call& call) {
  const Val x = call["X"];
  return reduce(call.is("GlobalMaxPool") ? "ReduceMax" : "ReduceMean", x, spatial_axes(x), true);
}

const BuiltInRules rules{Phase::legalize,
                         {{"Conv", on_one_row},
                          {"ConvTranspose", on_one_row},
                          {"MaxPool", on_one_row},
                          {"AveragePool", on_one_row},
                          {"Conv", convolution},
                          {"ConvTranspose", transposed_convolution},
                          {"MaxPool", max_pool},
                          {"AveragePool", average_of_padded},
                          {"AveragePool", average_pool},
                          {"LpPool", lp_pool},
                          {"GlobalLpPool", lp_pool},
                          {"GlobalAveragePool", global_pool},
                          {"GlobalMaxPool", global_pool}}};

}  // namespace

Val multiply_columns(const Call& call, Val columns, const Vals& outputs) {
  const Val weight = call["W"].to(columns.dtype());
  const Val batch = call["X"].size(0);
  const Val groups = call["group"];
  const Val depth = product(sublist(weight.sizes(), 1));
  const Val y = op("MatMul", {reshape(weight, {groups, floor_div(weight.size(0), groups), depth}),
                              reshape(columns, {batch, groups, depth, product(outputs)})});
  return with_bias(call, reshape(y, joined({{batch, weight.size(0)}, outputs})));
}

}  // namespace suture
