#include "ops/vision/resize.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {
namespace {

enum Input : std::uint8_t { kData, kRoi, kScales, kSizes };
using Coordinates = Resize::Coordinates;
using Taps = SmallVector<Resize::Tap, 8>;

/// How one axis is resized.
struct Stretch {
  Dim size;
  /// Nothing where it is the ratio of the sizes, or not known.
  std::optional<double> scale = {};
  /// The position in the lists of scales, sizes and regions; nothing for an axis that is left alone.
  std::optional<size_t> entry = {};
};

/// Files mark a parameter that is not used by leaving it empty.
bool is_given(const Inputs& in, size_t input) { return in.has(input) && in.shape(input).element_count() != 0; }

int64_t checked_size(double size) {
  if (!(size >= 0 && size <= static_cast<double>(limits::kTensorBytes))) {
    throw InvalidModel("an axis cannot be resized to {}", size);
  }
  return static_cast<int64_t>(size);
}

Dim scaled_size(const Dim& size, double scale) {
  if (!(scale > 0)) throw InvalidModel("the scale {} is not positive", scale);
  if (scale == std::floor(scale)) return size * checked_size(scale);
  if (int exponent = 0; std::frexp(scale, &exponent) == 0.5) return floor_div(size, Dim(checked_size(1 / scale)));
  // In float, as runtimes do: 0.7F is below 0.7, yet 10 * 0.7F is 7.
  return size.is_known() ? checked_size(static_cast<float>(static_cast<double>(size.value()) * scale)) : Dim::unknown();
}

/// The one scale that makes every listed axis fit its size in the way that the policy asks.
std::optional<double> common_scale(const Resize& op, const Shape& x, const AxisList& axes, const Dims& sizes) {
  std::optional<double> scale;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!sizes[i].is_known() || !x[axes[i]].is_known()) return std::nullopt;
    const double own = static_cast<double>(sizes[i].value()) / static_cast<double>(x[axes[i]].value());
    if (!scale || (own < *scale) == (op.aspect_ratio == Resize::AspectRatio::not_larger)) scale = own;
  }
  return scale;
}

SmallVector<Stretch, 6> stretches_of(const Resize& op, const Inputs& in) {
  const Shape& x = in.shape(kData);
  const AxisList axes = distinct_axes(op.axes.empty() ? first_integers(x.rank()) : op.axes, x.rank());
  const auto count = static_cast<int64_t>(axes.size());
  const bool by_sizes = is_given(in, kSizes);
  if (by_sizes ? is_given(in, kScales) && in.shape(kScales).is_static() : !is_given(in, kScales)) {
    throw InvalidModel("a resize takes either scales or sizes");
  }
  require_shape(in, by_sizes ? kSizes : kScales, Shape{count});
  require_integer(in, kSizes);
  if (op.coordinates == Coordinates::tf_crop_and_resize && is_given(in, kRoi))
    require_shape(in, kRoi, Shape{2 * count});

  const auto sizes = by_sizes ? in.dims(kSizes) : std::nullopt;
  const bool keeps_ratio = op.aspect_ratio != Resize::AspectRatio::stretch;
  const auto common = sizes && keeps_ratio ? common_scale(op, x, axes, *sizes) : std::nullopt;
  SmallVector<Stretch, 6> stretches;
  for (const Dim& size : x.dims()) stretches.push_back({size});
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches[axes[i]];
    stretch.entry = i;
    if (!by_sizes && in.constant(kScales) != nullptr) {
      stretch.scale = real_at(in[kScales], static_cast<int64_t>(i));
      stretch.size = scaled_size(stretch.size, *stretch.scale);
    } else if (common) {
      stretch.scale = common;
      stretch.size = checked_size(std::floor(*common * static_cast<double>(stretch.size.value()) + 0.5));
    } else {
      stretch.size = sizes && !keeps_ratio ? (*sizes)[i] : Dim::unknown();
    }
  }
  return stretches;
}

bool is_untouched(const Resize& op, const Inputs& in, const Stretch& stretch, size_t axis) {
  if (!stretch.entry) return true;
  if (stretch.size != in.shape(kData)[axis] || stretch.scale.value_or(1) != 1) return false;
  if (op.coordinates != Coordinates::tf_crop_and_resize || !is_given(in, kRoi)) return true;
  const Tensor* roi = in.constant(kRoi);
  const auto entry = static_cast<int64_t>(*stretch.entry);
  return roi != nullptr && real_at(*roi, entry) == 0 && real_at(*roi, roi->size() / 2 + entry) == 1;
}

/// One axis of a static resize.
struct Mapping {
  double input;
  double output;
  std::optional<double> scale;
  double roi_start = 0;
  double roi_end = 1;

