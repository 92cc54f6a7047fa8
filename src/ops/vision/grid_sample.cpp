#include "ops/vision/grid_sample.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/vision/sample_taps.h"

namespace brink::ops {
namespace {

double reflected(double position, double low, double high) {
  if (high <= low) return low;
  const double folded = std::fmod(std::abs(position - low), 2 * (high - low));
  return low + std::min(folded, 2 * (high - low) - folded);
}

double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                       : ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

void grid_taps(const GridSample& op, double coordinate, int64_t size, SampleTaps& taps) {
  using enum GridSample::Mode;
  const auto last = static_cast<double>(size - 1);
  const double margin = op.align_corners ? 0 : 0.5;
  const double position = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
  const auto add_tap = [&](double index, double weight) {
    if (op.padding == GridSample::Padding::reflection) index = reflected(index, -margin, last + margin);
    if (op.padding != GridSample::Padding::zeros) index = std::clamp(index, 0.0, std::max(last, 0.0));
    // A position that is not a number is nowhere.
    if (index >= 0 && index <= last) taps.push_back({static_cast<int64_t>(index), weight});
  };
  taps.clear();
  if (op.mode == nearest) {
    // As ONNX Runtime and OpenVINO settle a tie: in f32, and before any reflection.
    const double from_edge = static_cast<float>(static_cast<float>(coordinate + 1) * (last + 2 * margin));
    return add_tap(std::nearbyint(from_edge / 2 - margin), 1);
  }
  const double below = std::floor(position);
  const double fraction = std::isinf(position) ? 0 : position - below;
  const int reach = op.mode == linear ? 1 : 2;
  for (int offset = 1 - reach; offset <= reach; ++offset) {
    const double distance = std::abs(offset - fraction);
    add_tap(below + offset, op.mode == linear ? 1 - distance : cubic_weight(distance));
  }
}

}  // namespace

Shapes GridSample::shapes(const Inputs& in) const {
  require_rank_from(in, 0, 3);
  require_rank(in, 1, in.rank(0));
  const Shape& grid = in.shape(1);
  agreed(grid[grid.rank() - 1], static_cast<int64_t>(grid.rank() - 2), "the grid's coordinates and the spatial axes");
  Dims dims{agreed(in.shape(0)[0], grid[0], "the batch sizes of the input and the grid"), in.shape(0)[1]};
  dims.insert(dims.end(), grid.dims().begin() + 1, grid.dims().end() - 1);
  return {dims};
}

std::string GridSample::attributes() const {
  return AttributeText()
      .choice("mode", mode, {"nearest", "linear", "cubic"}, Mode::linear)
      .choice("padding", padding, {"zeros", "border", "reflection"})
      .flag("align_corners", align_corners)
      .text();
}

void GridSample::evaluate(const Inputs& in, Outputs& out) const {
  const Ints& shape = in[0].shape();
  const int64_t channels = shape[1];
  const int64_t axes = std::ssize(shape) - 2;
  const int64_t plane = product(std::span(shape).subspan(2));
  const int64_t points = out[0].size() / (shape[0] * channels);
  const std::vector<double> x = to_reals(in[0]);
  const std::vector<double> grid = to_reals(in[1]);
  std::vector<double> y(out[0].size());
  SampleTaps taps;
  SampleTaps along;
  SampleTaps next;
  for (int64_t point = 0; point < shape[0] * points; ++point) {
    taps.assign(1, {0, 1});
    for (int64_t axis = 0; axis < axes; ++axis) {
      grid_taps(*this, grid[(point + 1) * axes - 1 - axis], shape[2 + axis], along);
      combine_taps(taps, along, shape[2 + axis], next);
      taps.swap(next);
    }
    const int64_t first = point / points * channels;
    for (int64_t c = first; c < first + channels; ++c)
      y[c * points + point % points] = blend_taps(x.data() + c * plane, taps);
  }
  store(out[0], 0, y.data(), std::ssize(y));
}

}  // namespace brink::ops
