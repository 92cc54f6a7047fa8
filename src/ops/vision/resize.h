#pragma once

#include "ops/core/op.h"

namespace brink::ops {

/// (x, roi?, scales?, sizes?), as in ONNX: exactly one of scales and sizes, with one entry for each of `axes`.
struct Resize {
  static constexpr std::string_view kName = "Resize";
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  enum class Coordinates : std::uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize
  };
  enum class Rounding : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };
  enum class AspectRatio : std::uint8_t { stretch, not_larger, not_smaller };

  Mode mode = Mode::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::round_prefer_floor;
  /// Empty for all axes.
  Ints axes = {};
  AspectRatio aspect_ratio = AspectRatio::stretch;
  float cubic_a = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  float extrapolation_value = 0;

  struct Tap {
    int64_t index;
    double weight;
  };
  /// Visits each output position along an axis of x, in order, with the input positions that it blends; none where it
  /// takes the extrapolation value. Needs a static shape and constant parameters. Allocates only from the BlockPool.
  void visit_taps(const Inputs& in, size_t axis, void (*visit)(void* context, std::span<const Tap> taps),
                  void* context) const;
  template <class Visit>
  void for_each_output(const Inputs& in, size_t axis, Visit visit) const {
    visit_taps(
        in, axis, [](void* context, std::span<const Tap> taps) { (*static_cast<Visit*>(context))(taps); }, &visit);
  }
  /// The same as a list.
  std::vector<std::vector<Tap>> taps(const Inputs& in, size_t axis) const;

  static bool is_size_input(size_t index) { return index > 0; }
  Shapes shapes(const Inputs& in) const;
  std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  size_t permutable_inputs(const Inputs& in) const;
  void permute_axes(AxisPermutation& permutation);
  QuantizationRole quantization_role() const;
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Resize&) const = default;
};

}  // namespace brink::ops
