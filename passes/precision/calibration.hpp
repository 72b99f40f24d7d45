#pragma once

#include <functional>
#include <vector>

#include "passes/edit/steps.hpp"
#include "run/worker.hpp"

namespace suture::editing {

/// A copy of a model that returns other values than its outputs.
class Probe {
 public:
  explicit Probe(const Editor& editor);

  Graph& graph() const { return *copy_.graph; }
  /// The copy of a value of the main graph.
  Value& copy_of(const Value& value) const { return *copies_.at(&value); }
  /// Runs it on each file of `--data`, and passes `take` the tensors of `values`, which must be of the copy.
  void run(const std::vector<Value*>& values, const std::function<void(const Tensors&)>& take);

 private:
  const Editor& editor_;
  Model copy_;
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace suture::editing
