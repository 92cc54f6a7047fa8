#pragma once

#include "brink/tensor.h"
#include "brink/tensor_info.h"

namespace brink::cli {

/// A number in [0, 1). The sequence is the same on every machine.
double next_uniform(std::uint64_t& state);

/// Floats in [0, 1), bytes over their whole range, and 0 or 1 in other integers.
Tensor noise(ElementType type, const std::vector<std::int64_t>& shape, std::uint64_t& state);

/// Gives seeded noise to each input that has no tensor yet, and says so. An open batch size becomes 1; any other open
/// size becomes `open_size`, or else is refused, as it must be where the time depends on it.
void fill_with_noise(std::vector<Tensor>& tensors, const std::vector<TensorInfo>& inputs,
                     std::optional<std::int64_t> open_size = {});

}  // namespace brink::cli
