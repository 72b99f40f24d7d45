#pragma once

#include <functional>

#include "ir/model.hpp"
#include "suture/edit.hpp"

namespace suture {

/// Gives the model that the path of a Join stands for.
using ModelSource = std::function<Model(const std::string& path)>;

/// Makes the edits in order, removes what no output needs, and infers the types. No pointer into the model stays
/// valid. If it throws, the model may be half edited, so work on a clone where that matters.
void apply_edits(Model& model, const std::vector<Edit>& edits, const WriteOptions& options, Report& report,
                 const ModelSource& joined = nullptr);

}  // namespace suture
