#pragma once

#include "pipeline/context.hpp"
#include "suture/rewrite.hpp"

namespace suture::script {

/// Applies the rules to each method of each module in a TorchScript file, and writes a TorchScript file.
void rewrite(const std::string& source, const std::string& destination, const Settings& settings,
             RewriteReport& report);

}  // namespace suture::script
