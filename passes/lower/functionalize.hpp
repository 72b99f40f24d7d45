#pragma once

#include "passes/lower/walk.hpp"

// Writes in place and through views, as pure operators. A write scatters the new contents up the chain of views to
// the base; a view whose parent has changed is taken again when it is next read.
namespace suture::lowering {

/// The contents of the view, if its parent holds `parent`.
Val take(const View& view, Val parent);

/// A write costs one scatter for each view in the chain. So where the chain has grown long, this returns a view that
/// picks the same elements from the base directly. `contents` are those of the view.
View shortened(Heap& heap, View view, Val contents);

/// What the object holds now. A list gives a list, and a dict a record.
Val read(Heap& heap, Object& object);
/// The same as one tensor, number or sequence, which an If or a Loop can carry. `like` gives an empty list its dtype.
Val read_packed(Heap& heap, Object& object, Val like = {});

/// Gives a tensor new contents, which its base and all other views then show. Declines for overlapping views.
void write(Walk& walk, Object& target, Val contents);

/// For a tensor that a remaining placeholder may write to: its views are taken again after that, and what it is a view
/// of is no longer known.
void lose_track_of(Walk& walk, Object& tensor);

/// A value of the type of `model` that is never read.
Val stand_in(Val model);

}  // namespace suture::lowering
