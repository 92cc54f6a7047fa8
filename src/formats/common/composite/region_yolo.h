#pragma once

#include "graph/builder.h"

namespace brink::formats {

/// OpenVINO's last layer of YOLO. Each region's channels are x, y, sizes, objectness and classes. All but the sizes
/// become probabilities.
struct RegionYolo {
  int64_t regions = 0;
  int64_t coordinates = 4;
  int64_t classes = 0;
  /// YOLOv2's form: the classes exclude each other, and the axes from `first_axis` to `last_axis` become one.
  bool has_softmax = false;
  Axis first_axis = 1;
  Axis last_axis = -1;

  int64_t channels() const;
};

/// x is [N, channels, H, W]. Without regions, as for YOLOv1, it is also the result.
ValueId region_yolo(Builder& b, ValueId x, const RegionYolo& layer);

}  // namespace brink::formats
