#include "passes/lower/empty_state.hpp"

#include <algorithm>

#include "rewrite/builder/shaping.hpp"

namespace suture::lowering {
namespace {

/// Whether a use of a tensor's list of sizes can tell [0] from [0, 0].
bool reveals_rank(const Use& use) {
  const Node& user = *use.user;
  const auto is_short_list = [](const Value* operand) {
    const Node* maker = operand != nullptr ? operand->producer() : nullptr;
    return maker != nullptr && maker->is("prim::ListConstruct") && maker->inputs().size() == 1;
  };
  return user.is("aten::len") ||
         ((user.is("aten::eq") || user.is("aten::ne")) && std::ranges::any_of(user.inputs(), is_short_list));
}

}  // namespace

bool is_empty_vector(Val value) { return value.is_tensor() && value.type().shape == Shape{0}; }

Val empty_like(Val model) { return full(Vals(model.rank(), 0), 0, model.dtype()); }

void EmptyState::mark(Val tensor) {
  if (tensor.has_rank() && !tensor.dim(0).is_constant()) first_dimensions_.insert(tensor.dim(0));
}

bool EmptyState::is_marked(Val value) const {
  return !first_dimensions_.empty() && value.is_tensor() && value.has_rank() && value.rank() > 1 &&
         first_dimensions_.contains(value.dim(0));
}

void EmptyState::correct_arguments(Call& call) const {
  const bool is_cat = call.is("aten::cat") || call.is("aten::concat") || call.is("aten::concatenate");
  if (first_dimensions_.empty() || !is_cat || !call[0].is_list()) return;
  Vals pieces = call[0].elements();
  const auto other = std::ranges::find_if(pieces, [&](Val each) { return !is_marked(each) && !is_empty_vector(each); });
  if (other == pieces.end()) return;
  for (Val& piece : pieces) {
    if (!is_marked(piece)) continue;
    const std::int64_t axis = other->axis(call["dim"].integer());
    Vals sizes = other->sizes();
    sizes[axis] = piece.size(axis);
    piece = reshape(piece, sizes);
  }
  call.arguments[0] = pieces;
}

void EmptyState::correct_results(const Node& node, const Call& call, Vals& results) const {
  if (!is_marked(call[0])) return;
  if (call.is("aten::dim")) results = {where(call[0].size(0) == 0, 1, call[0].rank())};
  if (call.is("aten::size") && !node.outputs().empty() && std::ranges::any_of(node.output().uses(), reveals_rank))
    decline("it tests the shape of state that starts empty. Test it with len(), numel() or dim() instead");
}

}  // namespace suture::lowering
