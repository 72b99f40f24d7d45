#pragma once

#include <fmt/format.h>

#include "suture/error.hpp"

namespace suture {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(Status status, fmt::format_string<Args...> message, Args&&... args) {
  throw Error(status, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace suture
