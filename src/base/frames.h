#pragma once

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// Copies `count` frames along `axis` between tensors that differ in no other size.
void copy_frames(const Tensor& from, int64_t from_frame, Tensor& to, int64_t to_frame, int64_t count, size_t axis);

}  // namespace brink
