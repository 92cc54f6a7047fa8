#pragma once

#include "kernels/resample.h"
#include "ops/vision/resize.h"

namespace brink::cpu {

/// Resizing along one axis.
struct ResizePass {
  size_t axis;
  PooledVector<std::int32_t> starts = {0};
  PooledVector<kernels::Blend::Tap> taps = {};

  /// Nothing if the operator's parameters are not constant, or if it extrapolates.
  static std::optional<ResizePass> along(const ops::Resize& op, const Inputs& facts, size_t axis);

  int64_t size() const { return std::ssize(starts) - 1; }
  /// How many times each input is repeated, if that is all that happens.
  std::optional<int64_t> repeats(int64_t input_size) const;
};

}  // namespace brink::cpu
