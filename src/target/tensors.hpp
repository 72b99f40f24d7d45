#pragma once

#include "target/target.hpp"

// What a target asks of the dtypes and shapes of a node's tensors, whatever its operator.
namespace suture {

/// Whether an argument of the node can be held in that stand-in. Null asks about the node as a whole.
bool takes_stand_in(const Node& node, const Parameter* parameter, DType held);
/// The dtypes that the node will have, once those that the target lacks are held in their stand-ins.
Bindings with_stand_ins(const Node& node, Bindings bindings, const Target& target);
/// Whether the node is one of logic, and the target holds bool as numbers.
bool becomes_arithmetic(const Node& node, const Target& target);
/// Whether the node computes in a dtype that has a stand-in. Casts are not judged.
bool needs_stand_in(const Node& node, const Target& target);

std::size_t highest_rank(const Node& node);
/// A constant counts only if the operator takes its axes from it.
std::size_t lowest_rank(const Node& node);

std::optional<Objection> objection_to_tensors(const Node& node, const Target& target);

}  // namespace suture