  /// The length before it is rounded to a whole size.
  double exact_output() const { return scale ? static_cast<float>(*scale * input) : output; }
  /// A given scale is a float near a ratio such as 1/3; a float quotient lands on the position that was meant. To pick
  /// the nearest, ONNX Runtime and OpenVINO make such a scale of the sizes too.
  double unscaled(double position, bool rounded) const {
    if (rounded && input < 0x1p22)
      return static_cast<float>(position / scale.value_or(static_cast<float>(output / input)));
    return scale ? position / *scale : position * input / output;
  }
};

double source_position(const Resize& op, const Mapping& map, double position) {
  const bool nearest = op.mode == Resize::Mode::nearest;
  const double centered = map.unscaled(position + 0.5, nearest) - 0.5;
  const double last = map.input - 1;
  switch (op.coordinates) {
    case Coordinates::half_pixel:
      return centered;
    case Coordinates::half_pixel_symmetric:
      return centered + map.input / 2 * (1 - map.output / map.exact_output());
    case Coordinates::pytorch_half_pixel:
      return map.output > 1 ? centered : 0;
    case Coordinates::align_corners:
      // The whole size, as in ONNX Runtime, OpenVINO and PyTorch: ONNX's Python reference alone misses the corner.
      return map.output > 1 ? position * last / (map.output - 1) : 0;
    case Coordinates::asymmetric:
      return map.unscaled(position, nearest);
    case Coordinates::tf_half_pixel_for_nn:
      return centered + 0.5;
    case Coordinates::tf_crop_and_resize:
      break;
  }
  const double fraction = map.output > 1 ? position / (map.output - 1) : 0.5;
  return (map.roi_start + fraction * (map.roi_end - map.roi_start)) * last;
}

double rounded(Resize::Rounding rounding, double position) {
  switch (rounding) {
    case Resize::Rounding::round_prefer_floor:
      return std::ceil(position - 0.5);
    case Resize::Rounding::round_prefer_ceil:
      return std::floor(position + 0.5);
    case Resize::Rounding::floor:
      return std::floor(position);
    case Resize::Rounding::ceil:
      break;
  }
  return std::ceil(position);
}

double filter_weight(const Resize& op, double distance) {
  const double d = std::abs(distance);
  if (op.mode == Resize::Mode::linear) return std::max(1 - d, 0.0);
  const double a = op.cubic_a;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

Taps taps_around(const Resize& op, const Mapping& map, double position) {
  const auto inside = [&](double index) { return static_cast<int64_t>(std::clamp(index, 0.0, map.input - 1)); };
  if (op.coordinates == Coordinates::tf_crop_and_resize && !(position >= 0 && position <= map.input - 1)) return {};
  if (op.mode == Resize::Mode::nearest) return {{inside(rounded(op.rounding, position)), 1}};

  // Antialiasing widens the filter by as much as the axis shrinks.
  const double width = op.antialias ? std::max(map.unscaled(1, false), 1.0) : 1;
  const double reach = (op.mode == Resize::Mode::linear ? 1 : 2) * width;
  Taps taps;
  double total = 0;
  for (double index = std::floor(position - reach) + 1; index < position + reach; ++index) {
    const double weight = filter_weight(op, (index - position) / width);
    if (weight == 0 || (op.exclude_outside && (index < 0 || index >= map.input))) continue;
    total += weight;
    if (taps.empty() || taps.back().index != inside(index)) taps.push_back({inside(index), 0});
    taps.back().weight += weight;
  }
  if (taps.empty()) return {{inside(position), 1}};
  for (Resize::Tap& tap : taps) tap.weight /= total;
  return taps;
}

/// Resizes one axis of a tensor of doubles.
Tensor blended(const Tensor& x, size_t axis, const std::vector<std::vector<Resize::Tap>>& taps, double outside) {
  Ints shape = x.shape();
  shape[axis] = std::ssize(taps);
  Tensor y(ElementType::f64, shape);
  const Lines lines(x.shape(), axis);
  const double* source = x.values<double>().data();
  double* target = y.values<double>().data();
  for (int64_t outer = 0; outer < lines.outer; ++outer, source += lines.length * lines.inner) {
    for (const auto& blend : taps) {
      if (blend.empty()) std::fill_n(target, lines.inner, outside);
      for (const auto& [index, weight] : blend) {
        for (int64_t i = 0; i < lines.inner; ++i) target[i] += weight * source[index * lines.inner + i];
      }
      target += lines.inner;
    }
  }
  return y;
}

}  // namespace

