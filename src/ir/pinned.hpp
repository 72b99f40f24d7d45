#pragma once

#include "ir/graph.hpp"

namespace suture {

/// Whether a part of the file that is carried along unread, such as `training_info`, refers to this initializer by
/// name. It is then kept even if no node reads it, and it is no constant, so nothing folds, merges or renames it.
/// The reader marks it by putting its serialized name among its own carried fields.
inline bool is_pinned(const Value& initializer) {
  return initializer.annotations && !initializer.annotations->other_fields.empty();
}

}  // namespace suture
