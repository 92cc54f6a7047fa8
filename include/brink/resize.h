#pragma once

#include <cstdint>

#include "brink/tensor.h"

namespace brink {

/// Stretches the last two axes of an f32 tensor as Pillow's bilinear filter does, which is widened where it shrinks so
/// that nothing aliases. It is how `brink run` fits a picture to an input.
Tensor resized(const Tensor& planes, std::int64_t height, std::int64_t width);

}  // namespace brink
