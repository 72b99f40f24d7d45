// Sequence operators for the dtypes that have no kernel.

#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// A Loop that appends one piece at a time.
Results split_to_sequence(const Call& call) {
  const Val x = call["input"];
  const std::int64_t axis = x.axis(call["axis"].integer());
  const Val sizes = call["split"].value_or(1).to(DType::int64);
  const bool is_even = sizes.rank() == 0;
  const Val starts = is_even ? op("Range", {0, x.size(axis), sizes}) : op("CumSum", {sizes, 0}, {{"exclusive", 1}});
  const Val ends = starts + sizes;
  const bool drops_axis = call["split"].is_none() && call["keepdims"].is(0);
  return loop(starts.size(0), {op("SequenceEmpty", {}, {{"dtype", x.dtype()}})}, [&](Val i, const Vals& pieces) {
    const Val piece = drops_axis ? gather(x, axis, i)
                                 : slice(x, axis, gather(starts, 0, i).as_number(), gather(ends, 0, i).as_number());
    return Vals{op("SequenceInsert", {pieces[0], piece})};
  })[0];
}

const BuiltInRules rules{Phase::legalize, {{"SplitToSequence", split_to_sequence}}};

}  // namespace
}  // namespace suture
