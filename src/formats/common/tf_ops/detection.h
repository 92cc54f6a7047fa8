#pragma once

#include <map>

#include "formats/common/tf_ops/tf_ops.h"

namespace brink::formats::tf_ops {

/// The options of one of TFLite's custom operators, which a graph that was exported for TFLite has as attributes.
class NamedOptions {
 public:
  using Numbers = std::map<std::string, double, std::less<>>;
  explicit NamedOptions(Numbers numbers) : numbers_(std::move(numbers)) {}

  float real(std::string_view name, std::optional<double> fallback = {}) const;
  /// At least 1.
  int64_t count(std::string_view name, std::optional<double> fallback = {}) const;

 private:
  Numbers numbers_;
};

/// TFLite_Detection_PostProcess: boxes, classes, scores and their number. The places after the last detection hold
/// zeros.
ValueIds postprocess_detections(Call& n, const NamedOptions& options);

/// NonMaxSuppression to V5. TensorFlow's soft form passes over the threshold on overlaps, and TFLite's heeds it.
ValueIds suppress(Call& n, bool soft_form_heeds_overlap);

}  // namespace brink::formats::tf_ops
