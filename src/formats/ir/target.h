#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

namespace brink::formats::ir {

/// The release of OpenVINO that has to load a file. By default, today's.
struct Target {
  /// As "2022.3". Empty for today's.
  std::string_view release = {};
  int newest_opset = std::numeric_limits<int>::max();
  std::int64_t ir_version = 11;
  bool takes_open_sizes = true;

  bool is_old() const { return !release.empty(); }
};

/// From "openvino-2022.3", or nothing for today's. Throws InvalidArgument with the names that there are.
Target target_named(std::string_view name);

}  // namespace brink::formats::ir
