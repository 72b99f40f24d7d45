#pragma once

#include <map>
#include <string>
#include <vector>

#include "diagnostics/faults.hpp"
#include "ir/model.hpp"

namespace suture {

/// Every version at which a file imports each domain.
using OpsetImports = std::map<std::string, std::vector<std::int64_t>, std::less<>>;

/// The imports that leave no doubt. `assumed` is the value of `--assume-opset`, or 0.
Opsets certain_opsets(const OpsetImports& imports, int assumed, FaultLog& log);

/// Works out from the nodes the version of each standard domain that `model.opsets` lacks, and gives them their
/// signatures. Declines where versions that fit equally well would compute different things.
void deduce_opsets(Model& model, const OpsetImports& imports, FaultLog& log);

}  // namespace suture
