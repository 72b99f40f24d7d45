#pragma once

#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "rewrite/rule.hpp"

namespace suture::lowering {

struct Object;

/// The part of an object that a program can change.
struct State {
  /// A tensor's contents; a number, string or None; or the sequence that holds a list of run-time length.
  Val value;
  /// For a view, the contents of its parent that `value` was taken from.
  Val viewed;
  /// The items of a list of known length, or the values of a dict.
  std::vector<Object*> items;
  Vals keys;
  /// What variables that refer to this object mean now, after an operator such as `unsqueeze_` changed its shape.
  Object* successor = nullptr;
};

/// How a view is taken from its parent.
struct View {
  Object* parent;
  /// Its first argument is replaced when it is taken again.
  Call call;
  /// Which item, if the call gives a list.
  std::optional<std::size_t> item;
  bool is_identity = false;
  /// How many views lie between the base and the result, this one included and identities not.
  int depth = 0;
};

/// What a PyTorch variable refers to. The graph being built has only immutable values, so identity and mutation are
/// kept here.
struct Object {
  enum class Kind : std::uint8_t {
    immutable,
    tensor,
    list,  ///< Or a tuple.
    dict,  ///< Or an instance of a class.
    /// None for some inputs of the model. Its items are a bool that says if it is set, and its value.
    optional,
    /// TorchScript's stand-in on a path where the variable is never read.
    uninitialized,
  };
  enum class Layout : std::uint8_t { contiguous, strided, unknown };

  Kind kind = Kind::immutable;
  State state;
  std::shared_ptr<const View> view;
  /// How it came from a tensor that it may or may not be a view of, by `reshape` or `contiguous`.
  std::shared_ptr<const View> possible_view;
  /// Decides whether `reshape` and `contiguous` copy.
  Layout layout = Layout::unknown;
  /// Objects that may or may not share storage with this one.
  std::vector<Object*> may_alias;
  /// Where a weight starts in its storage, in elements.
  std::int64_t storage_offset = 0;
  /// For a container that a branch or a loop picks at run time, those that it may be; and the reverse.
  std::vector<Object*> candidates;
  std::vector<Object*> picks;
  /// Why its contents are not known, if they are not. Reading it is then refused.
  std::string_view untracked;
  /// Whether a list of run-time length holds Python numbers.
  bool holds_numbers = false;
  /// Whether it is a parameter or buffer of the module.
  bool is_weight = false;
  /// Made in a branch or loop body that has been left, so that its values are out of reach.
  bool is_expired = false;
  std::size_t birth = 0;

  /// The object that owns its storage.
  Object& base();
  /// Itself, or its last successor.
  Object& current();
  bool is_none() const { return kind == Kind::immutable && state.value.is_none(); }
  bool is_container() const { return kind == Kind::list || kind == Kind::dict || kind == Kind::optional; }
  bool has_known_items() const { return is_container() && state.value.is_none(); }
};

/// Owns the objects, and can take back changes to them, so that both sides of a branch start from the same state.
class Heap {
 public:
  Object& add(Object object);
  /// A list becomes a list of objects, and a tensor gets storage of its own.
  Object& add(Val value, Object::Layout layout = Object::Layout::unknown);
  Object& add_list(std::vector<Object*> items);
  /// A new object that holds what `object` does in `state`.
  Object& add_copy(const Object& object, State state);
  /// Wraps an object, which may be None, unless it is an optional already.
  Object& as_optional(Object& object);
  void set(Object& object, State state);

  struct Checkpoint {
    std::size_t objects;
    std::size_t changes;

    bool follows(const Object& object) const { return object.birth < objects; }
  };
  Checkpoint checkpoint() const { return {objects_.size(), journal_.size()}; }

  /// The last state of each object that changed, in the order of their first change.
  using Changes = std::vector<std::pair<Object*, State>>;
  /// Puts the objects that existed at `checkpoint` back as they were, and gives what had become of them.
  Changes undo(const Checkpoint& checkpoint);
  void redo(const Changes& changes);
  /// Frees the intermediate states since `checkpoint`. No later checkpoint can be undone afterwards.
  void squash(const Checkpoint& checkpoint);
  /// Marks the objects made between the two.
  void expire(const Checkpoint& from, const Checkpoint& to);

 private:
  std::deque<Object> objects_;
  Changes journal_;
};

/// Records that the two may share storage.
void link(Object& a, Object& b);
/// The tensors and lists that own storage which `object` may share, starting with its own base.
std::vector<Object*> storage_aliases(Object& object);

/// Records that `pick` is `candidate` for some inputs of the model.
void add_candidate(Object& pick, Object& candidate);
/// For a container that is about to change: marks the others that it may be as untracked.
void untrack_twins(Object& container);

}  // namespace suture::lowering
