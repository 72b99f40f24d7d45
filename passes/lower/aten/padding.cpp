// Padding in all its modes. PyTorch lists a pair of amounts for each axis, the last axis first; a negative one crops.
#include <fmt/format.h>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Val pad(Val x, const Vals& amounts, const char* mode, Val value = {}) {
  if (all_are(amounts, 0)) return x;
  Vals before(x.rank(), 0);
  Vals after(x.rank(), 0);
  for (std::size_t pair = 0; 2 * pair < amounts.size(); ++pair) {
    before[x.rank() - 1 - pair] = amounts[2 * pair];
    after[x.rank() - 1 - pair] = amounts[2 * pair + 1];
  }
  return op("Pad", {x, joined({before, after}), value.is(0) ? Val() : value.to(x.dtype())}, {{"mode", mode}});
}

Vals added(Vals amounts) {
  for (Val& amount : amounts) amount = known_nonnegative(amount) ? amount : maximum(amount, 0);
  return amounts;
}

Val cropped(Val x, Vals amounts) {
  for (Val& amount : amounts) amount = known_nonnegative(amount) ? 0 : minimum(amount, 0);
  return pad(x, amounts, "constant");
}

/// PyTorch crops last, so what is cropped may still be mirrored or repeated; ONNX crops first.
Val pad_from_edges(Val x, const Vals& amounts, const char* mode) {
  return cropped(pad(x, added(amounts), mode), amounts);
}

/// Pad cannot wrap before opset 19, and few runtimes can since.
Val pad_circular(Val x, const Vals& amounts) {
  x = cropped(x, amounts);
  const Vals widths = added(amounts);
  for (std::size_t pair = 0; 2 * pair < widths.size(); ++pair) {
    const std::int64_t axis = x.axis(-1 - static_cast<std::int64_t>(pair));
    const Val before = widths[2 * pair];
    const Val after = widths[2 * pair + 1];
    Vals pieces{x};
    if (!before.is(0)) pieces.insert(pieces.begin(), op("aten::narrow", {x, axis, x.size(axis) - before, before}));
    if (!after.is(0)) pieces.push_back(op("aten::narrow", {x, axis, 0, after}));
    x = concat(pieces, axis);
  }
  return x;
}

Val pad_in_mode(const Call& call, std::string_view mode) {
  const Val x = call["self"];
  const Vals amounts = call[1].elements();
  if (amounts.size() % 2 != 0 || std::ssize(amounts) / 2 > x.rank())
    decline("its amounts are not pairs, one for each axis");
  if (mode == "constant") return pad(x, amounts, "constant", call["value"]);
  if (mode == "reflect") return pad_from_edges(x, amounts, "reflect");
  if (mode == "replicate") return pad_from_edges(x, amounts, "edge");
  if (mode == "circular") return pad_circular(x, amounts);
  decline(fmt::format("there is no padding mode '{}'", mode));
}

Results any_pad(const Call& call) { return pad_in_mode(call, call["mode"].text()); }
Results constant_pad(const Call& call) { return pad_in_mode(call, "constant"); }

Results pad_sequence(const Call& call) {
  const Val sequences = call["sequences"];
  const bool pads_left = call["padding_side"].value_or("right").text() == "left";
  const auto padded = [&](Val x, Val length) {
    const Val missing = length - x.size(0);
    return pad_axis(x, 0, pads_left ? missing : 0, pads_left ? 0 : missing, call["padding_value"])
        .assume_shape(sizes_with(x, 0, {length}));
  };
  const std::int64_t batch_axis = call["batch_first"].boolean() ? 0 : 1;

  if (sequences.is_sequence()) {
    const Val count = op("SequenceLength", {sequences}).as_number();
    const auto at = [&](Val i) { return op("SequenceAt", {sequences, i}); };
    const Val lengths = loop(count, {}, [&](Val i, const Vals&) { return Vals{at(i).size(0).as_tensor()}; })[0];
    const Val longest = reduce("ReduceMax", lengths, {0}).as_number();
    return move_axis(loop(count, {}, [&](Val i, const Vals&) { return Vals{padded(at(i), longest)}; })[0], 0,
                     batch_axis);
  }
  Vals rows = sequences.elements();
  if (rows.empty()) decline("it is given no sequences");
  Val longest = 0;
  for (const Val row : rows) longest = maximum(longest, row.size(0));
  for (Val& row : rows) row = padded(row.to(rows[0].dtype()), longest);
  return stack(rows, batch_axis);
}

const BuiltInRules rules{
    Phase::lower,
    {{"aten::pad", any_pad}, {"aten::constant_pad_nd", constant_pad}, {"aten::pad_sequence", pad_sequence}}};

}  // namespace
}  // namespace suture