void Resize::visit_taps(const Inputs& in, size_t axis, void (*visit)(void* context, std::span<const Tap> taps),
                        void* context) const {
  const Stretch stretch = stretches_of(*this, in).at(axis);
  const int64_t input = in.shape(kData)[axis].value();
  const int64_t output = stretch.size.value();
  if (input == 0 && output > 0) throw InvalidModel("an empty axis cannot be resized to {}", output);
  Mapping map{static_cast<double>(input), static_cast<double>(output), stretch.scale};
  const bool untouched = is_untouched(*this, in, stretch, axis);
  if (!untouched && coordinates == Coordinates::tf_crop_and_resize && is_given(in, kRoi)) {
    const auto entry = static_cast<int64_t>(*stretch.entry);
    map.roi_start = real_at(in[kRoi], entry);
    map.roi_end = real_at(in[kRoi], in[kRoi].size() / 2 + entry);
  }
  for (int64_t i = 0; i < output; ++i) {
    const Taps taps =
        untouched ? Taps{{i, 1}} : taps_around(*this, map, source_position(*this, map, static_cast<double>(i)));
    visit(context, taps);
  }
}

std::vector<std::vector<Resize::Tap>> Resize::taps(const Inputs& in, size_t axis) const {
  std::vector<std::vector<Tap>> result;
  for_each_output(in, axis, [&](std::span<const Tap> blend) { result.emplace_back(blend.begin(), blend.end()); });
  return result;
}

Shapes Resize::shapes(const Inputs& in) const {
  Dims dims;
  for (const Stretch& stretch : stretches_of(*this, in)) dims.push_back(stretch.size);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (in.shape(kData)[axis] == 0 && all_known(dims) && provably_at_most(1, Shape(dims).element_count())) {
      throw InvalidModel("an empty axis cannot be resized to {}", dims[axis]);
    }
  }
  return {dims};
}

std::optional<size_t> Resize::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  return axis_if(input == kData && is_untouched(*this, in, stretches_of(*this, in).at(axis), axis), axis);
}

Dim Resize::flops(const Inputs& in, const Shapes& out) const {
  if (mode == Mode::nearest) return 0;
  Dim total = out[0].element_count() * 2;
  for (size_t axis = 0; axis < in.rank(kData); ++axis) {
    if (!carried_axis(in, kData, axis)) total = total * (mode == Mode::linear ? 2 : 4);
  }
  return total;
}

size_t Resize::permutable_inputs(const Inputs& in) const {
  return is_list_or_absent(in, kRoi) && is_list_or_absent(in, kScales) && is_list_or_absent(in, kSizes) ? 1 : 0;
}

void Resize::permute_axes(AxisPermutation& permutation) {
  axes = permutation.moved(axes);
  if (!axes.empty()) return;
  for (const size_t input : {kRoi, kScales, kSizes}) permutation.reorder(input);
}

QuantizationRole Resize::quantization_role() const {
  if (mode == Mode::nearest && coordinates != Coordinates::tf_crop_and_resize)
    return {QuantizationRole::Kind::selection};
  return {.kind = QuantizationRole::Kind::function, .operands = 1};
}

std::string Resize::attributes() const {
  return AttributeText()
      .choice("mode", mode, {"nearest", "linear", "cubic"})
      .choice("coordinates", coordinates,
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
               "tf_half_pixel_for_nn", "tf_crop_and_resize"})
      .choice("rounding", rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})
      .add("axes", axes, {})
      .choice("aspect_ratio", aspect_ratio, {"stretch", "not_larger", "not_smaller"})
      .add("cubic_a", cubic_a, Resize{}.cubic_a)
      .flag("exclude_outside", exclude_outside)
      .flag("antialias", antialias)
      .add("extrapolation_value", extrapolation_value, 0)
      .text();
}

void Resize::evaluate(const Inputs& in, Outputs& out) const {
  const ElementType type = in.element(kData);
  Tensor y = mode == Mode::nearest ? in[kData] : converted(in[kData], ElementType::f64);
  for (size_t axis = 0; axis < y.rank(); ++axis) {
    if (carried_axis(in, kData, axis)) continue;
    if (mode != Mode::nearest) {
      y = blended(y, axis, taps(in, axis), extrapolation_value);
      continue;
    }
    Ints indices;
    for (const auto& blend : taps(in, axis)) indices.push_back(blend.empty() ? -1 : blend[0].index);
    y = take_along(y, axis, indices, filled(type, {}, extrapolation_value));
  }
  if (mode == Mode::nearest || is_float(type)) return out.set(0, converted(y, type));
  const double low = real_at(lowest_value(type), 0);
  const double high = real_at(highest_value(type), 0);
  map_elements<double>(y, out[0], [&](double value) { return std::clamp(std::nearbyint(value), low, high); });
}

}  // namespace brink::ops
