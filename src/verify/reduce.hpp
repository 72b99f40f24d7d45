#pragma once

#include <string>

#include "verify/candidate.hpp"
#include "verify/compare.hpp"

namespace suture::verification {

/// Where a runtime goes wrong.
struct RuntimeFault {
  Verification::Mismatch mismatch;
  /// Sentences for the user.
  std::string text;
};

/// For a model that is right in ONNX Runtime on `feed`, and wrong or refused in its target's runtime. Cuts it down to
/// the fewest nodes that still fail there, and saves those to the options' folder. `files` are not replaced.
RuntimeFault reduce_runtime_fault(const Candidate& candidate, const Tensors& feed, const Comparison& comparison,
                                  const VerifyOptions& options, const std::vector<std::string>& files);

}  // namespace suture::verification
