#include <algorithm>

#include "base/errors.h"
#include "formats/common/composite/patches.h"
#include "formats/ir/pool_rounding.h"
#include "formats/ir/read/adaptive_pool.h"
#include "formats/ir/read/node_reader.h"
#include "formats/ir/spellings.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/roi_align.h"

// Convolution, pooling and resampling of [N, C, spatial...].
namespace brink::formats::ir {
namespace {

using namespace ops;
using B = Binary::Function;

Ints list_or(const NodeReader& n, std::string_view name, size_t length, int64_t fallback) {
  Ints values = n.data.integers(name);
  if (values.empty()) values.resize(length, fallback);
  if (values.size() != length) throw InvalidModel("its {} are {}, but it has {} spatial axes", name, values, length);
  return values;
}

Window window_of(const NodeReader& n, Ints kernel) {
  const size_t rank = kernel.size();
  Window window = Window::of(std::move(kernel));
  window.strides = list_or(n, "strides", rank, 1);
  window.dilations = list_or(n, "dilations", rank, 1);
  window.padding = n.data.choice("auto_pad", kPaddings, "explicit");
  if (window.padding == Window::Padding::given && n.data.word("auto_pad", "") != "valid") {
    window.pads_before = list_or(n, "pads_begin", rank, 0);
    window.pads_after = list_or(n, "pads_end", rank, 0);
  }
  return window;
}

struct Filter {
  ValueId weights;
  Window window;
  int64_t groups = 1;
};

/// A grouped layer's weights have a leading axis for the group, which merges with the next.
Filter filter_of(NodeReader& n, bool grouped) {
  const Shape& shape = n.b.shape(n[1]);
  const int64_t leading = grouped ? 3 : 2;
  if (std::ssize(shape.dims()) <= leading) throw InvalidModel("its weights {} have no spatial axes", shape);
  Ints kernel;
  for (size_t axis = leading; axis < shape.rank(); ++axis) kernel.push_back(shape[axis].known().value_or(1));
  if (!grouped) return {n[1], window_of(n, kernel)};
  const ValueId merged = joined_lists(n.b, {integers(n.b, {-1}), slice(n.b, shape_of(n.b, n[1]), 0, 2, INT64_MAX)});
  return {reshape(n.b, n[1], merged), window_of(n, kernel), shape[0].value()};
}

ValueId convolution(NodeReader& n) {
  const auto [weights, window, groups] = filter_of(n, n.layer.is("GroupConvolution"));
  if (has_open_kernel(n.b, weights)) return convolve_patches(n.b, n[0], weights, window, groups);
  return n.b.emit(Conv{window, groups}, {n[0], weights});
}

ValueId transposed_convolution(NodeReader& n) {
  Builder& b = n.b;
  auto [weights, window, groups] = filter_of(n, n.layer.is("GroupConvolutionBackpropData"));
  const ValueId output_padding = integers(b, list_or(n, "output_padding", window.rank(), 0));
  const Window::Padding padding = std::exchange(window.padding, Window::Padding::given);
  window.check(b.shape(n[0]));
  ValueId before = integers(b, window.pads_before);
  ValueId after = sub(b, integers(b, window.pads_after), output_padding);
  if (n.has(2)) {
    // The output's sizes are given, and what the full result has beyond them is cropped.
    const ValueId excess = sub(b, full_transposed_sizes(b, n[0], kernel_spans(b, weights, window), window), n.list(2));
    if (padding != Window::Padding::given) {
      const ValueId total = binary(b, B::max, add(b, excess, output_padding), integers(b, {0}));
      before = div(b, add(b, total, integers(b, {padding == Window::Padding::same_upper ? 1 : 0})), integers(b, {2}));
    }
    after = sub(b, excess, before);
  }
  if (has_open_kernel(b, weights) || b.constant_value(before) == nullptr || b.constant_value(after) == nullptr) {
    return cropped_transposed(b, n[0], weights, window, groups, before, after);
  }
  window.pads_before = to_integers(*b.constant_value(before));
  window.pads_after = to_integers(*b.constant_value(after));
  return b.emit(ConvTranspose{window, groups}, {n[0], weights});
}

/// Its input may lack the batch axis.
ValueId columns_to_image(NodeReader& n) {
  const bool has_batch = n.b.rank(n[0]) != 2;
  const ValueId columns = has_batch ? n[0] : unsqueeze(n.b, n[0], {0});
  const ValueId y = fold_patches(n.b, columns, n.list(1), n.list(2), window_of(n, {1, 1}));
  return has_batch ? y : squeeze(n.b, y, {0});
}

enum class PoolRounding : std::uint8_t { floor, ceil, ceil_torch };

/// With `overhang_counts`, what the last window covers beyond the padding must become padding too.
Window pool_window(const NodeReader& n, bool overhang_counts) {
  constexpr Spelling<PoolRounding> kRoundings[] = {
      {"floor", PoolRounding::floor}, {"ceil", PoolRounding::ceil}, {"ceil_torch", PoolRounding::ceil_torch}};
  Window window = window_of(n, n.data.integers("kernel"));
  const PoolRounding rounding = n.data.choice("rounding_type", kRoundings, "floor");
  if (rounding == PoolRounding::floor || window.padding != Window::Padding::given) return window;
  window.check(n.b.shape(n[0]).is_ranked() ? n.b.shape(n[0]) : Shape::unknown(window.rank() + 2));

  const Window padded = with_overhang_as_padding(window, rounding == PoolRounding::ceil_torch);
  if (overhang_counts) return padded;
  window.ceil_mode = true;
  return rounding == PoolRounding::ceil_torch || ceil_modes_agree(window) ? window : padded;
}

/// Turns positions in all of x into positions among the axes from `axis` on.
ValueId positions_from_axis(Builder& b, ValueId positions, ValueId x, int64_t axis) {
  if (axis == 0) return positions;
  return binary(b, B::mod, positions,
                reduce(b, Reduce::Function::prod, slice(b, shape_of(b, x), 0, axis, INT64_MAX), {0}, false));
}

ValueIds max_pool(NodeReader& n) {
  const Window window = pool_window(n, false);
  if (!n.wants(1)) return {n.b.emit(MaxPool{window}, {n[0]})};
  const ValueIds y = n.b.emit_all(MaxPool{window, MaxPool::Indices::row_major}, {n[0]});
  const ValueId positions = positions_from_axis(n.b, y[1], n[0], n.data.integer("axis", 0));
  return {y[0], cast(n.b, positions, n.element("index_element_type", "i64"))};
}

ValueId average_pool(NodeReader& n) {
  const Window given = window_of(n, n.data.integers("kernel"));
  const bool is_padded = given.padding != Window::Padding::given || has_pads(given);
  const bool counts_padding = is_padded && !n.data.flag("exclude-pad", n.data.flag("exclude_pad"));
  return n.b.emit(AveragePool{pool_window(n, counts_padding), counts_padding}, {n[0]});
}

ValueId padded_for_resize(NodeReader& n) {
  Ints before = n.data.integers("pads_begin");
  Ints after = n.data.integers("pads_end");
  if (before == Ints(before.size(), 0) && after == Ints(after.size(), 0)) return n[0];
  before.resize(n.b.rank(n[0]));
  after.resize(before.size());
  before.insert(before.end(), after.begin(), after.end());
  return n.b.emit(Pad{}, {n[0], integers(n.b, before)});
}

/// The rounding "simple" goes up along the axes that shrink, and down along the rest.
ValueId resize_simply(Builder& b, Resize op, ValueId x, ValueId scales, ValueId sizes) {
  const Ints axes = op.axes.empty() ? first_integers(b.rank(x)) : op.axes;
  const auto targets = sizes ? b.fact(sizes).dims() : std::nullopt;
  if (sizes && (!targets || targets->size() != axes.size()))
    throw Unsupported("its sizes must follow from its input's");
  Ints growing, shrinking;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& size = b.shape(x)[Axis(axes[i]).in(b.rank(x))];
    if (sizes ? !provably_at_most(size, (*targets)[i]) && !provably_at_most((*targets)[i], size)
              : b.constant_value(scales) == nullptr) {
      throw Unsupported("it must be known whether it enlarges or shrinks, which {} may settle", Remedy::input_shape);
    }
    const bool grows = sizes ? provably_at_most(size, (*targets)[i])
                             : real_at(*b.constant_value(scales), static_cast<int64_t>(i)) >= 1;
    (grows ? growing : shrinking).push_back(static_cast<int64_t>(i));
  }
  for (const Ints* entries : {&shrinking, &growing}) {
    if (entries->empty()) continue;
    op.rounding = entries == &growing ? Resize::Rounding::floor : Resize::Rounding::ceil;
    op.axes = permuted(axes, *entries);
    const auto chosen = [&](ValueId list) { return list ? gather(b, list, integers(b, *entries)) : list; };
    x = b.emit(op, {x, {}, chosen(scales), chosen(sizes)});
  }
  return x;
}

/// An axis whose scale is too near 1 to change its size is copied.
ValueId effective_scales(Builder& b, const Ints& axes, ValueId x, ValueId scales) {
  if (b.constant_value(scales) == nullptr || !b.shape(x).is_ranked()) return scales;
  std::vector<double> values = to_reals(*b.constant_value(scales));
  for (size_t i = 0; i < std::min(values.size(), axes.empty() ? b.rank(x) : axes.size()); ++i) {
    const auto size = b.shape(x)[axes.empty() ? i : Axis(axes[i]).in(b.rank(x))].known();
    if (!size || *size == 0) continue;
    const auto length = static_cast<double>(*size);
    if (std::floor(static_cast<float>(length * values[i])) == length) values[i] = 1;
  }
  return b.constant(from_reals(b.element(scales), b.constant_value(scales)->shape(), values));
}

/// Pillow's modes go by the ratio of the whole sizes, even if they are given scales.
ValueId scaled_sizes(Builder& b, const Ints& axes, ValueId x, ValueId scales) {
  const ValueId sizes = axes.empty() ? shape_of(b, x) : gather(b, shape_of(b, x), integers(b, axes));
  return cast(b, mul(b, cast(b, sizes, b.element(scales)), scales), ElementType::i64);
}

ValueId interpolate(NodeReader& n) {
  constexpr Spelling<bool> kBySizes[] = {{"sizes", true}, {"scales", false}};
  Builder& b = n.b;
  const ValueId x = padded_for_resize(n);
  const std::string mode = n.data.word("mode");
  Resize op{.mode = n.data.choice("mode", kResizeModes), .cubic_a = n.data.real("cube_coeff", -0.75F)};
  // OpenVINO's CPU device reads this attribute for nothing else.
  if (mode == "linear" && n.data.flag("antialias") && b.rank(x) > 4) n.data.refuse("antialias");

  ValueId scales, sizes;
  if (n.opset < 4) {
    op.axes = n.data.integers("axes");
    sizes = n.list(1);
    const auto is_zero = [&](std::string_view pads) {
      return n.data.integers(pads) == Ints(n.data.integers(pads).size(), 0);
    };
    if (n.data.flag("align_corners", true)) {
      op.coordinates = Resize::Coordinates::align_corners;
    } else if (mode != "linear" || !is_zero("pads_begin") || !is_zero("pads_end") ||
               (b.rank(x) == 4 && op.axes == Ints{2, 3})) {
      op.coordinates = Resize::Coordinates::asymmetric;
    }
  } else {
    // Version 4 has an input each for sizes and scales, and version 11 one for either.
    const size_t scales_at = n.opset < 11 ? 2 : 1;
    if (n.data.choice("shape_calculation_mode", kBySizes)) {
      sizes = n.list(1);
    } else {
      scales = n[scales_at];
    }
    if (n.has(scales_at + 1)) op.axes = known_integers(b, n[scales_at + 1], "axes");
    op.antialias = op.exclude_outside = mode.ends_with("pillow");
    if (op.antialias) op.cubic_a = kPillowCubic;
    if (scales) scales = effective_scales(b, op.axes, x, scales);
    if (scales && op.antialias) sizes = scaled_sizes(b, op.axes, x, std::exchange(scales, {}));
    if (!op.antialias)
      op.coordinates = n.data.choice("coordinate_transformation_mode", kResizeCoordinates, "half_pixel");
  }
  if (op.mode == Resize::Mode::nearest) {
    if (n.opset < 4 || n.data.word("nearest_mode", "") == "simple") return resize_simply(b, op, x, scales, sizes);
    op.rounding = n.data.choice("nearest_mode", kResizeRoundings, "round_prefer_floor");
  }
  return b.emit(op, {x, {}, scales, sizes});
}

ValueId grid_sample(NodeReader& n) {
  return n.b.emit(GridSample{n.data.choice("mode", kSamplingModes, "bilinear"),
                             n.data.choice("padding_mode", kSamplingPaddings, "zeros"), n.data.flag("align_corners")},
                  {n[0], n[1]});
}

ValueId roi_align(NodeReader& n) {
  constexpr Spelling<bool> kShifted[] = {{"asymmetric", false}, {"half_pixel_for_nn", true}, {"half_pixel", true}};
  // IR's maximum is that of the blended points, and RoiAlign's is not.
  if (n.data.word("mode") != "avg") n.data.refuse("mode");
  const RoiAlign op{.height = n.data.integer("pooled_h"),
                    .width = n.data.integer("pooled_w"),
                    .sampling_ratio = n.data.integer("sampling_ratio"),
                    .spatial_scale = n.data.real("spatial_scale"),
                    .half_pixel = n.data.choice("aligned_mode", kShifted, "asymmetric")};
  const bool from_centres = n.data.word("aligned_mode", "") == "half_pixel";
  return n.b.emit(op, {n[0], from_centres ? add(n.b, n[1], scalar_like(n.b, n[1], 0.5)) : n[1], n.list(2)});
}

/// Each tap of the patch is a strided slice of the image, and becomes a group of channels.
ValueId image_patches(NodeReader& n) {
  constexpr int64_t kMostTaps = 4096;
  Builder& b = n.b;
  Window window = window_of(n, list_or(n, "sizes", 2, 1));
  window.dilations = list_or(n, "rates", 2, 1);
  window.check(b.shape(n[0]));
  if (product(window.kernel) > kMostTaps) throw Unsupported("brink takes patches of at most {} pixels", kMostTaps);
  const auto given = window.with_given_pads(b.shape(n[0]));
  if (!given) throw Unsupported("it needs an input of fixed size, which {} gives", Remedy::input_shape);
  const Ints &before = given->pads_before, &after = given->pads_after;
  const ValueId x = b.emit(Pad{}, {n[0], integers(b, {0, 0, before[0], before[1], 0, 0, after[0], after[1]})});
  const auto tap_along = [&](ValueId image, int64_t axis, int64_t tap) {
    const int64_t from_end = (window.kernel[axis] - 1 - tap) * window.dilations[axis];
    return slice(b, image, 2 + axis, tap * window.dilations[axis], from_end == 0 ? INT64_MAX : -from_end,
                 window.strides[axis]);
  };
  ValueIds taps;
  for (int64_t row = 0; row < window.kernel[0]; ++row) {
    const ValueId rows = tap_along(x, 0, row);
    for (int64_t column = 0; column < window.kernel[1]; ++column) taps.push_back(tap_along(rows, 1, column));
  }
  return concat(b, taps, 1);
}

}  // namespace

Translations layer_translations() {
  return {
      {"AdaptiveAvgPool", adaptive_pool},
      {"AdaptiveMaxPool", adaptive_pool},
      {"AvgPool", average_pool},
      {"Col2Im", columns_to_image},
      {"Convolution", convolution},
      {"ConvolutionBackpropData", transposed_convolution},
      {"ExtractImagePatches", image_patches},
      {"GridSample", grid_sample},
      {"GroupConvolution", convolution},
      {"GroupConvolutionBackpropData", transposed_convolution},
      {"Interpolate", interpolate},
      {"MaxPool", max_pool},
      {"ROIAlign", roi_align},
  };
}

}  // namespace brink::formats::ir
