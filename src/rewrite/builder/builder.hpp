#pragma once

#include <deque>
#include <functional>
#include <set>
#include <unordered_set>

#include "rewrite/builder/term.hpp"
#include "rewrite/rule.hpp"
#include "suture/report.hpp"

namespace suture {

class ExampleRecorder;
class Explainer;
class Outliner;
class ScriptTarget;

/// What a driver lends to the rules that it applies.
struct BuildContext {
  /// Applied to every non-standard operator that is built. Without them, such an operator stays as a node.
  const RuleSet* lowerings = nullptr;
  /// Computes a value that depends on constants alone, or gives nothing.
  std::function<std::optional<Tensor>(Value&)> evaluate;
  int target_opset = rule_opset;
  /// What a size was when the model was traced, if the file tells.
  std::function<std::optional<std::int64_t>(Dim)> example_size;
  /// What the user has stated with `--assume`; may be null.
  const std::set<std::string, std::less<>>* assumptions = nullptr;
  /// Null unless a report is being written.
  ExampleRecorder* examples = nullptr;
  /// Is told why patterns do not fit.
  Explainer* explainer = nullptr;
  /// Takes the regions that rules outline. Without it, those rules decline.
  Outliner* outliner = nullptr;
  /// Set where the result is to be TorchScript. It then judges writes in place, and no node is pinned.
  ScriptTarget* script = nullptr;
};

/// Where `op` and its kin build. The newest Builder on a thread is the current one.
class Builder {
 public:
  /// Builds just before `position`.
  Builder(Node& position, BuildContext context);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();
  static Builder& current();

  const BuildContext& context() const { return context_; }
  Graph& graph() const { return position_->graph(); }
  Node& position() const { return *position_; }
  void move_to(Node& position) { position_ = &position; }

  /// Builds at the end of another graph while it lives.
  class Inside {
   public:
    explicit Inside(Graph& graph) : outer_(std::exchange(current().position_, &graph.exit())) {}
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside() { current().position_ = outer_; }

   private:
    Node* outer_;
  };

  /// What new nodes are called, and where they are said to come from.
  std::string node_name;
  std::shared_ptr<const Origin> origin;
  /// What the rules that succeeded have noted, and which they were.
  std::vector<std::string> notes;
  std::vector<const Rule*> applied;

  /// Nodes that no pattern may match, because what they read or give is written in place.
  std::unordered_set<const Node*> pinned;

  /// A state to go back to, if a rule declines.
  struct Mark {
    Node* previous;
    std::size_t notes;
    std::size_t applied;
  };
  Mark mark() const { return {position_->previous(), notes.size(), applied.size()}; }
  void roll_back(const Mark& mark);

  /// Adds a bare node, with no inference.
  Node& insert(const Signature& signature, std::vector<Value*> inputs, std::size_t output_count);
  Val keep(Term term) { return Val(&terms_.emplace_back(std::move(term))); }
  /// Frees every Val made so far.
  void forget_vals() { terms_.clear(); }

  /// Tries one rule. If it does not apply, what it built is removed and `reason` may say why.
  std::optional<Results> try_rule(const Rule& rule, const Call& call, std::string& reason);
  /// Applies the first of `context().lowerings` that fits, or declines.
  Vals lower(const Call& call);

 private:
  /// Why each of the user's rules for the operator passed over a call, to end a message with.
  std::string explain_misses(const Call& call);

  Node* position_;
  BuildContext context_;
  Builder* outer_;
  std::deque<Term> terms_;
  /// The lowerings under way, the outermost first, and how many the outermost has led to.
  std::vector<const Rule*> expanding_;
  std::size_t expansions_ = 0;
};

}  // namespace suture
