#pragma once

#include "pipeline/context.hpp"
#include "rewrite/rule.hpp"

// What the passes that change a graph's structure ask of single nodes.
namespace suture::structure {

/// Tries `rule` once on each node, in order, and not on what it builds. Leaves dead nodes. Returns how many it
/// replaced.
std::size_t replace_each(Graph& graph, const Rule& rule, Context& context);

/// Builds the node of `call` again on other inputs. `changes` override its attributes and inputs by name.
Vals rebuild(const Call& call, const Vals& inputs, const Keywords& changes = {});

/// The axes of the first input that the operator works along, if it treats all others as a batch.
std::optional<Ints> working_axes(const Call& call);

/// Declines unless every size is known.
Ints fixed_sizes(Val x);
/// `x` with another shape. Looks through the reshapes that made `x`, and reshapes a constant at once.
Val with_sizes(Val x, const Ints& sizes);
/// Whether `indices` is a constant whose elements all lie on an axis of that size.
bool is_within(Val indices, Dim size);

}  // namespace suture::structure
