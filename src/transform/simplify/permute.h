#pragma once

#include "graph/builder.h"

// Running a node in another layout: on Transpose(input, permutation) in place of each input that holds data.
namespace brink::simplification {

/// How many of the node's first inputs hold data; 0 if the node cannot change its layout.
size_t data_input_count(const Graph& graph, const Node& node);
/// The rank of the permutations that such a node takes.
size_t layout_rank(const Graph& graph, const Node& node);
/// Whether an operand of a node of that rank broadcasts alike in every layout.
bool fits_any_layout(const Graph& graph, ValueId operand, size_t rank);
/// What the permutation of the inputs does to the outputs. It is shorter where the node drops axes.
Ints output_permutation(const Graph& graph, const Node& node, const Ints& permutation);

/// Transpose(operand, permutation), after the leading axes that broadcasting implies.
ValueId permuted_operand(Builder& b, ValueId operand, const Ints& permutation);
/// Emits `op` on `inputs`, whose data is permuted already and whose parameters are not.
ValueIds emit_permuted(Builder& b, const Op& op, ValueIds inputs, const Ints& permutation);

}  // namespace brink::simplification
