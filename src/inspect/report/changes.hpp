#pragma once

#include "pipeline/record.hpp"

namespace suture {

/// The part of the page that shows each repair, lowering and rule, with its count and one instance.
std::string changes_as_html(const Record& record);

}  // namespace suture
