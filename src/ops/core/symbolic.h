#pragma once

#include "ops/core/operands.h"

// What operators share for symbolic_value(). On known elements none of it allocates outside the BlockPool.
namespace brink::ops {

/// Whether a tensor of that shape is short enough to have a symbolic value.
bool is_short(const Shape& shape);
bool all_known(const Dims& elements);
/// What an integer becomes when it is stored as `type` and read again.
int64_t wrapped_to(ElementType type, int64_t value);

/// A strided view of the elements, in row-major order. Nothing if it is not short.
std::optional<Dims> strided_elements(const Dims& elements, const Ints& shape, const Ints& strides, int64_t offset = 0);
/// The elements of an input, broadcast to `shape`. Nothing if they are not known, or it is not short.
std::optional<Dims> broadcast_elements(const Inputs& in, size_t input, const Shape& shape);

}  // namespace brink::ops
