#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/ir/pool_rounding.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/arithmetic.h"
#include "formats/ir/write/network_writer.h"
#include "ops/core/elements.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/roi_align.h"

// Convolution, pooling and resampling of [N, C, spatial...].
namespace brink::formats::ir {
namespace {

using namespace ops;

Attributes window_attributes(const Window& window) {
  if (window.rank() > 3) throw Unsupported("IR's windows have at most three spatial axes");
  return {{"strides", window.strides},
          {"dilations", window.dilations},
          {"pads_begin", window.pads_before},
          {"pads_end", window.pads_after},
          {"auto_pad", *spelling_of(window.padding, kPaddings)}};
}

/// A grouped layer's weights have a leading axis for the group.
Wire convolve(NodeWriter& n, Wire x, std::string_view type, const Window& window, int64_t groups, Attributes data) {
  if (groups == 1) return n.w.add(type, 1, {x, product_weights(n)}, std::move(data));
  Ints sizes{groups, -1, n.in.shape(1)[1].value()};
  sizes.insert(sizes.end(), window.kernel.begin(), window.kernel.end());
  return n.w.add(format("Group{}", type), 1, {x, n.w.reshape(product_weights(n), sizes)}, std::move(data));
}

Wire apart_from_padding(LayerList& w, Wire x) { return w.layer(w.behind_views(x)).is("Pad") ? w.opaque_copy(x) : x; }

Wire with_bias(NodeWriter& n, Wire y, size_t spatial_rank) {
  if (!n.has(2)) return y;
  n.w.port(y).shape = n.output().shape;
  Ints sizes(spatial_rank + 2, 1);
  sizes[1] = -1;
  return n.w.combine("Add", y, n.w.reshape(n[2], sizes));
}

Wires write_conv(NodeWriter& n, const Conv& op) {
  if (op.window.ceil_mode) throw Unsupported("IR's convolutions do not round their size up");
  return {with_bias(n, convolve(n, n[0], "Convolution", op.window, op.groups, window_attributes(op.window)),
                    op.window.rank())};
}

Wires write_conv_transpose(NodeWriter& n, const ConvTranspose& op) {
  // IR extends the result at the end only, and by less than a stride. Any more takes a Pad.
  Window window = op.with_given_pads();
  const size_t rank = window.rank();
  Ints output_padding(rank), before(rank + 2), after(rank + 2);
  for (size_t i = 0; i < rank; ++i) {
    const int64_t extension = std::max<int64_t>(-window.pads_after[i], 0);
    (extension < window.strides[i] ? output_padding[i] : after[i + 2]) = extension;
    before[i + 2] = std::max<int64_t>(-window.pads_before[i], 0);
    window.pads_before[i] += before[i + 2];
    window.pads_after[i] += extension;
  }
  Attributes data = window_attributes(window);
  data.add({"output_padding", output_padding});
  // OpenVINO would take a Pad into the layer's own pads, as if the stride were 1.
  const Wire x = apart_from_padding(n.w, n[0]);
  Wire y = convolve(n, x, "ConvolutionBackpropData", window, op.groups, data);
  if (before != Ints(rank + 2) || after != Ints(rank + 2)) y = n.w.zero_padded(y, before, after);
  return {with_bias(n, y, rank)};
}

/// The window, rounding down if that is known to give the same size.
Window simplest(const Window& window, const Shape& x) {
  Window rounded_down = window;
  rounded_down.ceil_mode = false;
  return window.ceil_mode && x.is_ranked() && rounded_down.output_sizes(x) == window.output_sizes(x) ? rounded_down
                                                                                                     : window;
}

struct Pooling {
  Attributes data;
  /// The earliest that has all that the window needs.
  int opset;
};

/// For a pool that padding does not change. So more of that can stand in for the rounding that came with opset 14.
Pooling pooling(Window window, int opset_with_dilations) {
  if (window.ceil_mode && !ceil_modes_agree(window)) window = with_overhang_as_padding(window, true);
  const bool dilated = window.dilations != Ints(window.rank(), 1);
  Pooling result{window_attributes(window), dilated ? opset_with_dilations : 1};
  result.data.add({"kernel", window.kernel});
  result.data.add({"rounding_type", window.ceil_mode ? "ceil" : "floor"});
  return result;
}

Wires max_pool_of(LayerList& w, Wire x, const Window& window, bool gives_positions) {
  // OpenVINO 2021.4 would take a Pad into the layer's own pads, whose zeros then never win.
  if (!w.has_opset(8)) x = apart_from_padding(w, x);
  auto [data, opset] = pooling(window, 8);
  if (opset == 1 && !gives_positions) return {w.add("MaxPool", 1, {x}, data)};
  data.add({"index_element_type", "i64"});
  data.add({"axis", 0});
  return w.add_all("MaxPool", 8, {x}, data, {w.element(x), ElementType::i64});
}

/// Along with positions, OpenVINO does not work out SAME padding for open sizes. So the input is padded first, and a
/// padded copy of its own positions translates those that the pool gives.
Wires max_pool_of_padded(NodeWriter& n, const Window& window) {
  LayerList& w = n.w;
  Ints strides{1, 1}, spans{1, 1};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    strides.push_back(window.strides[axis]);
    spans.push_back(window.span(axis));
  }
  const Wire sizes = w.shape_of(n[0]), one = w.integer(1);
  const Wire last = w.combine("Subtract", sizes, one);
  // The last window starts this far before the last element.
  const Wire behind = w.combine("FloorMod", last, w.integers(strides));
  const Wire total =
      w.combine("Maximum", w.combine("Subtract", w.combine("Subtract", w.integers(spans), one), behind), w.integer(0));
  const Wire before = short_quotient(
      w, window.padding == Window::Padding::same_lower ? w.combine("Add", total, one) : total, w.integer(2));
  const auto padded = [&](Wire x, Wire filler) {
    return w.add("Pad", 1, {x, before, w.combine("Subtract", total, before), filler}, {{"pad_mode", "constant"}});
  };
  Window plain = Window::of(window.kernel);
  plain.strides = window.strides;
  plain.dilations = window.dilations;
  const Wires pooled = max_pool_of(w, padded(n[0], w.constant(lowest_value(n.in.element(0)))), plain, true);
  const Wire count = w.add("ReduceProd", 1, {sizes, w.integers({0})}, {{"keep_dims", false}});
  const Wire positions = w.add("Reshape", 1, {w.range(w.integer(0), count, one), sizes}, {{"special_zero", false}});
  return {pooled[0], w.gather(w.reshape(padded(positions, w.integer(0)), {-1}), pooled[1], 0)};
}

Wires write_max_pool(NodeWriter& n, const MaxPool& op) {
  if (op.indices == MaxPool::Indices::column_major) throw Unsupported("IR gives positions in row-major order only");
  const bool gives_positions = op.indices != MaxPool::Indices::none;
  const auto window = gives_positions ? op.window.with_given_pads(n.in.shape(0)) : op.window;
  if (!window) return max_pool_of_padded(n, op.window);
  return max_pool_of(n.w, n[0], simplest(*window, n.in.shape(0)), gives_positions);
}

Wire average(LayerList& w, Wire x, const Window& window, bool counts_padding) {
  auto [data, opset] = pooling(window, 16);
  data.add({"exclude-pad", !counts_padding});
  return w.add("AvgPool", opset, {x}, data);
}

Wires write_average_pool(NodeWriter& n, const AveragePool& op) {
  LayerList& w = n.w;
  const Window window = simplest(op.window, n.in.shape(0));
  if (!op.count_padding || !window.ceil_mode) return {average(w, n[0], window, op.count_padding)};
  if (!has_pads(window)) return {average(w, n[0], window, false)};

  // Dividing by the share of each window that lies within the padded input takes the overhang out of the count.
  const Window extended = with_overhang_as_padding(window, true);
  Window overhang = extended;
  Ints axes, margins;
  for (size_t i = 0; i < window.rank(); ++i) {
    axes.push_back(static_cast<int64_t>(i) + 2);
    margins.push_back(window.pads_before[i] + window.pads_after[i]);
    overhang.pads_before[i] = 0;
    overhang.pads_after[i] -= window.pads_after[i];
  }
  const Wire sizes = w.combine("Add", w.take(w.shape_of(n[0]), axes, 0), w.integers(margins));
  const Wire ones = w.repeat(w.scalar_like(n[0], 1), w.concat({w.integers({1, 1}), sizes}, 0));
  return {w.combine("Divide", average(w, n[0], extended, true), average(w, ones, overhang, true))};
}

/// Resamples one axis as a weighted sum of gathered positions.
Wire blend(NodeWriter& n, const Resize& op, Wire x, size_t axis) {
  LayerList& w = n.w;
  const auto taps = op.taps(n.in, axis);
  const auto is_copy = [](const std::vector<Resize::Tap>& list) { return list.size() == 1; };
  if (std::all_of(taps.begin(), taps.end(), is_copy)) {
    Ints sources;
    for (const auto& list : taps) sources.push_back(list[0].index);
    return w.take(x, sources, static_cast<int64_t>(axis));
  }
  size_t width = 1;
  for (const auto& list : taps) width = std::max(width, list.size());
  Ints positions(taps.size() * width);
  std::vector<double> weights(positions.size()), outside(taps.size());
  for (size_t i = 0; i < taps.size(); ++i) {
    if (taps[i].empty()) outside[i] = op.extrapolation_value;
    for (size_t j = 0; j < taps[i].size(); ++j) {
      positions[i * width + j] = taps[i][j].index;
      weights[i * width + j] = taps[i][j].weight;
    }
  }
  const auto along = [&](Ints sizes, const std::vector<double>& values) {
    sizes.resize(sizes.size() + n.in.rank(0) - axis - 1, 1);
    return w.constant(from_reals(w.element(x), sizes, values));
  };
  const Ints grid{std::ssize(taps), static_cast<int64_t>(width)};
  const auto at = static_cast<int64_t>(axis);
  x = w.gather(x, w.constant(from_integers(ElementType::i64, grid, positions)), at);
  x = w.add("ReduceSum", 1, {w.combine("Multiply", x, along(grid, weights)), w.integers({at + 1})},
            {{"keep_dims", false}});
  return outside == std::vector<double>(taps.size()) ? x : w.combine("Add", x, along({grid[0]}, outside));
}

/// The axes along which a Resize changes something, or may.
Ints resized_axes(const NodeWriter& n, const Resize& op) {
  Ints axes;
  for (size_t axis = 0; axis < n.in.rank(0); ++axis) {
    if (!op.carried_axis(n.in, 0, axis)) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

/// For what Interpolate lacks. The weights are worked out here, so the resized axes must be of fixed size.
Wire resized_by_taps(NodeWriter& n, const Resize& op, Wire x) {
  bool fixed = n.in.all_ranked();
  for (size_t i = 1; i < n.in.size(); ++i) fixed = fixed && (!n.has(i) || n.in.constant(i) != nullptr);
  for (const int64_t axis : fixed ? resized_axes(n, op) : Ints()) {
    fixed = fixed && n.in.shape(0)[axis].is_known();
    if (fixed) x = blend(n, op, x, axis);
  }
  if (fixed) return x;
  throw Unsupported("IR has this kind of resizing only with constant parameters, and sizes that {} fixes",
                    Remedy::input_shape);
}

/// Interpolate resizes the spatial axes, and only the last two cubically.
int64_t first_resizable_axis(const NodeWriter& n, const Resize& op, bool channels_last) {
  const auto rank = static_cast<int64_t>(n.in.rank(0));
  return channels_last ? 1 : op.mode == Resize::Mode::cubic ? rank - 2 : rank > 3 ? 2 : 0;
}

/// Whether Interpolate gets the axes right as they lie. It takes at most five, and copies an axis whose size stays,
/// whatever the scale.
bool suits_interpolate(const NodeWriter& n, const Resize& op, bool by_sizes, bool channels_last) {
  if (!n.in.all_ranked()) return true;
  const auto rank = static_cast<int64_t>(n.in.rank(0));
  const int64_t first = first_resizable_axis(n, op, channels_last);
  const int64_t end = channels_last ? 3 : rank;
  const Ints axes = resized_axes(n, op);
  return rank <= 5 && std::all_of(axes.begin(), axes.end(), [&](int64_t axis) {
           const Dim &from = n.in.shape(0)[axis], &to = n.output().shape[axis];
           if (from == to) return false;
           // A list for all the axes has an entry for the batch too, which may not be known to be its size.
           const bool may_stay =
               op.axes.empty() && (by_sizes || n.in.constant(2) == nullptr) && !provably_different(from, to);
           return (axis >= first && axis < end) ||
                  (may_stay && axis < (axes.back() + 1 == rank ? std::min<int64_t>(first, 2) : 1));
         });
}

/// `x`, once OpenVINO has made sure that `amounts` leaves an axis alone, which its Interpolate cannot resize.
Wire required_to_stay(NodeWriter& n, Wire x, Wire amounts, int64_t axis) {
  LayerList& w = n.w;
  const Wire amount = w.reshape(w.take(amounts, {axis}, 0), {});
  const Wire neutral = is_float(w.element(amount)) ? w.scalar_like(amount, 1) : w.reshape(n.size(0, axis), {});
  const Wire changes = w.convert(w.combine("NotEqual", amount, neutral, ElementType::boolean), ElementType::i64);
  // The range is [0, 1], or else too long for the product. OpenVINO does not check the sizes of a Reshape itself.
  const Wire range = w.range(w.integer(0), w.combine("Add", changes, w.integer(2)), w.integer(1));
  const Wire zeros = w.combine("Multiply", range, w.integers({1, 0}));
  w.layer(zeros).name += axis == 0 ? "/cannot_resize_the_batch" : "/cannot_resize_the_channels";
  Wires sizes(n.in.rank(0), w.integers({0}));
  sizes[axis] = w.add("ReduceSum", 1, {zeros, w.integers({0})}, {{"keep_dims", true}});
  return w.add("Reshape", 1, {x, w.concat(sizes, 0)}, {{"special_zero", true}, {kWorkaround, kWorkaroundVersion}});
}

/// Interpolate of opset 4 takes both sizes and scales. This is the list that it is told to ignore, yet true where that
/// is known, for a device that reads it all the same.
Wire unused_amounts(NodeWriter& n, const Ints& axes, bool by_sizes) {
  std::vector<double> amounts(axes.size(), 1);
  for (size_t i = 0; i < axes.size() && n.in.all_ranked(); ++i) {
    const auto from = n.in.shape(0)[axes[i]].known(), to = n.output().shape[axes[i]].known();
    if (from > 0 && to) amounts[i] = static_cast<double>(*to) / static_cast<double>(by_sizes ? *from : 1);
  }
  return n.w.constant(from_reals(by_sizes ? ElementType::f32 : ElementType::i64, {std::ssize(axes)}, amounts));
}

Wire interpolated(NodeWriter& n, const Resize& op, Wire x) {
  LayerList& w = n.w;
  const bool by_sizes = n.has(3) && n.in.shape(3) != Shape{0};
  const size_t target = by_sizes ? 3 : 2;
  Ints axes = op.axes.empty() ? first_integers(n.in.shape(target).element_count().value()) : op.axes;
  for (int64_t& axis : axes) axis += axis < 0 ? static_cast<int64_t>(n.in.rank(0)) : 0;
  const auto coordinates = spelling_of(op.coordinates, kResizeCoordinates);
  const bool is_cubic = op.mode == Resize::Mode::cubic;
  const bool is_image = n.in.shape(0).is_ranked() && n.in.rank(0) == 4;
  // Plain linear weights come out the same whether the edge repeats or the outside is excluded.
  const bool filters = op.mode != Resize::Mode::nearest && (op.antialias || (op.exclude_outside && is_cubic));
  const bool like_pillow = filters && op.antialias && op.exclude_outside && by_sizes && is_image &&
                           axes == Ints{2, 3} && op.coordinates == Resize::Coordinates::half_pixel &&
                           (!is_cubic || op.cubic_a == kPillowCubic) && w.has_opset(11);
  const bool transposes = !suits_interpolate(n, op, by_sizes, false);
  if (!coordinates || (filters && !like_pillow) || (by_sizes && op.aspect_ratio != Resize::AspectRatio::stretch) ||
      (transposes && !(is_image && suits_interpolate(n, op, by_sizes, true)))) {
    return resized_by_taps(n, op, x);
  }
  Wire amounts = w.convert(n[target], by_sizes ? ElementType::i64 : ElementType::f32);
  for (const int64_t axis : n.in.all_ranked() ? resized_axes(n, op) : Ints()) {
    if (axis < first_resizable_axis(n, op, transposes)) x = required_to_stay(n, x, amounts, axis);
  }
  Wire unused = unused_amounts(n, axes, by_sizes);
  if (transposes) {
    x = w.transpose(x, {0, 3, 1, 2});
    // The entries for the batch if it may change, and for the height and the width, which are the last axes now.
    Ints entries(op.carried_axis(n.in, 0, 0) ? 0 : 1), moved = entries;
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      if (axes[i] != 1 && axes[i] != 2) continue;
      entries.push_back(i);
      moved.push_back(axes[i] + 1);
    }
    amounts = w.take(amounts, entries, 0);
    unused = w.take(unused, entries, 0);
    axes = moved;
  }
  const std::string_view pillow_mode = is_cubic ? "bicubic_pillow" : "bilinear_pillow";
  Wires inputs{x, amounts, w.integers(axes)};
  if (!like_pillow) inputs.insert(inputs.begin() + (by_sizes ? 2 : 1), unused);
  const Wire y = w.add("Interpolate", like_pillow ? 11 : 4, inputs,
                       {{"mode", like_pillow ? pillow_mode : *spelling_of(op.mode, kResizeModes)},
                        {"shape_calculation_mode", by_sizes ? "sizes" : "scales"},
                        {"coordinate_transformation_mode", *coordinates},
                        {"nearest_mode", *spelling_of(op.rounding, kResizeRoundings)},
                        {"antialias", false},
                        {"pads_begin", 0},
                        {"pads_end", 0},
                        {"cube_coeff", op.cubic_a}});
  return transposes ? w.transpose(y, {0, 2, 3, 1}) : y;
}

/// OpenVINO resizes few integer types, and does not round them all to the nearest. So integers go through f32.
Wires write_resize(NodeWriter& n, const Resize& op) {
  LayerList& w = n.w;
  const ElementType type = n.output().element;
  const bool blends = op.mode != Resize::Mode::nearest;
  const bool is_byte = type == ElementType::i8 || (type == ElementType::u8 && w.has_opset(8));
  if (is_float(type) || (is_byte && !blends && op.coordinates != Resize::Coordinates::tf_crop_and_resize))
    return {interpolated(n, op, n[0])};
  Wire y = interpolated(n, op, w.convert(n[0], ElementType::f32));
  if (blends) {
    y = w.add("Clamp", 1, {w.add("Round", 5, {y}, {{"mode", "half_to_even"}})},
              {{"min", real_at(lowest_value(type), 0)}, {"max", real_at(highest_value(type), 0)}});
  }
  return {w.convert(y, type)};
}

Wires write_grid_sample(NodeWriter& n, const GridSample& op) {
  if (n.in.shape(0).is_ranked() && n.in.rank(0) != 4) throw Unsupported("IR samples images of two spatial axes only");
  return {n.w.add("GridSample", 9, {n[0], n[1]},
                  {{"align_corners", op.align_corners},
                   {"mode", *spelling_of(op.mode, kSamplingModes)},
                   {"padding_mode", *spelling_of(op.padding, kSamplingPaddings)}})};
}

Wires write_roi_align(NodeWriter& n, const RoiAlign& op) {
  if (op.takes_maximum)
    throw Unsupported("IR takes the maximum of the blended points, not of their weighted neighbours");
  Attributes data{{"pooled_h", op.height},
                  {"pooled_w", op.width},
                  {"sampling_ratio", op.sampling_ratio},
                  {"spatial_scale", op.spatial_scale},
                  {"mode", "avg"}};
  if (op.half_pixel) data.add({"aligned_mode", "half_pixel_for_nn"});
  return {n.w.add("ROIAlign", op.half_pixel ? 9 : 3, {n[0], n[1], n[2]}, data)};
}

}  // namespace

Wires write_layers(NodeWriter& n) {
  return write_with(n, write_conv, write_conv_transpose, write_max_pool, write_average_pool, write_resize,
                    write_grid_sample, write_roi_align);
}

}  // namespace brink::formats::ir
