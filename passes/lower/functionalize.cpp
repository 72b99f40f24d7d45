#include "passes/lower/functionalize.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ir/ops/views.hpp"
#include "passes/lower/results.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/builder/torch_call.hpp"

namespace suture::lowering {
namespace {

bool overlaps(const Call& call) {
  return may_overlap(*call.signature) && !(call.is("aten::unfold") && (call["step"] >= call["size"]).is(1));
}

bool only_picks_elements(const View& view, Val parent, Val contents) {
  return !parent.is_complex() && contents.dtype() == parent.dtype() && !view.call.is("aten::_neg_view");
}

/// Works for any view that only picks elements: it is taken of their positions, which tells where each goes.
Val scatter_by_position(const View& view, Val parent, Val contents) {
  if (!only_picks_elements(view, parent, contents)) {
    decline(fmt::format("a write through {} is not supported", view.call.signature->name));
  }
  const Val positions = take(view, reshape(arange(parent.numel()), parent.sizes()));
  return reshape(op("ScatterElements", {flatten(parent), flatten(positions), flatten(contents)}), parent.sizes());
}

/// The contents of the parent once the view holds `contents`.
Val scatter(const View& view, Val parent, Val contents) {
  const Call& call = view.call;
  if (view.is_identity) return contents;
  if (call.is("aten::select")) return op("aten::select_scatter", {parent, contents, call["dim"], call["index"]});
  if (call.is("aten::slice"))
    return op("aten::slice_scatter", {parent, contents, call["dim"], call["start"], call["end"], call["step"]});
  if (call.is("aten::t") || call.is("aten::transpose")) return take(view, contents);
  if (call.is("aten::view_as_real")) return contents.as_complex();
  if (call.is("aten::view_as_complex")) return contents.as_real();
  if (call.is("aten::real")) return stack({contents, gather(parent.as_real(), -1, 1)}, -1).as_complex();
  if (call.is("aten::imag")) return stack({gather(parent.as_real(), -1, 0), contents}, -1).as_complex();
  if (call.is("aten::permute")) {
    const Ints order = call["dims"].integers();
    Ints inverse(order.size());
    for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[parent.axis(order[axis])] = axis;
    return permute(contents, inverse);
  }
  const bool only_adds_axes =
      call.is("aten::expand") && element_count(parent.shape()) == element_count(contents.shape());
  if (only_reshapes(call) || only_adds_axes) return reshape(contents, parent.sizes());
  if (overlaps(call))
    decline(
        fmt::format("it writes through {}, whose elements may overlap. Clone the view first", call.signature->name));
  return scatter_by_position(view, parent, contents);
}

/// Whatever may share storage with `written` can no longer be known.
void unsettle_aliases(Walk& walk, Object& written) {
  for (Object* alias : storage_aliases(written)) {
    Object& other = *alias;
    const Val old = other.state.value;
    if (alias == &written || other.is_expired || !old.is_tensor()) continue;
    const Val unknown =
        walk.undecided((old.is_complex() ? old.as_real() : old).type(),
                       "this writes in place to a tensor that may or may not share storage with one that is read later "
                       "(after reshape, contiguous, a branch or a loop, or among overlapping buffers). Clone the "
                       "tensor before writing to it");
    walk.heap.set(other,
                  {.value = old.is_complex() ? unknown.as_complex() : unknown, .successor = other.state.successor});
  }
}

}  // namespace

Val take(const View& view, Val parent) {
  if (view.is_identity) return parent;
  Call call = view.call;
  call.arguments[0] = parent;
  const Val taken = invoke(call).front();
  return view.item ? taken.elements().at(*view.item) : taken;
}

View shortened(Heap& heap, View view, Val contents) {
  constexpr int max_depth = 16;
  if (view.is_identity || view.depth != max_depth || !contents.is_tensor()) return view;
  std::vector<const View*> chain;
  for (const View* each = &view; each != nullptr; each = each->parent->view.get()) {
    const Val parent = each->parent->state.value;
    if (!parent.is_tensor() || !parent.has_rank() || overlaps(each->call) ||
        !only_picks_elements(*each, parent, contents))
      return view;
    chain.insert(chain.begin(), each);
  }
  Object& base = view.parent->base();
  const Val whole = read(heap, base);
  Val positions = reshape(arange(whole.numel()), whole.sizes());
  for (const View* each : chain) positions = take(*each, positions);
  return {.parent = &base, .call = torch_call("aten::take", {whole, positions}), .depth = 1};
}

Val read(Heap& heap, Object& object) {
  if (!object.untracked.empty()) return Val::record("unknown", {});
  if (object.has_known_items()) {
    Vals items;
    for (Object* item : object.state.items) items.push_back(read(heap, *item));
    return object.kind == Object::Kind::list ? Val(items) : Val::record("dict", joined({object.state.keys, items}));
  }
  if (object.view) {
    const Val parent = read(heap, *object.view->parent);
    if (parent.term() != object.state.viewed.term()) {
      heap.set(object, {.value = take(*object.view, parent), .viewed = parent, .successor = object.state.successor});
    }
  }
  return object.state.value;
}

Val read_packed(Heap& heap, Object& object, Val like) {
  const Val value = read(heap, object);
  if (value.is_tensor() || value.is_number()) return value;
  if (value.kind() == Val::Kind::dtype) return value.as_number();
  if (!value.is_list()) decline(fmt::format("ONNX cannot carry {} through a branch or a loop", value));
  Vals items = value.elements();
  if (items.empty()) return op("SequenceEmpty", {}, {{"dtype", like.is_none() ? DType::float32 : like.dtype()}});
  for (Val& item : items) {
    if (item.is_list() || item.is_sequence()) decline("ONNX has no lists of lists of run-time length");
    item = item.as_tensor();
  }
  return op("SequenceConstruct", items);
}

void write(Walk& walk, Object& target, Val contents) {
  // Every step is worked out before any is kept, since one may decline.
  std::vector<std::pair<Object*, State>> steps;
  Object* object = &target;
  for (; object->view; object = object->view->parent) {
    const Val parent = scatter(*object->view, read(walk.heap, *object->view->parent), contents);
    steps.emplace_back(object, State{.value = contents, .viewed = parent, .successor = object->state.successor});
    contents = parent;
  }
  steps.emplace_back(object, State{.value = contents, .successor = object->state.successor});
  walk.heap.redo(steps);
  unsettle_aliases(walk, *object);
}

void lose_track_of(Walk& walk, Object& tensor) {
  Object& base = tensor.base();
  const Val old = base.state.value;
  if (tensor.kind != Object::Kind::tensor || !old.is_tensor() || old.is_complex() || base.is_weight) return;
  write(walk, base,
        tensor.view ? walk.undecided(old.type(), "a placeholder that remains may write to it through a view")
                    : walk.builder().keep(*old.term()));
}

Val stand_in(Val model) {
  if (model.is_sequence()) return op("SequenceEmpty", {}, {{"dtype", model.dtype()}});
  if (model.is_number()) return Val(0).to(model.dtype()).as_number();
  Vals sizes;
  for (const Dim size : model.shape()) sizes.emplace_back(size.constant().value_or(0));
  return full(sizes, 0, model.dtype());
}

}  // namespace suture::lowering
