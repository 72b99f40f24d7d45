#pragma once

#include <unordered_set>

#include "rewrite/rule.hpp"

// A streaming model often starts and resets its state as `torch.zeros(0)`, and later keeps a tensor of a higher rank
// there. An ONNX value has one rank, so a tensor of that rank whose sizes are all 0 stands for the empty vector.
// `len`, `numel` and `size(axis)` agree on the two. The operators that do not are corrected here.
namespace suture::lowering {

/// Whether it is known to have the shape [0].
bool is_empty_vector(Val value);
/// What stands for the empty vector where `model` is the other value.
Val empty_like(Val model);

class EmptyState {
 public:
  /// Records that the tensor may stand for the empty vector. So may all that inherit its first dimension.
  void mark(Val tensor);
  bool is_marked(Val value) const;

  /// Corrects the arguments of `cat`, which skips an empty vector whatever the rank of the other tensors.
  void correct_arguments(Call& call) const;
  /// Corrects the results of `dim`. Declines if the model looks at the rank in another way.
  void correct_results(const Node& node, const Call& call, Vals& results) const;

 private:
  std::unordered_set<Dim> first_dimensions_;
};

}  // namespace suture::lowering
