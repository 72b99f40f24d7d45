#pragma once

#include <string>
#include <string_view>

namespace suture {

/// Any bytes as text of an HTML or XML document, or of an attribute in one. Line breaks stay.
std::string escaped(std::string_view text);

}  // namespace suture
