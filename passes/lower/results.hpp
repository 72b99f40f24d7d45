#pragma once

#include "passes/lower/walk.hpp"

// Makes the heap objects for an operator's results, by applying the table in ir/ops/views.hpp to the actual arguments.
namespace suture::lowering {

/// The object for a result of `call`: a view of its first argument, a tensor that may share storage with its
/// arguments, or a new one. `arguments` are the objects that the call was given.
Object& result_object(Heap& heap, const Call& call, const Objects& arguments, std::size_t index, Val result);

/// Whether the view keeps the elements in their order.
bool only_reshapes(const Call& call);

}  // namespace suture::lowering
