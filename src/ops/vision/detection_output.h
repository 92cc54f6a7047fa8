#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// The last layer of an SSD detector: decodes boxes against their priors, and keeps the best that do not overlap.
///   inputs:  offsets [N, P * 4] (times the classes unless they share boxes), scores [N, P * classes],
///            priors [1 or N, 1 or 2, P * 4] (corners, then variances), and for RefineDet
///            objectness [N, P * 2] and offsets that move the priors first
///   output:  [1, 1, rows, 7]. A row is image, class, score, left, top, right, bottom. Rows are ordered by image, class
///            and falling score. After the last comes a row that starts with -1, if there is room, and then zeros.
struct DetectionOutput {
  static constexpr std::string_view kName = "DetectionOutput";
  enum Input : std::uint8_t { kOffsets, kScores, kPriors, kObjectness, kPriorOffsets };
  struct ImageSize {
    int64_t height = 1;
    int64_t width = 1;
    bool operator==(const ImageSize&) const = default;
  };

  std::optional<int64_t> background_class = 0;
  /// How many boxes enter suppression: for each class, or in all with `best_class_only`.
  std::optional<int64_t> most_candidates = {};
  /// How many boxes each image keeps.
  std::optional<int64_t> most_kept = {};
  float score_threshold = 0;
  float overlap_threshold = 0;
  float objectness_threshold = 0;
  /// Offsets move a prior's centre and scale its size, rather than move its corners.
  bool centered = false;
  bool classes_share_boxes = true;
  /// The offsets are scaled already, so the priors have no variances.
  bool offsets_include_variance = false;
  bool clip_before_suppression = false;
  bool clip_after_suppression = false;
  /// MXNet's form: a prior competes only in its best class other than 0, and classes are reported one lower.
  bool best_class_only = false;
  /// Set if the priors are in pixels of an image of this size. Each then has five numbers, of which the first is
  /// unused.
  std::optional<ImageSize> pixel_priors = {};

  /// The rows of the output for each image.
  Dim rows_per_image(const Dim& priors, const Dim& classes) const;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const DetectionOutput&) const = default;
};

}  // namespace brink::ops
