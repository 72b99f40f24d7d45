#pragma once

#include "suture/options.hpp"
#include "verify/candidate.hpp"
#include "verify/original.hpp"

namespace suture::verification {

/// `is_recast` allows the converted model's outputs other floating dtypes.
Verification compare_runs(const Original& original, const Candidate& converted, const WriteOptions& command,
                          bool is_recast);

}  // namespace suture::verification
