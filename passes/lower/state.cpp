#include "passes/lower/state.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "passes/lower/functionalize.hpp"
#include "passes/lower/liveness.hpp"

namespace suture::lowering {
namespace {

using Kind = Object::Kind;
using Layout = Object::Layout;

std::string part_name(const std::string& name, const State& container, std::size_t index) {
  const bool has_text = index < container.keys.size() && container.keys[index].is_string();
  return fmt::format("{}.{}", name, has_text ? container.keys[index].text() : std::to_string(index));
}

void refuse(StateType& type, const std::string& name, std::string_view problem) {
  type.refusal = fmt::format(
      "the attribute {} keeps state between calls, but {}. Keep the state in tensors of one dtype and rank, which may "
      "start as torch.zeros(0), or pass it as an argument and return it",
      name, problem);
}

/// The type for what an attribute that starts as None is set to.
StateType type_of_new(Heap& heap, const std::string& name, Object& object) {
  StateType type{.is_number = object.state.value.is_number(), .is_contiguous = object.layout == Layout::contiguous};
  if (object.kind == Kind::list && object.has_known_items() && !object.state.items.empty()) {
    for (Object* item : object.state.items) type.parts.push_back(type_of_new(heap, name, *item));
  } else if (Type found = object.kind == Kind::dict ? Type() : read(heap, object).type(); found.is_ranked()) {
    for (Dim& size : *found.shape) size = size.is_constant() ? size : Dim::fresh();
    type.input = Type::tensor(found.dtype, found.shape);
  } else {
    refuse(type, name, "it is neither a number nor a tensor of known rank");
  }
  return type;
}

/// The type that holds both, with a dimension of its own wherever they differ.
std::optional<Type> widened(Type type, const Type& next) {
  if (type.dtype != next.dtype || !next.shape || type.shape->size() != next.shape->size()) return std::nullopt;
  for (std::size_t axis = 0; axis < next.shape->size(); ++axis) {
    Dim& size = (*type.shape)[axis];
    if (size.is_constant() && size != (*next.shape)[axis]) size = Dim::fresh();
  }
  return Type::tensor(type.dtype, type.shape);
}

std::string first_feed(Val saved, const Type& input) {
  if (saved.is_number()) return format_as(saved);
  if (is_empty_vector(saved)) return fmt::format("an empty tensor of shape {}", shape_text(Shape(input.shape->size())));
  const std::optional<Tensor> tensor = saved.constant();
  const bool is_zero = saved.is_none() || (tensor && tensor->bytes().find_first_not_of('\0') == std::string::npos);
  return is_zero ? "zeros" : "its value in the module";
}

}  // namespace

void ModelState::add_weight(const Value& initializer) {
  Object& saved = walk_->add_initializer(initializer);
  if (!saved.is_weight) return;
  StateType& type = (*types_)[&initializer];
  // The input takes the weight's place among the views of its storage.
  const Piece& piece = roots_.emplace_back(&type, enter(initializer.name, type, saved), nullptr, "", true).piece;
  piece.object->storage_offset = saved.storage_offset;
  walk_->define(initializer, *piece.object);
}

void ModelState::add_attribute(const Node& node) {
  const auto name = node.attribute_or<std::string>("state", "");
  StateType& type = (*types_)[&node];
  if (node.is("prim::SetAttr")) {
    const Root& root = roots_.emplace_back(&type, enter(name, type, walk_->object(node.input(1))),
                                           &walk_->object(node.input(0)), node.attribute_or<std::string>("name", ""));
    set_attribute(walk_->heap, *root.owner, root.key, *root.piece.object);
  } else if (node.is("prim::CreateObject") && !node.outputs().empty()) {
    instances_.insert(&walk_->object(&node.output()));
  } else if (!node.outputs().empty()) {
    roots_.emplace_back(&type, enter(name, type, walk_->object(&node.output())));
  }
}

ModelState::Piece ModelState::enter(const std::string& name, const StateType& type, Object& saved) {
  Heap& heap = walk_->heap;
  Piece piece{.name = name, .object = &saved};
  if (!type.refusal.empty()) {
    // Other attributes may hold the same tensor, and are not affected.
    if (!saved.is_container()) piece.object = &heap.add_copy(saved, saved.state);
    piece.object->untracked = type.refusal;
    link(*piece.object, saved);
  } else if (type.is_optional) {
    piece.parts.push_back(enter(name + ".is_set", type.parts[0], heap.add(Val(!saved.is_none()))));
    piece.parts.push_back(enter(name, type.parts[1], saved));
    piece.object =
        &heap.add({.kind = Kind::optional, .state = {.items = {piece.parts[0].object, piece.parts[1].object}}});
  } else if (type.input) {
    enter_input(piece, type, saved);
  } else if ((saved.has_known_items() && !instances_.contains(&saved)) || !type.parts.empty()) {
    State state = saved.state;
    if (saved.is_none()) state.items.assign(type.parts.size(), &saved);
    for (Object*& item : state.items) {
      const std::size_t index = piece.parts.size();
      const StateType constant;
      piece.parts.push_back(
          enter(part_name(name, state, index), index < type.parts.size() ? type.parts[index] : constant, *item));
      item = piece.parts.back().object;
    }
    if (saved.is_none()) piece.object = &heap.add_list({});
    heap.set(*piece.object, std::move(state));
  }
  piece.first = piece.object->state;
  return piece;
}

void ModelState::enter_input(Piece& piece, const StateType& type, Object& saved) {
  Heap& heap = walk_->heap;
  const auto [input, value] = walk_->add_input(piece.name, *type.input);
  piece.input = input;
  piece.object = type.is_number ? &heap.add(value.as_number())
                                : &heap.add(value, type.is_contiguous ? Layout::contiguous : Layout::unknown);
  piece.object->is_weight = !type.is_number;
  piece.first_feed = first_feed(saved.state.value, *type.input);
  piece.starts_empty = is_empty_vector(saved.state.value);
  if (type.may_be_empty) walk_->empty_state.mark(value);
  link(*piece.object, saved);
}

bool ModelState::update_types() {
  const StateTypes before = *types_;
  for (Root& root : roots_) {
    Piece& piece = root.piece;
    // The instance went into a placeholder that remains, and that is what the user must hear of.
    if (root.owner != nullptr && !root.owner->has_known_items()) continue;
    if (root.is_weight && root.type->refusal.empty()) {
      leave_value(piece, *root.type, *piece.object);
    } else {
      leave(piece, *root.type, root.owner != nullptr ? get_attribute(*root.owner, root.key) : *piece.object);
    }
  }
  refuse_shared_writes();
  return *types_ != before;
}

void ModelState::leave(Piece& piece, StateType& type, Object& last) {
  if (!type.refusal.empty() || last.kind == Kind::uninitialized) return;
  if (type.is_optional) {
    const Objects parts = walk_->heap.as_optional(last).state.items;
    leave(piece.parts[0], type.parts[0], *parts[0]);
    leave(piece.parts[1], type.parts[1], *parts[1]);
  } else if (last.kind == Kind::optional || last.is_none() != piece.object->is_none()) {
    Object& value = *walk_->heap.as_optional(last).state.items[1];
    const StateType flag{.input = Type::tensor(DType::boolean, Shape{}), .is_number = true};
    const StateType held = piece.object->is_none() ? type_of_new(walk_->heap, piece.name, value) : type;
    type = held.refusal.empty() ? StateType{.is_optional = true, .parts = {flag, held}} : held;
  } else if (piece.object->is_container()) {
    leave_container(piece, type, last);
  } else if (&last != piece.object || type.input) {
    // A write in place to a weight that is still the attribute's value is tracked under the weight's name.
    leave_value(piece, type, last);
  }
}

void ModelState::leave_container(Piece& piece, StateType& type, Object& last) {
  if (instances_.contains(piece.object)) {
    if (&last != piece.object) refuse(type, piece.name, "it is given another object");
    return;
  }
  const State& state = last.state;
  if (!last.has_known_items() || !last.untracked.empty() || state.items.size() != piece.parts.size() ||
      !Val(state.keys).is_same(piece.first.keys))
    return refuse(type, piece.name, "its length or its keys change");
  type.parts.resize(std::max(type.parts.size(), piece.parts.size()));
  for (std::size_t index = 0; index < piece.parts.size(); ++index)
    leave(piece.parts[index], type.parts[index], *state.items[index]);
  // A container that does not change needs no second walk.
  if (std::ranges::count(type.parts, StateType{}) == std::ssize(type.parts)) type.parts.clear();
}

void ModelState::leave_value(Piece& piece, StateType& type, Object& last) {
  piece.last = &last.current();
  const Val first = piece.first.value;
  const Val next = read(walk_->heap, *piece.last);
  if (!type.input && next.is_same(first)) return;
  const bool is_number = first.is_number();
  if ((!is_number && !first.is_tensor()) || !first.type().is_ranked())
    return refuse(type, piece.name, "it is neither a number nor a tensor");

  Type now = type.input.value_or(Type::tensor(first.dtype(), first.shape()));
  Type after = is_empty_vector(next) ? Type::tensor(now.dtype, Shape(now.shape->size())) : next.type();
  // What a remaining placeholder returns has no known type.
  if (is_number || after.dtype == DType::undefined) after = now;
  // State that starts empty takes the dtype and the rank of what replaces it.
  const bool starts_empty = piece.starts_empty || is_empty_vector(first);
  if (starts_empty && now.shape->size() == 1 && after.shape && after.shape->size() > (type.input ? 1U : 0U))
    now = Type::tensor(after.dtype, Shape(after.shape->size(), -1));
  type.input = widened(now, after);
  if (!type.input) return refuse(type, piece.name, fmt::format("a call changes it from {} to {}", now, next));
  type.may_be_empty |= starts_empty || is_empty_vector(next) || walk_->empty_state.is_marked(next);
  type.is_number = is_number;
  type.is_contiguous &= is_number || (piece.object->layout == Layout::contiguous && last.layout == Layout::contiguous);
  if (piece.input != nullptr) leaves_.emplace_back(&piece, &type);
}

/// Graph inputs never share storage, so a write to one piece of state could not show in another at the next call.
void ModelState::refuse_shared_writes() {
  const auto is_written = [](const Piece& piece) { return !piece.object->state.value.is_same(piece.first.value); };
  for (const auto& changed : leaves_) {
    const Piece* piece = changed.first;
    if (piece->last == piece->object || piece->last->kind != Kind::tensor) continue;
    const Objects aliases = storage_aliases(*piece->last);
    const auto is_alias = [&](Object& other) { return std::ranges::count(aliases, &other.base()) > 0; };
    const auto conflicts = [&](const auto& leaf) {
      const Piece& other = *leaf.first;
      return other.name != piece->name && is_alias(*other.last) && (is_written(*piece) || is_written(other));
    };
    const auto is_left_weight = [&](const Root& root) {
      return root.is_weight && root.piece.name != piece->name && is_alias(*root.piece.object);
    };
    if (std::ranges::any_of(leaves_, conflicts) || (is_written(*piece) && std::ranges::any_of(roots_, is_left_weight)))
      refuse(*changed.second, piece->name, "it may share storage with another that is written in place. Clone it");
  }
}

void ModelState::add_output(const Piece& piece) {
  Val next = piece.last != nullptr ? read(walk_->heap, *piece.last) : piece.first.value;
  if (piece.first.value.is_number() && !next.is_tensor()) next = next.as_number().to(piece.input->type.dtype);
  if (is_empty_vector(next)) next = empty_like(piece.first.value);
  walk_->builder().graph().add_output((next.is_complex() ? next.as_real() : next).value(), piece.name + ".next");
}

std::vector<Value*> ModelState::add_outputs(Report& report) {
  std::vector<const Piece*> unread;
  const std::function<void(const Piece&)> collect = [&](const Piece& piece) {
    if (piece.input != nullptr) unread.push_back(&piece);
    std::ranges::for_each(piece.parts, collect);
  };
  for (const Root& root : roots_) collect(root.piece);

  for (std::size_t before = 0; before != unread.size();) {
    before = unread.size();
    const auto live = live_values(walk_->builder().graph());
    std::erase_if(unread, [&](const Piece* piece) {
      if (!live.contains(piece->input)) return false;
      add_output(*piece);
      report.note(fmt::format(
          "The model keeps {0} between calls, so it is an input: give it {1} at first, and then the output {0}.next.",
          piece->name, piece->first_feed));
      return true;
    });
  }
  std::vector<Value*> inputs;
  std::ranges::transform(unread, std::back_inserter(inputs), &Piece::input);
  return inputs;
}

}  // namespace suture::lowering
