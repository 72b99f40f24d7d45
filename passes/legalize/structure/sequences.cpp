// Sequences of known length as separate tensors.

#include <algorithm>

#include "passes/legalize/structure/control_flow.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::structure {
namespace {

/// Each insertion lists all the items anew.
constexpr std::int64_t max_items = 1024;

Vals items_of(Val sequence) {
  return sequence.producer() != nullptr && sequence.producer()->is("SequenceEmpty") ? Vals{} : sequence.elements();
}

Val sequence_of(const Vals& items, const Call& call) {
  if (!items.empty()) return op("SequenceConstruct", items);
  return op("SequenceEmpty", {},
            {{"dtype", call.is("SplitToSequence") ? call[0].dtype() : items_of(call[0]).at(0).dtype()}});
}

std::int64_t position_in(const Vals& items, Val position, std::int64_t last) {
  const std::int64_t index = position.integer() + (position.integer() < 0 ? std::ssize(items) : 0);
  if (index < 0 || index > last) decline("its position is outside the sequence");
  return index;
}

Vals pieces_of(const Call& call) {
  const Val x = call[0];
  const std::int64_t axis = x.axis(call["axis"].integer());
  const Val split = call["split"].value_or(1);
  Ints lengths = split.integers();
  if (split.rank() == 0) {
    const std::int64_t length = split.integer();
    if (length < 1 || x.fixed_dim(axis) / length > max_items) decline("it has too many pieces");
    lengths.assign(x.fixed_dim(axis) / length, length);
    if (const std::int64_t rest = x.fixed_dim(axis) % length) lengths.push_back(rest);
  }
  const bool drops_axis = call["split"].is_none() && call["keepdims"].is(0);
  Vals pieces;
  for (std::int64_t start = 0; const std::int64_t length : lengths) {
    pieces.push_back(drops_axis ? gather(x, axis, start) : slice(x, axis, start, start + length));
    start += length;
  }
  return pieces;
}

Val item_at(const Vals& items, Val position) {
  if (position.is_constant()) return items[position_in(items, position, std::ssize(items) - 1)];
  return gather(stack(items, 0), 0, reshape(position, {}));
}

}  // namespace

Results unpack_sequence(const Call& call) {
  if (call.is("SplitToSequence")) return sequence_of(pieces_of(call), call);
  if (!call[0].is_tensor() || !call[0].is_sequence()) return Results::no_match();
  Vals items = items_of(call[0]);
  const std::int64_t length = std::ssize(items);
  if (call.is("Identity")) return call[0];
  if (call.is("SequenceLength")) return Val(length).as_tensor();
  if (call.is("ConcatFromSequence"))
    return call["new_axis"].is(1) ? stack(items, call["axis"].integer()) : concat(items, call["axis"].integer());
  if (call.is("SequenceAt")) {
    const auto differs = [&](Val item) { return item.shape() != items[0].shape(); };
    if (!call[1].is_constant() && std::ranges::any_of(items, differs)) decline("its items have different shapes");
    return item_at(items, call[1]);
  }
  if (call.is("SequenceInsert") && length < max_items) {
    items.insert(items.begin() + position_in(items, call[2].value_or(length), length), call[1]);
  } else if (call.is("SequenceErase")) {
    items.erase(items.begin() + position_in(items, call[1].value_or(-1), length - 1));
  } else {
    return Results::no_match();
  }
  return sequence_of(items, call);
}

}  // namespace suture::structure
