#pragma once

#include "ir/model.hpp"
#include "suture/options.hpp"
#include "suture/report.hpp"

namespace suture {

/// If the options ask for it, verifies a model that is about to be written, and adds the outcome to the report. Throws
/// unless it gives the same results as the file `original`. `is_recast` allows its outputs other floating dtypes.
void verify_if_asked(const Model& converted, const std::string& original, const WriteOptions& options, Report& report,
                     bool is_recast = false);
/// The same for a model in a temporary file, which may be TorchScript.
void verify_if_asked(const std::string& converted, const std::string& original, const WriteOptions& options,
                     Report& report);

}  // namespace suture
