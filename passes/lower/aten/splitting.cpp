// Operators that cut a tensor into pieces. They give a list where the number of pieces is known, or the model unpacks
// a fixed number, and otherwise an ONNX sequence. If a tensor does not come to that number, Split fails at run time.
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// Beyond this, a node for each piece would cost more than a sequence does.
constexpr std::int64_t most_listed_pieces = 10'000;

/// How many pieces to list, given the number that there will be.
std::optional<std::size_t> listed_count(const Call& call, Val count) {
  const std::optional<std::int64_t> known = count.symbolic().constant();
  if (known && *known >= 0 && *known <= most_listed_pieces) return *known;
  return call.unpacked_count;
}

/// The numbers in a 1-D tensor. It fails at run time if there are more or fewer.
Vals exactly(std::size_t count, Val numbers) {
  if (count == 0) return {};
  if (numbers.dim(0).is_constant()) return numbers.elements();
  return op("Reshape", {numbers, list({count})}).elements();
}

Vals split_into(Val x, std::int64_t axis, const Vals& sizes) {
  if (sizes.empty()) return {};
  if (sizes.size() == 1 && known_equal(sizes[0], x.size(axis))) return {x};
  return ops(sizes.size(), "Split", {x, sizes}, {{"axis", axis}});
}

Val split_into_sequence(Val x, std::int64_t axis, Val sizes) {
  return op("SplitToSequence", {x, sizes}, {{"axis", axis}});
}

/// `sizes` is a list, or a tensor or sequence whose length may be known only at run time.
Val split_by_sizes(const Call& call, std::int64_t axis, Val sizes) {
  const Val x = call["self"];
  if (sizes.is_list()) return split_into(x, axis, sizes.elements());
  if (sizes.is_sequence()) sizes = op("ConcatFromSequence", {sizes}, {{"axis", 0}, {"new_axis", 1}});
  const std::optional<std::size_t> count = listed_count(call, sizes.size(0));
  return count ? split_into(x, axis, exactly(*count, sizes)) : split_into_sequence(x, axis, sizes);
}

/// Pieces of one size, the last of which may be short.
Val split_evenly(const Call& call, std::int64_t axis, Val size) {
  const Val x = call["self"];
  const Val total = x.size(axis);
  // An empty axis gives one empty piece, or as many as there are chunks.
  const Val pieces = where(total == 0, call["chunks"].value_or(1), ceil_div(total, maximum(size, 1)));
  const std::optional<std::size_t> count = listed_count(call, pieces);
  if (!count || *count == 0) return split_into_sequence(x, axis, minimum(total - arange(pieces) * size, size));
  Vals sizes(*count, size);
  const Val rest = total - size * (*count - 1);
  // Too long a tensor must fail, not lengthen the last piece; but so many chunks always cover it.
  sizes.back() = call["chunks"].is(static_cast<double>(*count)) ? rest : minimum(rest, size);
  return split_into(x, axis, sizes);
}

Results split(const Call& call) {
  const std::int64_t axis = call["self"].axis(call["dim"].integer());
  return call[1].is_number() ? split_evenly(call, axis, call[1]) : split_by_sizes(call, axis, call[1]);
}

Results chunk(const Call& call) {
  const Val x = call["self"];
  const std::int64_t axis = x.axis(call["dim"].integer());
  return split_evenly(call, axis, ceil_div(x.size(axis), call["chunks"]));
}

Results unbind(const Call& call) {
  const Val x = call["self"];
  const std::int64_t axis = x.axis(call["dim"].integer());
  const std::optional<std::size_t> count = listed_count(call, x.size(axis));
  if (!count) return op("SplitToSequence", {x}, {{"axis", axis}, {"keepdims", 0}});
  Vals pieces = split_into(x, axis, Vals(*count, 1));
  for (Val& piece : pieces) piece = squeeze(piece, {axis});
  return list(pieces);
}

/// The first pieces are one longer than the others, if the size does not divide.
Val split_into_sections(const Call& call, std::int64_t axis, Val sections) {
  const Val x = call["self"];
  const std::optional<std::size_t> count = listed_count(call, sections);
  if (!count) return split_into_sequence(x, axis, (x.size(axis) + sections - 1 - arange(sections)) / sections);
  Vals sizes;
  for (std::size_t i = 0; i < *count; ++i) sizes.push_back(ceil_div(x.size(axis) - i, sections));
  return split_into(x, axis, sizes);
}

Results tensor_split(const Call& call) {
  const Val x = call["self"];
  const std::int64_t axis = x.axis(call["dim"].integer());
  Val cuts = call[1];
  if (!cuts.is_list() && cuts.rank() == 0) return split_into_sections(call, axis, cuts.as_number());
  if (!cuts.is_list() && call.unpacked_count) cuts = exactly(*call.unpacked_count - 1, cuts);
  const Vals bounds = joined({{Val()}, cuts.elements(), {Val()}});
  Vals pieces;
  for (std::size_t i = 1; i < bounds.size(); ++i) pieces.push_back(slice(x, axis, bounds[i - 1], bounds[i]));
  return list(pieces);
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::split", split},
                          {"aten::unsafe_split", split},
                          {"aten::split_with_sizes", split},
                          {"aten::unsafe_split_with_sizes", split},
                          {"aten::chunk", chunk},
                          {"aten::unsafe_chunk", chunk},
                          {"aten::unbind", unbind},
                          {"aten::tensor_split", tensor_split}}};

}  // namespace
}  // namespace suture
