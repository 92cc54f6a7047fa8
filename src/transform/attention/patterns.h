#pragma once

#include "transform/simplify/matching.h"

namespace brink::attention {

/// A rule for the product of the weights and the values.
ValueIds gather_heads(Patch& patch);
/// A rule for the last node of a rotation, and for the Concat that joins the rest of the row to one.
ValueIds gather_rotation(Patch& patch);

// What the rules share.

using simplification::computes;
using simplification::current;
/// The nodes of a pattern besides its last one.
using Covered = std::vector<const Node*>;

/// As Patch::absorb(), in the order of the graph.
void cover(Patch& patch, Covered nodes);

/// f32, or a float that the CPU widens to it.
bool runs_as_f32(ElementType type);
bool has_rank_from(const Patch& patch, ValueId value, size_t least);
/// The size of an axis; the last is 1 from the end.
const Dim& size_from_end(const Patch& patch, ValueId value, size_t axis);
/// The number that fills a constant, if one does.
std::optional<double> uniform_value(const Patch& patch, ValueId value);
/// The node that makes `value` by reshaping, if the result has these sizes, which hold as many elements as its input.
/// It believes a Reshape's list where inference cannot, for fear of a 0 in it.
const Node* reshaping_to(const Patch& patch, ValueId value, const Dims& sizes);
/// The node once more, on other inputs and under its own origins.
ValueId emit_again(Patch& patch, const Node& node, ValueIds inputs);

}  // namespace brink::attention
