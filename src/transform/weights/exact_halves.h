#pragma once

#include <optional>

#include "brink/tensor.h"

namespace brink {

/// bf16 or f16, if each of the f32 elements is exactly one. It stops at the first that is neither.
std::optional<ElementType> exact_half_type(const Tensor& floats);
/// The same numbers in that type. If nothing else holds `floats`, its memory is given back as the result grows.
Tensor in_halves(Tensor floats, ElementType type);

}  // namespace brink
