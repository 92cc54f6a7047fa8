#include "ops/vision/sampling.h"

#include <cmath>

#include "base/errors.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

struct Tap {
  int64_t index;
  double weight;
};
using SampleTaps = std::vector<Tap>;

/// The taps of a plane that has one more axis, of that size, at its end.
void combine(const SampleTaps& outer, const SampleTaps& inner, int64_t size, SampleTaps& result) {
  result.clear();
  for (const Tap& a : outer) {
    for (const Tap& b : inner) result.push_back({a.index * size + b.index, a.weight * b.weight});
  }
}

double blend(const double* plane, const SampleTaps& taps) {
  double sum = 0;
  for (const Tap& tap : taps) sum += plane[tap.index] * tap.weight;
  return sum;
}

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
  if (!op.takes_maximum) return blend(plane, taps) * kTapsPerPoint / static_cast<double>(taps.size());
  double largest = -HUGE_VAL;
  for (const Tap& tap : taps) largest = std::max(largest, plane[tap.index] * tap.weight);
  return largest;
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
      combine(taps, along, shape[2 + axis], next);
      taps.swap(next);
    }
    const int64_t first = point / points * channels;
    for (int64_t c = first; c < first + channels; ++c)
      y[c * points + point % points] = blend(x.data() + c * plane, taps);
  }
  store(out[0], 0, y.data(), std::ssize(y));
}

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
  return {Shape{agreed(in.shape(1)[0], in.shape(2)[0], "the numbers of boxes"), in.shape(0)[1], height, width}};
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
      combine(rows[cell / width], columns[cell % width], shape[3], taps);
      for (int64_t c = 0; c < channels; ++c) {
        y[(box * channels + c) * cells + cell] = pooled(*this, &x[(first + c) * shape[2] * shape[3]], taps);
      }
    }
  }
  store(out[0], 0, y.data(), std::ssize(y));
}

}  // namespace brink::ops
