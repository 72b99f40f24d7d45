#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

// The names under which values are written. In the IR they are only labels; in a file they are what links the nodes.
namespace suture {

/// Hands out each name once, counting those of the enclosing scopes.
class NameScope {
 public:
  explicit NameScope(NameScope* outer = nullptr, std::size_t expected = 0) : outer_(outer) { taken_.reserve(expected); }

  /// Takes `name`, which must outlive the scope, if it is free.
  bool claim(std::string_view name);
  /// Takes a free name such as `stem_3`.
  std::string_view invent(std::string_view stem);

 private:
  NameScope* outer_;
  boost::unordered_flat_set<std::string_view> taken_;
  boost::unordered_flat_map<std::string, std::size_t> last_suffixes_;
  std::deque<std::string> invented_;
};

struct TiedHash {
  std::size_t operator()(const Tensor* tensor) const { return tensor->storage_hash(); }
};
struct Tied {
  bool operator()(const Tensor* a, const Tensor* b) const { return a->is_tied_to(*b); }
};
/// Has one entry for all the tensors that are tied to each other.
template <class T>
using ByStorage = boost::unordered_flat_map<const Tensor*, T, TiedHash, Tied>;

/// Names the values of one graph. Inputs choose first, then outputs, weights, and the results of nodes.
class GraphNames {
 public:
  enum class Role : std::uint8_t { main, nested, function };

  struct Output {
    std::string_view name;
    /// Whether the value in the slot goes by another name, so that an Identity must pass it on.
    bool needs_identity = false;
  };

  /// With `merge_tied`, an initializer that is tied to an earlier one goes by that one's name.
  GraphNames(const Graph& graph, Role role, GraphNames* outer, bool merge_tied);

  /// Of a value of this graph or an enclosing one. Empty for an optional output that is left out.
  std::string_view of(const Value& value) const;
  const std::vector<Output>& outputs() const { return outputs_; }
  bool is_merged(const Value& initializer) const { return merged_.contains(&initializer); }

 private:
  void reserve_sparse_initializers(const Graph& graph);
  void name_outputs(Role role);
  bool merge(const Value& initializer);
  void keep_or_defer(const Value& value);

  const Graph* graph_;
  GraphNames* outer_;
  NameScope scope_;
  boost::unordered_flat_map<const Value*, std::string_view> assigned_;
  std::vector<const Value*> deferred_;
  std::vector<Output> outputs_;
  std::deque<std::string> sparse_names_;
  ByStorage<const Value*> weights_;
  boost::unordered_flat_map<const Value*, const Value*> merged_;
};

}  // namespace suture
