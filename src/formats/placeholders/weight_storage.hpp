#pragma once

#include <optional>

#include "ir/graph.hpp"

// An initializer holds only a weight's elements. Writes in place and `as_strided` also depend on where PyTorch keeps
// them, so the readers record that in the initializer's metadata.
namespace suture {

struct WeightStorage {
  /// Weights with the same number are views of one storage.
  std::int64_t number = 0;
  /// In elements, from the start of the storage.
  std::int64_t offset = 0;
  bool is_contiguous = true;
};

void record_storage(Value& weight, const WeightStorage& storage);
/// Removes the record, and returns it.
std::optional<WeightStorage> take_storage(Value& weight);

}  // namespace suture
