#pragma once

#include "graph/builder.h"

namespace brink::formats {

/// Bit i of each mask concerns entry i of the slice, which is not axis i once there is an ellipsis or a new axis.
struct SliceMasks {
  std::uint64_t begin = 0;  ///< Start at the first element, whatever `begin` says.
  std::uint64_t end = 0;    ///< Go on to the last.
  std::uint64_t ellipsis = 0;
  std::uint64_t new_axis = 0;
  std::uint64_t shrink = 0;  ///< Take the element at `begin`, and drop the axis.
};

/// NumPy's x[begin:end:strides, ...]. The strides are constant or left out; the rank of x need not be known.
ValueId strided_slice(Builder& b, ValueId x, ValueId begin, ValueId end, ValueId strides, const SliceMasks& masks);

}  // namespace brink::formats
