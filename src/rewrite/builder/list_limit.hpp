#pragma once

#include <cstddef>

#include "support/fail.hpp"

namespace suture {

/// Stops a rule or a scripted model that keeps doubling a list, before it exhausts the memory.
inline void require_list_within_limit(std::size_t length) {
  constexpr std::size_t limit = 1 << 22;
  if (length > limit) {
    fail(Status::model, "a list in the model or in a rule grows past the limit of {} items. Use a tensor instead.",
         limit);
  }
}

}  // namespace suture
