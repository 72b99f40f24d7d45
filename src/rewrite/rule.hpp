#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "rewrite/builder/build.hpp"

namespace suture {

/// An operator applied to arguments: what a rule is asked to replace.
struct Call {
  const Signature* signature = nullptr;
  /// For a PyTorch operator, one per parameter, with defaults filled in and each of its parameter's kind: an `int[2]`
  /// is a list of numbers however the file held it. A Tensor parameter may hold a number.
  Vals arguments;
  /// The attributes of a call that has no node.
  Keywords keywords;
  std::size_t output_count = 1;
  /// For an operator that gives a list, how many items the model unpacks from it, if it does.
  std::optional<std::size_t> unpacked_count;
  /// The types that the file records for the results, if it does; for a list, those of its items.
  std::vector<Type> declared;
  /// The node of the graph being rewritten. Null while lowering, which builds a new graph.
  Node* node = nullptr;

  static Call of(Node& node);

  bool is(std::string_view name) const { return signature->name == name; }
  /// None past the end.
  Val operator[](std::size_t index) const { return index < arguments.size() ? arguments[index] : Val(); }
  /// An input or attribute, or its default. None if this version or overload has no such parameter.
  Val operator[](std::string_view name) const;
};

/// Builds `call` again, as `op` would: for a rule that changes some arguments and hands the rest on.
Vals invoke(const Call& call);

/// What a rule returns: one Val per output, where a `Tensor[]` is one Val, a list. An operator without outputs gives
/// None. Outputs that nothing reads may be None or left off the end.
struct Results {
  Vals values;
  /// The further nodes that a pattern with several roots replaces; `values` goes on with their outputs.
  std::vector<Node*> other_roots;

  /// The rule does not apply. Cheaper than `decline`, and gives no reason.
  static Results no_match() { return {}; }
  static Results of(Vals values);

  Results() = default;
  Results(Val value) : values{value} {}  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<Val> each) : values(each) {}
};

/// An operator, or else a 0-d number, that lies `depth` links above a node.
struct Clue {
  int depth = 0;
  std::string op;
  /// Nothing for a number that is not known.
  std::optional<double> number;

  friend auto operator<=>(const Clue&, const Clue&) = default;
};

struct Rule {
  /// Complex and record arguments make a rule decline unless it opts in, since most would be wrong for them.
  enum class Takes : std::uint8_t { plain, anything };

  /// The operator it replaces: `Conv`, `aten::add`, `aten::add.Tensor`, or `*` for all.
  std::string root;
  std::function<Results(const Call&)> apply;
  Takes takes = Takes::plain;
  /// For reports and `--skip`. A rule without one goes by its root.
  std::string name;
  /// `file:line`, for a rule that was text.
  std::string place;
  /// Whether its pattern is a single node.
  bool is_local = true;
  /// What every match has above its root. A driver may pass the rule over where one of them is missing.
  std::vector<Clue> clues;

  /// Whether `root` takes in this operator and overload.
  bool is_for(const Signature& signature) const;
  const std::string& label() const { return name.empty() ? root : name; }
};

/// Rules indexed by their root. Those added first are tried first, and rules for `*` last.
class RuleSet {
 public:
  void add(Rule rule);
  void add(const RuleSet& others);
  /// Parses rule text; `file_name` is for messages. Throws an Error with file, line and column.
  void add_text(std::string_view text, std::string_view file_name);
  void add_file(const std::string& path);

  /// The rules for an operator's name, without overload. `*` gives those for all operators.
  const std::vector<const Rule*>& rooted_at(std::string_view name) const;
  const std::vector<std::shared_ptr<const Rule>>& all() const { return rules_; }

 private:
  void index(std::shared_ptr<const Rule> rule);

  std::vector<std::shared_ptr<const Rule>> rules_;
  std::map<std::string, std::vector<const Rule*>, std::less<>> by_root_;
};

}  // namespace suture
