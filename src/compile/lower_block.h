#pragma once

#include "compile/placement.h"

namespace brink {

/// One piece of a model, without control flow, as a block for a device that runs programs. `size_inputs` marks the
/// inputs that follow from sizes; it may be empty. The constants go into `weights`.
Block lower_block(Graph graph, const Device& device, std::vector<bool> size_inputs, bool computes_masks,
                  WeightTable& weights);

/// What a program keeps of a value.
ValueInfo value_info(const Graph& graph, ValueId value, WeightTable& weights);

}  // namespace brink
