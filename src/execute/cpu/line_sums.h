#pragma once

#include "execute/cpu/frame.h"
#include "kernels/reduce.h"

namespace brink::cpu {

/// The sum of each line of a picture. The picture's kernel takes it while the line is in the cache, so that global
/// pooling need not read the picture again.
struct LineSums {
  kernels::Isa isa = kernels::Isa::scalar;
  /// Dense and channels-last.
  View picture;
  /// Dense as [N, H, C].
  View sums;

  /// Those of all the images.
  kernels::Range lines() const { return {0, sums.shape[0] * sums.shape[1]}; }
  void compute(const Frame& frame, kernels::Range some) const {
    const kernels::Reduction sum{.input = frame.at(picture.address),
                                 .output = frame.at(sums.address),
                                 .size = picture.shape[3],
                                 .inner = picture.shape[1]};
    kernels::reduce(isa, sum, some, {0, sum.inner});
  }
};

}  // namespace brink::cpu
