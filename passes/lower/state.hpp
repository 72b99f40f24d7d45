#pragma once

#include <deque>
#include <map>

#include "passes/lower/walk.hpp"

// What a call of the model leaves for the next call: weights that it writes in place, and attributes that it assigns.
// Each becomes a graph input `NAME` and a graph output `NAME.next`.
//
// The first walk treats all of them as constants. Comparing them before and after a walk shows which ones change, and
// how; the model is then walked again with those as inputs, until nothing new turns up.
namespace suture::lowering {

/// What the walks so far have found out about a weight, an attribute, or a part of one.
struct StateType {
  /// The type of its graph input, if it is a tensor or a number that changes.
  std::optional<Type> input;
  bool is_number = false;
  bool is_contiguous = true;
  /// Whether a call may find `torch.zeros(0)` in it.
  bool may_be_empty = false;
  /// Whether it is None at some calls. The parts are then a bool that says if it is set, and its value.
  bool is_optional = false;
  std::vector<StateType> parts;
  /// Why it cannot be passed from call to call, if it cannot. That is a failure only if the model reads it.
  std::string refusal;

  friend bool operator==(const StateType&, const StateType&) = default;
};

/// By the initializer of a weight, or the node that declares an attribute.
using StateTypes = std::map<const void*, StateType>;

/// The state of the model during one walk.
class ModelState {
 public:
  ModelState(Walk& walk, StateTypes& types) : walk_(&walk), types_(&types) {}

  /// Defines the initializer in the walk, as a constant or as an input.
  void add_weight(const Value& initializer);
  /// For a node with the attribute `state`, after it has run.
  void add_attribute(const Node& node);

  /// Compares the state after the walk with that before it. Returns whether another walk is needed.
  bool update_types();
  /// Adds an output for each input that the results depend on. Returns the other inputs.
  std::vector<Value*> add_outputs(Report& report);

 private:
  /// Has the structure of its StateType.
  struct Piece {
    std::string name;
    /// What the model finds at the start of the call, and what that held then.
    Object* object = nullptr;
    State first;
    /// What the model leaves. Null if that is never read.
    Object* last = nullptr;
    std::vector<Piece> parts;
    Value* input = nullptr;
    /// What to feed the input at the first call, in words.
    std::string first_feed;
    bool starts_empty = false;
  };
  struct Root {
    StateType* type;
    Piece piece;
    /// The instance that has it as an attribute. Null if it can only change in place.
    Object* owner = nullptr;
    std::string key;
    bool is_weight = false;
  };

  Piece enter(const std::string& name, const StateType& type, Object& saved);
  void enter_input(Piece& piece, const StateType& type, Object& saved);
  void leave(Piece& piece, StateType& type, Object& last);
  void leave_container(Piece& piece, StateType& type, Object& last);
  void leave_value(Piece& piece, StateType& type, Object& last);
  void refuse_shared_writes();
  void add_output(const Piece& piece);

  Walk* walk_;
  StateTypes* types_;
  std::deque<Root> roots_;
  /// Their attributes are declared one by one.
  std::unordered_set<const Object*> instances_;
  /// The tensors and numbers in all the roots.
  std::vector<std::pair<Piece*, StateType*>> leaves_;
};

}  // namespace suture::lowering
