#pragma once

#include "pipeline/context.hpp"
#include "verify/candidate.hpp"

// `--verify`: the last check of a command that writes.

namespace suture {

/// Compares a model that is about to be written with the file `original`.
Verification compare_with_original(const std::string& original, const verification::Candidate& converted,
                                   const Settings& settings);

/// Adds the outcome to the report. Throws an Error unless the results are the same.
void require_same(Verification result, Context& context);

}  // namespace suture
