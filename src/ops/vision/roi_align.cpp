#include "ops/vision/roi_align.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/vision/sample_taps.h"

namespace brink::ops {
namespace {

/// One side of a box: for each cell, two taps for each of its points. Those outside the image weigh nothing.
std::vector<SampleTaps> cell_taps(const RoiAlign& op, double from, double to, int64_t cells, int64_t size) {
  constexpr double kMostPoints = 4096;
  const double start = from * op.spatial_scale - (op.half_pixel ? 0.5 : 0);
  const double length = (to - from) * op.spatial_scale;
  const double cell_length = (op.half_pixel ? length : std::max(length, 1.0)) / static_cast<double>(cells);
  // Rounded as other runtimes do, for a box of a whole number of pixels to get as many points as there.
  const double points =
      op.sampling_ratio > 0 ? static_cast<double>(op.sampling_ratio) : std::ceil(static_cast<float>(cell_length));
  if (!(points <= kMostPoints) || !std::isfinite(start)) throw InvalidArgument("a box runs from {} to {}", from, to);

  std::vector<SampleTaps> result(cells);
  for (int64_t cell = 0; cell < cells; ++cell) {
    for (int point = 0; point < points; ++point) {
      const double position = start + cell_length * (static_cast<double>(cell) + (point + 0.5) / points);
      const bool is_inside = position >= -1 && position <= static_cast<double>(size);
      const double clamped = is_inside ? std::clamp(position, 0.0, static_cast<double>(size - 1)) : 0;
      const auto below = static_cast<int64_t>(clamped);
      const double fraction = clamped - static_cast<double>(below);
      result[cell].push_back({below, is_inside ? 1 - fraction : 0});
      result[cell].push_back({std::min(below + 1, size - 1), fraction});
    }
  }
  return result;
}

double pooled(const RoiAlign& op, const double* plane, const SampleTaps& taps) {
  constexpr double kTapsPerPoint = 4;
  if (taps.empty()) return 0;
  if (!op.takes_maximum) return blend_taps(plane, taps) * kTapsPerPoint / static_cast<double>(taps.size());
  double largest = -HUGE_VAL;
  for (const SampleTap& tap : taps) largest = std::max(largest, plane[tap.index] * tap.weight);
  return largest;
}

}  // namespace

ElementTypes RoiAlign::element_types(const Inputs& in) const {
  require_integer(in, 2);
  return {float_type(in)};
}

Shapes RoiAlign::shapes(const Inputs& in) const {
  require_rank(in, 0, 4);
  require_rank(in, 2, 1);
  require_shape(in, 1, {in.shape(2)[0], 4});
  if (height < 1 || width < 1 || in.shape(0)[2] == 0 || in.shape(0)[3] == 0) {
    throw InvalidModel("it cannot pool {} to {} x {} cells", in.shape(0), height, width);
  }
  const Shape result{agreed(in.shape(1)[0], in.shape(2)[0], "the numbers of boxes"), in.shape(0)[1], height, width};
  require_elements_for(in, result);
  return {result};
}

std::string RoiAlign::attributes() const {
  return AttributeText()
      .add("cells", Ints{height, width})
      .add("sampling_ratio", sampling_ratio, 0)
      .add("spatial_scale", spatial_scale, 1)
      .flag("mode=max", takes_maximum)
      .flag("half_pixel=false", !half_pixel)
      .text();
}

void RoiAlign::evaluate(const Inputs& in, Outputs& out) const {
  const Ints& shape = in[0].shape();
  const int64_t channels = shape[1];
  const int64_t cells = height * width;
  const std::vector<double> x = to_reals(in[0]);
  const std::vector<double> boxes = to_reals(in[1]);
  const Ints samples = to_integers(in[2]);
  std::vector<double> y(out[0].size());
  SampleTaps taps;
  for (int64_t box = 0; box < std::ssize(samples); ++box) {
    const int64_t first = checked_index(samples[box], shape[0]) * channels;
    const std::vector<SampleTaps> columns = cell_taps(*this, boxes[4 * box], boxes[4 * box + 2], width, shape[3]);
    const std::vector<SampleTaps> rows = cell_taps(*this, boxes[4 * box + 1], boxes[4 * box + 3], height, shape[2]);
    for (int64_t cell = 0; cell < cells; ++cell) {
      combine_taps(rows[cell / width], columns[cell % width], shape[3], taps);
      for (int64_t c = 0; c < channels; ++c) {
        y[(box * channels + c) * cells + cell] = pooled(*this, &x[(first + c) * shape[2] * shape[3]], taps);
      }
    }
  }
  store(out[0], 0, y.data(), std::ssize(y));
}

}  // namespace brink::ops
