#pragma once

#include "pipeline/record.hpp"

namespace suture {

std::string as_json(const Record& record);
/// One page that needs no other file and runs no script. Without Graphviz, its examples are text.
std::string as_html(const Record& record);

}  // namespace suture
