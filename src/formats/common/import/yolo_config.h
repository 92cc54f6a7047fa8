#pragma once

#include "formats/common/composite/region_yolo.h"
#include "formats/common/import/import.h"

namespace brink::formats {

/// One of the Model Optimizer's JSON files for YOLO. TFYOLO puts a RegionYolo behind every output. TFYOLOV3 puts one in
/// place of each of its entry points, and drops what follows.
class YoloConfig {
 public:
  /// Throws Unsupported for any other replacement. Every error names the file.
  explicit YoloConfig(std::string path);

  /// Reads a model with `read`, and ends it in the layers. Their results have the channels first, and are named
  /// "TENSOR/YoloRegion". `has_channels_last` is how the format lays images out, for shapes that would fit either way.
  Graph apply(const std::function<Graph(const ReadOptions&)>& read, ReadOptions options, bool has_channels_last) const;

 private:
  void parse(std::string_view json);

  std::string path_;
  std::vector<std::string> entry_points_;
  /// One for each entry point, or one for all outputs.
  std::vector<RegionYolo> layers_;
};

}  // namespace brink::formats
