#pragma once

#include "rewrite/rule.hpp"

namespace suture {

/// Marks the call of a `squeeze` whose readers compute the same numbers with or without a leading axis of size 1. It
/// then needs no run-time check for a batch of 1.
void mark_if_readers_ignore_batch(const Node& squeeze, Call& call);

}  // namespace suture
