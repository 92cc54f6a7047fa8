#pragma once

#include "data/inputs.h"

// What a benchmark feeds to the model, and in which types.
namespace brink::cli {

FlagGroup feed_flags();

/// Applies -ip and -iop, and refuses output types that the model does not have.
Model with_port_types(Model model, const Arguments& arguments);
/// One set for each shape of -data_shape, or for each file of a folder. Inputs without a file get noise.
std::vector<std::vector<Tensor>> input_sets(const Arguments& arguments, const std::vector<TensorInfo>& inputs,
                                            const Habits& habits);

}  // namespace brink::cli
