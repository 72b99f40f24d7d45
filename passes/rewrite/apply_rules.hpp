#pragma once

#include "ir/model.hpp"
#include "rewrite/rule.hpp"
#include "suture/rewrite.hpp"

namespace suture {

/// What `suture rewrite` does between reading and writing an ONNX file. `rules` stand for the rule files of the
/// options, and nothing is verified. The model is changed even in a dry run, and is left half done if this throws.
void rewrite(Model& model, const RuleSet& rules, const RewriteOptions& options, RewriteReport& report);

}  // namespace suture
