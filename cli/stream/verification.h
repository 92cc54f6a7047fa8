#pragma once

#include "base/json/json.h"
#include "brink/tensor.h"
#include "brink/tensor_info.h"

namespace brink::cli {

/// How a streamed output differs from the whole sequence's.
struct Difference {
  std::string name;
  /// Both tensors' types and shapes, if they disagree.
  std::optional<std::string> mismatch = {};
  /// Infinite where only one of the two is NaN.
  double max_abs = 0;
  /// The largest finite magnitude in the whole sequence's output.
  double magnitude = 0;
  /// The whole sequence's output is all NaN or infinity, so agreeing with it would prove nothing.
  bool is_void = false;
  bool is_within_tolerance = false;
};

/// Floats may differ by `tolerance` times the magnitude, and other elements not at all.
std::vector<Difference> compare(const std::vector<TensorInfo>& names, std::span<const Tensor> streamed,
                                std::span<const Tensor> whole, double tolerance);
std::string describe(const Difference& difference);
Json to_json(const std::vector<Difference>& differences);

}  // namespace brink::cli
