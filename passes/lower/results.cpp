#include "passes/lower/results.hpp"

#include <algorithm>

#include "ir/ops/views.hpp"
#include "passes/lower/functionalize.hpp"

namespace suture::lowering {
namespace {

using Layout = Object::Layout;

enum class Sharing : std::uint8_t { never, always, perhaps };

/// `c10::MemoryFormat`
constexpr int contiguous_format = 0;
constexpr int preserve_format = 1;

bool keeps_format(const Call& call) {
  return call["memory_format"].is_none() || call["memory_format"].is(preserve_format);
}

Sharing sharing(const Call& call, const Object& self, std::size_t index, Val result) {
  const ViewKind kind = view_kind(*call.signature, index);
  // A trace applies `lift_fresh` to a constant where eager PyTorch made a new tensor on each call.
  if (kind == ViewKind::none || call.is("aten::lift_fresh")) return Sharing::never;
  if (self.kind != Object::Kind::tensor || kind == ViewKind::sometimes) return Sharing::perhaps;
  if (kind == ViewKind::self_if_idle) {
    if (!result.is_same(call[0]) || call["copy"].is(1)) return Sharing::never;
    return keeps_format(call) ? Sharing::always : Sharing::perhaps;
  }
  if (kind == ViewKind::self_if_dense) {
    if (!call["memory_format"].is(contiguous_format) || self.layout == Layout::unknown) return Sharing::perhaps;
    return self.layout == Layout::contiguous ? Sharing::always : Sharing::never;
  }
  const bool may_copy = kind == ViewKind::reshape_or_copy && self.layout != Layout::contiguous &&
                        (call.is("aten::ravel") || !result.is_same(call[0]));
  return may_copy ? Sharing::perhaps : Sharing::always;
}

Layout layout_of_view(const View& view, Val result) {
  const Call& call = view.call;
  const Layout parent = view.parent->layout;
  if (view.is_identity) return parent;
  if (parent != Layout::contiguous || !call[0].has_rank()) return Layout::unknown;
  if (only_reshapes(call)) return parent;
  const bool cuts =
      call.is("aten::select") || call.is("aten::narrow") || view.item || (call.is("aten::slice") && call["step"].is(1));
  if (cuts && call["dim"].is(0)) return parent;
  const bool swaps = call.is("aten::t") || call.is("aten::transpose") || call.is("aten::permute");
  return swaps && std::ranges::all_of(result.shape(), [](Dim size) { return size.lower_bound() > 1; })
             ? Layout::strided
             : Layout::unknown;
}

bool is_contiguous(const Object* argument) {
  if (argument->has_known_items()) return std::ranges::all_of(argument->state.items, is_contiguous);
  return argument->kind == Object::Kind::immutable || argument->layout == Layout::contiguous;
}

/// Padding that only crops gives a clone, and that of an image may keep the channels last.
bool pads_into_new_storage(const Call& call) {
  if (!call.is("aten::pad") && !call.is("aten::constant_pad_nd")) return false;
  const auto grows = [](Val amount) { return amount.symbolic().lower_bound() > 0; };
  return call[0].has_rank() && call[0].rank() < 4 && call["pad"].is_list() &&
         std::ranges::any_of(call["pad"].elements(), grows);
}

Layout layout_of_new(const Call& call, const Objects& arguments) {
  const bool is_batched_product = call.is("aten::matmul") && call[0].has_rank() && call[1].has_rank() &&
                                  std::min(call[0].rank(), call[1].rank()) > 3;
  if (is_batched_product || pads_into_new_storage(call)) return Layout::contiguous;
  if (!keeps_format(call)) return call["memory_format"].is(contiguous_format) ? Layout::contiguous : Layout::unknown;
  const ResultStrides strides = result_strides(*call.signature);
  const bool is_known = strides == ResultStrides::contiguous ||
                        (strides == ResultStrides::like_arguments && std::ranges::all_of(arguments, is_contiguous));
  return is_known ? Layout::contiguous : Layout::unknown;
}

Object& view_of(Heap& heap, Object& parent, const Call& call, std::optional<std::size_t> item, Val result) {
  const bool is_identity = result.is_same(call[0]);
  View view{&parent, call, item, is_identity, (parent.view ? parent.view->depth : 0) + (is_identity ? 0 : 1)};
  const Layout layout = layout_of_view(view, result);
  view = shortened(heap, std::move(view), result);
  const Val viewed = view.parent->state.value;
  return heap.add({.kind = Object::Kind::tensor,
                   .state = {.value = result, .viewed = viewed},
                   .view = std::make_shared<const View>(std::move(view)),
                   .layout = layout});
}

/// The tensors in an object: itself, or its items.
Objects tensors_in(Object& object) { return object.has_known_items() ? object.state.items : Objects{&object}; }

}  // namespace

Object& result_object(Heap& heap, const Call& call, const Objects& arguments, std::size_t index, Val result) {
  if (call.signature->family != Signature::Family::torch || result.is_number()) return heap.add(result);
  const auto first =
      std::ranges::find_if(arguments, [](const Object* each) { return each->kind != Object::Kind::immutable; });
  const Sharing shares = first == arguments.end() ? Sharing::never : sharing(call, **first, index, result);
  if (shares == Sharing::always && !result.is_sequence() && first == arguments.begin()) {
    if (!result.is_list()) return view_of(heap, **first, call, std::nullopt, result);
    Objects items;
    for (const Val item : result.elements()) items.push_back(&view_of(heap, **first, call, items.size(), item));
    return heap.add_list(std::move(items));
  }
  Object& made = heap.add(result, layout_of_new(call, arguments));
  if (shares == Sharing::never) return made;
  if (only_reshapes(call) || (call.is("aten::contiguous") && made.layout == Layout::contiguous))
    made.possible_view = std::make_shared<const View>(View{.parent = *first, .call = call});
  for (Object* source : tensors_in(**first)) {
    for (Object* each : tensors_in(made)) {
      link(*source, *each);
      if (!call.is("aten::contiguous")) each->layout = Layout::unknown;
    }
  }
  return made;
}

bool only_reshapes(const Call& call) {
  const ViewKind kind = view_kind(*call.signature);
  return kind == ViewKind::reshape || kind == ViewKind::reshape_or_copy;
}

}  // namespace suture::lowering
