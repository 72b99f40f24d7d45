#include "passes/lower/heap.hpp"

#include <algorithm>
#include <unordered_set>

namespace suture::lowering {
namespace {

/// Adds to `objects` all that can be reached from them through `edges`.
std::vector<Object*> closure(std::vector<Object*> objects, std::vector<Object*> Object::* edges) {
  std::unordered_set<const Object*> seen(objects.begin(), objects.end());
  for (std::size_t index = 0; index < objects.size(); ++index) {
    for (Object* next : objects[index]->*edges) {
      if (seen.insert(next).second) objects.push_back(next);
    }
  }
  return objects;
}

}  // namespace

Object& Object::base() {
  Object* owner = this;
  while (owner->view) owner = owner->view->parent;
  return *owner;
}

Object& Object::current() {
  Object* last = this;
  while (last->state.successor != nullptr) last = last->state.successor;
  return *last;
}

Object& Heap::add(Object object) {
  object.birth = objects_.size();
  return objects_.emplace_back(std::move(object));
}

Object& Heap::add(Val value, Object::Layout layout) {
  if (value.is_list()) {
    std::vector<Object*> items;
    for (const Val item : value.elements()) items.push_back(&add(item, layout));
    return add_list(std::move(items));
  }
  using Kind = Object::Kind;
  const bool is_tensor = value.is_tensor() || value.kind() == Val::Kind::record;
  const Kind kind = value.is_sequence() ? Kind::list : is_tensor ? Kind::tensor : Kind::immutable;
  return add({.kind = kind, .state = {.value = value}, .layout = layout});
}

Object& Heap::add_list(std::vector<Object*> items) {
  return add({.kind = Object::Kind::list, .state = {.items = std::move(items)}});
}

Object& Heap::add_copy(const Object& object, State state) {
  return add({.kind = object.kind,
              .state = std::move(state),
              .layout = object.layout,
              .untracked = object.untracked,
              .holds_numbers = object.holds_numbers});
}

Object& Heap::as_optional(Object& object) {
  if (object.kind == Object::Kind::optional) return object;
  Object& value = object.is_none() ? add({.kind = Object::Kind::uninitialized}) : object;
  return add({.kind = Object::Kind::optional, .state = {.items = {&add(Val(!object.is_none())), &value}}});
}

void Heap::set(Object& object, State state) {
  journal_.emplace_back(&object, std::exchange(object.state, std::move(state)));
}

Heap::Changes Heap::undo(const Checkpoint& checkpoint) {
  Changes changes;
  std::unordered_set<const Object*> seen;
  for (std::size_t index = checkpoint.changes; index < journal_.size(); ++index) {
    auto& [object, earlier] = journal_[index];
    if (checkpoint.follows(*object) && seen.insert(object).second)
      changes.emplace_back(object, std::exchange(object->state, std::move(earlier)));
  }
  journal_.resize(checkpoint.changes);
  return changes;
}

void Heap::redo(const Changes& changes) {
  for (const auto& [object, state] : changes) set(*object, state);
}

void Heap::squash(const Checkpoint& checkpoint) {
  std::unordered_set<const Object*> seen;
  const auto is_needless = [&](const auto& change) {
    return !checkpoint.follows(*change.first) || !seen.insert(change.first).second;
  };
  const auto first = journal_.begin() + static_cast<std::ptrdiff_t>(checkpoint.changes);
  journal_.erase(std::remove_if(first, journal_.end(), is_needless), journal_.end());
}

void Heap::expire(const Checkpoint& from, const Checkpoint& to) {
  for (std::size_t index = from.objects; index < to.objects; ++index) objects_[index].is_expired = true;
}

void link(Object& a, Object& b) {
  Object& first = a.base();
  Object& second = b.base();
  if (&first == &second || first.kind == Object::Kind::immutable || second.kind == Object::Kind::immutable) return;
  first.may_alias.push_back(&second);
  second.may_alias.push_back(&first);
}

std::vector<Object*> storage_aliases(Object& object) { return closure({&object.base()}, &Object::may_alias); }

void add_candidate(Object& pick, Object& candidate) {
  if (pick.untracked.empty()) pick.untracked = candidate.untracked;
  if (!pick.is_container() || !candidate.is_container()) return;
  pick.candidates.push_back(&candidate);
  candidate.picks.push_back(&pick);
}

void untrack_twins(Object& container) {
  if (container.candidates.empty() && container.picks.empty()) return;
  for (Object* twin : closure(closure({&container}, &Object::candidates), &Object::picks)) {
    if (twin == &container) continue;
    twin->untracked =
        "it reads a list or dict that may have been changed under another name, after a branch or a loop picked one of "
        "several. Make the change inside the branch, or pick a copy";
  }
}

}  // namespace suture::lowering
