// The layers of two-stage detectors, spelled out so that every device and writer has them. A region is a row of five
// numbers: its sample, and its left, top, right and bottom. A row that starts with -1 ends the list.
#include <cmath>

#include "formats/common/tf_ops/tf_ops.h"
#include "formats/ir/read/node_reader.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/matmul.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/reduction/cumsum.h"

namespace brink::formats::ir {
namespace {

using namespace ops;
using U = Unary::Function;
using B = Binary::Function;

ValueId plus(Builder& b, ValueId x, double term) { return add(b, x, scalar_like(b, x, term)); }
ValueId at_least(Builder& b, ValueId x, double least) { return binary(b, B::max, x, scalar_like(b, x, least)); }
ValueId up_to(Builder& b, ValueId x, ValueId most) { return at_least(b, binary(b, B::min, x, most), 0); }
ValueId as_reals(Builder& b, ValueId x) { return cast(b, x, ElementType::f32); }
ValueId real_steps(Builder& b, ValueId count) { return as_reals(b, count_up(b, count)); }
ValueId regrouped(Builder& b, ValueId x, const Ints& sizes) { return b.emit(Reshape{true}, {x, integers(b, sizes)}); }

int64_t positive_attribute(const NodeReader& n, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int64_t value = n.data.integer(name, fallback);
  if (value < 1 || value > INT32_MAX) throw InvalidModel("its {} is {}", name, value);
  return value;
}

/// The low and the high corners of the anchors in the first cell, each [anchors, 2].
std::array<ValueId, 2> anchor_corners(NodeReader& n, bool like_tensorflow) {
  constexpr size_t kMostAnchors = 4096;
  const std::vector<float> ratios = n.data.reals("ratio"), scales = n.data.reals("scale");
  const size_t count = ratios.size() * scales.size();
  if (count == 0 || count > kMostAnchors) throw InvalidModel("its ratios and scales make {} anchors", count);
  const float base = n.data.real("base_size");
  const float pixel = like_tensorflow ? 0 : 1;
  const float centre = like_tensorflow ? 0 : (base - 1) / 2;
  const auto whole = [&](float size) { return like_tensorflow ? size : std::round(size); };
  std::vector<double> low, high;
  for (const float ratio : ratios) {
    const float width = whole(std::sqrt(base * base / ratio));
    for (const float scale : scales) {
      for (const float side : {width, whole(width * ratio)}) {
        low.push_back(centre - (side * scale - pixel) / 2);
        high.push_back(centre + (side * scale - pixel) / 2);
      }
    }
  }
  const Ints sizes{static_cast<int64_t>(count), 2};
  return {n.b.constant(from_reals(ElementType::f32, sizes, low)),
          n.b.constant(from_reals(ElementType::f32, sizes, high))};
}

/// The position of each cell of a feature map, as [H, W, 1, 2]: column and row, or with `rows_first` the reverse.
ValueId cell_positions(Builder& b, ValueId x, bool rows_first) {
  const auto along = [&](int64_t axis, bool is_first) {
    const ValueId unit = b.constant(Tensor::of<float>({2}, {is_first ? 1.0F : 0.0F, is_first ? 0.0F : 1.0F}));
    return mul(b, lay_along(b, real_steps(b, size_of_axis(b, x, axis)), axis - 2, 4), unit);
  };
  return add(b, along(2, rows_first), along(3, !rows_first));
}

/// Moves the anchors of every cell, and keeps the best that do not overlap. Caffe's boxes include their last pixel.
/// TensorFlow's do not, and have y before x.
ValueIds proposal(NodeReader& n) {
  constexpr Spelling<bool> kLikeTensorFlow[] = {{"", false}, {"caffe", false}, {"tensorflow", true}};
  Builder& b = n.b;
  if (n.data.flag("for_deformable")) n.data.refuse("for_deformable");
  const bool like_tensorflow = n.data.choice("framework", kLikeTensorFlow, "");
  const double pixel = like_tensorflow ? 0 : 1;
  const auto [first_low, first_high] = anchor_corners(n, like_tensorflow);
  const int64_t anchors = b.shape(first_low)[0].value();

  // The image's height and width, and then one scale or one for each.
  const ValueId info = reshape(b, as_reals(b, n[2]), Ints{-1});
  const bool has_two_scales = b.shape(n[2])[b.rank(n[2]) - 1].known().value_or(3) > 3;
  const ValueId limits = gather(b, info, integers(b, like_tensorflow ? Ints{0, 1} : Ints{1, 0}));
  const ValueId least = scaled(b, gather(b, info, integers(b, {has_two_scales ? 3 : 2, 2})), n.data.real("min_size"));

  const ValueId cells = scaled(b, cell_positions(b, n[0], like_tensorflow), n.data.real("feat_stride"));
  const auto in_every_cell = [&](ValueId corners) {
    corners = reshape(b, add(b, cells, corners), Ints{-1, 2});
    return like_tensorflow ? up_to(b, corners, limits) : corners;
  };
  const ValueId anchor_low = in_every_cell(first_low);
  const ValueId anchor_sizes = plus(b, sub(b, in_every_cell(first_high), anchor_low), pixel);
  const ValueId deltas = regrouped(b, to_channels_last(b, n[1], 4), {0, -1, 4});
  const auto delta = [&](int64_t first, std::string_view scale) {
    return div(b, slice(b, deltas, 2, first, first + 2), scalar_like(b, deltas, n.data.real(scale, 1)));
  };
  const ValueId centres =
      add(b, mul(b, delta(0, "box_coordinate_scale"), anchor_sizes), add(b, anchor_low, scaled(b, anchor_sizes, 0.5)));
  const ValueId halves = scaled(b, mul(b, unary(b, U::exp, delta(2, "box_size_scale")), anchor_sizes), 0.5);
  ValueId low = sub(b, centres, halves), high = add(b, centres, halves);
  if (n.data.flag("clip_before_nms", true)) {
    for (ValueId* corner : {&low, &high}) *corner = up_to(b, *corner, plus(b, limits, -pixel));
  }

  // A box that is too small stays, with a score of 0.
  const ValueId large = as_reals(b, binary(b, B::less_or_equal, least, plus(b, sub(b, high, low), pixel)));
  const ValueId objectness = regrouped(b, to_channels_last(b, slice(b, n[0], 1, anchors, INT64_MAX), 4), {0, -1});
  const ValueId scores = mul(b, objectness, reduce(b, Reduce::Function::min, large, {2}, false));
  const ValueId count =
      binary(b, B::min, size_of_axis(b, scores, 1), integers(b, {positive_attribute(n, "pre_nms_topn")}));
  const ValueIds best = b.emit_all(TopK{}, {scores, count});
  const ValueId boxes = b.emit(GatherND{1}, {concat(b, {low, high}, 2), unsqueeze(b, best[1], {2})});

  // Suppression goes by rank, which no threshold cuts off and which has no ties.
  const ValueId ranks = fill(b, sub(b, as_reals(b, count), real_steps(b, count)), shape_of(b, best[0]));
  const int64_t most = positive_attribute(n, "post_nms_topn");
  const ValueId last_pixel = b.constant(from_reals(ElementType::f32, {4}, std::array{0.0, 0.0, pixel, pixel}));
  const tf_ops::Detections kept = tf_ops::best_detections(b, add(b, boxes, last_pixel), unsqueeze(b, ranks, {1}),
                                                          {most, most, n.data.real("nms_thresh"), 0});
  ValueId corners = tf_ops::detected_rows(b, boxes, kept);
  const ValueId both_limits = concat(b, {limits, limits}, 0);
  if (n.data.flag("clip_after_nms")) corners = up_to(b, corners, both_limits);
  if (n.data.flag("normalize")) corners = div(b, corners, both_limits);

  const ValueId valid = as_reals(b, kept.valid);
  const ValueId follows_valid =
      slice(b, b.emit(Pad{}, {valid, integers(b, {0, 1, 0, 0}), scalar_like(b, valid, 1)}), 1, 0, -1);
  const ValueId samples = unsqueeze(b, real_steps(b, size_of_axis(b, scores, 0)), {1});
  const ValueId marks = add(b, mul(b, valid, samples), sub(b, valid, follows_valid));
  return {reshape(b, concat(b, {unsqueeze(b, marks, {2}), corners}, 2), Ints{-1, 5}),
          reshape(b, tf_ops::detected_rows(b, unsqueeze(b, best[0], {2}), kept), Ints{-1})};
}

/// Input 1 of a pooling layer. Each part is [regions, 1].
class Regions {
 public:
  explicit Regions(NodeReader& n) : b_(n.b), rows_(reshape(n.b, as_reals(n.b, n[1]), Ints{-1, 5})) {
    if (b_.rank(n[0]) != 4) throw InvalidModel("its input is {}, but it needs 4 axes", b_.shape(n[0]));
    const ValueId ends = as_reals(b_, binary(b_, B::equal, column(0), scalar_like(b_, rows_, -1)));
    const ValueId passed = b_.emit(CumSum{}, {ends, scalar(b_, ElementType::i64, 0)});
    is_listed_ = binary(b_, B::equal, passed, scalar_like(b_, passed, 0));
    rows_ = where(b_, is_listed_, rows_, scalar_like(b_, rows_, 0));
  }

  ValueId sample() const { return cast(b_, column(0), ElementType::i64); }
  // Along axis 2 or 3 of the feature map.
  ValueId start(int64_t axis) const { return column(4 - axis); }
  ValueId end(int64_t axis) const { return column(6 - axis); }

  /// Turns [regions, height, width, C] into the layer's result, with zeros after the list and where `has_pixels`,
  /// [regions, height, width], is false.
  ValueId result(ValueId pooled, ValueId has_pixels = {}) const {
    ValueId keeps = unsqueeze(b_, is_listed_, {2});
    if (has_pixels) keeps = binary(b_, B::logical_and, keeps, has_pixels);
    return to_channels_first(b_, where(b_, unsqueeze(b_, keeps, {3}), pooled, scalar_like(b_, pooled, 0)), 4);
  }

 private:
  ValueId column(int64_t index) const { return slice(b_, rows_, 1, index, index + 1); }

  Builder& b_;
  ValueId rows_;
  ValueId is_listed_;
};

/// The two positions along one axis that each bin reads, [regions, bins] or more.
struct BinTaps {
  std::array<ValueId, 2> positions;
  ValueId is_inside;
};

/// The pixels of `map`, [planes, H, W, C], as [regions..., rows, columns, C].
ValueId pixels_at(Builder& b, ValueId map, ValueId planes, ValueId rows, ValueId columns) {
  const ValueId lines = add(b, mul(b, planes, size_of_axis(b, map, 1)), rows);
  const ValueId places =
      add(b, unsqueeze(b, mul(b, lines, size_of_axis(b, map, 2)), {-1}), unsqueeze(b, columns, {-2}));
  return gather(b, reshape(b, map, joined_lists(b, {integers(b, {-1}), size_of_axis(b, map, 3)})), places);
}

ValueId both_inside(Builder& b, const BinTaps& rows, const BinTaps& columns) {
  return binary(b, B::logical_and, unsqueeze(b, rows.is_inside, {-1}), unsqueeze(b, columns.is_inside, {-2}));
}

/// Appends to `map`, along one axis, its maxima over runs of 2, 4, 8... positions. Two such runs cover any bin, so the
/// work does not grow with the regions' sizes.
BinTaps runs_of_bins(NodeReader& n, const Regions& regions, ValueId& map, int64_t axis, int64_t bins) {
  Builder& b = n.b;
  const int64_t size = b.shape(n[0])[axis].value();
  const auto pixel = [&](ValueId edge) {
    constexpr float kFarOutside = 0x1p20F;
    edge = unary(b, U::clip, scaled(b, edge, n.data.real("spatial_scale")), -kFarOutside, kFarOutside);
    return cast(b, tf_ops::round_half_away(b, edge), ElementType::i64);
  };
  const ValueId start = pixel(regions.start(axis));
  const ValueId length = at_least(b, plus(b, sub(b, pixel(regions.end(axis)), start), 1), 1);
  const ValueId before = mul(b, count_up(b, integers(b, {bins})), length);
  const auto border = [&](ValueId share) {
    return up_to(b, add(b, start, div(b, share, integers(b, {bins}))), integers(b, {size}));
  };
  const ValueId first = border(before);
  const ValueId last = border(plus(b, add(b, before, length), static_cast<double>(bins - 1)));
  const ValueId covered = sub(b, last, first);

  ValueIds levels{map};
  ValueId run = integers(b, {1}), offset = integers(b, {0});
  for (int64_t half = 1; half < (size + 1) / 2; half *= 2) {
    const ValueId ahead = plus(b, count_up(b, integers(b, {size})), static_cast<double>(half));
    const ValueId shifted = gather(b, levels.back(), up_to(b, ahead, integers(b, {size - 1})), axis - 1);
    const ValueId is_longer = binary(b, B::greater, covered, integers(b, {2 * half}));
    run = where(b, is_longer, integers(b, {2 * half}), run);
    offset = where(b, is_longer, integers(b, {checked_multiply(std::ssize(levels), size)}), offset);
    levels.push_back(binary(b, B::max, levels.back(), shifted));
  }
  map = concat(b, levels, axis - 1);
  const auto place = [&](ValueId position) { return add(b, offset, up_to(b, position, integers(b, {size - 1}))); };
  return {{place(first), place(sub(b, last, run))}, binary(b, B::greater, covered, integers(b, {0}))};
}

ValueId pool_maxima(NodeReader& n, int64_t height, int64_t width) {
  Builder& b = n.b;
  const Regions regions(n);
  const Shape& shape = b.shape(n[0]);
  if (!shape[2].is_known() || !shape[3].is_known())
    throw Unsupported("it needs an input of fixed size, which {} gives", Remedy::input_shape);
  // The number of levels suits these sizes alone, so a model that is reshaped later must stop here.
  ValueId map = to_channels_last(b, regrouped(b, n[0], {0, 0, shape[2].value(), shape[3].value()}), 4);
  const BinTaps rows = runs_of_bins(n, regions, map, 2, height);
  const BinTaps columns = runs_of_bins(n, regions, map, 3, width);
  ValueId maxima;
  for (const ValueId row : rows.positions) {
    for (const ValueId column : columns.positions) {
      const ValueId corner = pixels_at(b, map, regions.sample(), row, column);
      maxima = maxima ? binary(b, B::max, maxima, corner) : corner;
    }
  }
  return regions.result(maxima, both_inside(b, rows, columns));
}

/// Cuts each region, in shares of the map, into `parts` along an axis, and spreads `points` over each part from edge to
/// edge. Everything is [regions, parts, points], with an axis of 1 for the parts along the other axis.
std::pair<BinTaps, ValueId> points_of_parts(NodeReader& n, const Regions& regions, int64_t axis, int64_t parts,
                                            int64_t points, float scale) {
  Builder& b = n.b;
  ValueId shares = real_steps(b, integers(b, {points}));
  shares = points > 1 ? div(b, shares, scalar_like(b, shares, static_cast<double>(points - 1))) : plus(b, shares, 0.5);
  shares = add(b, unsqueeze(b, real_steps(b, integers(b, {parts})), {1}), shares);
  shares = div(b, shares, scalar_like(b, shares, static_cast<double>(parts)));
  const auto edge = [&](ValueId at) { return unsqueeze(b, scaled(b, at, scale), {2}); };
  // In this form a region that ends on the edge of the map has its last point there, and not just outside.
  const ValueId relative = add(b, mul(b, edge(regions.start(axis)), sub(b, scalar_like(b, shares, 1), shares)),
                               mul(b, edge(regions.end(axis)), shares));
  const ValueId last = plus(b, as_reals(b, size_of_axis(b, n[0], axis)), -1);
  const ValueId wanted = unsqueeze(b, mul(b, relative, last), {4 - axis});
  const ValueId is_inside = binary(b, B::equal, wanted, up_to(b, wanted, last));
  const ValueId position = where(b, is_inside, wanted, scalar_like(b, wanted, 0));
  const ValueId below = unary(b, U::floor, position);
  return {{{cast(b, below, ElementType::i64), cast(b, unary(b, U::ceil, position), ElementType::i64)}, is_inside},
          sub(b, position, below)};
}

/// The mean over the parts of each region, each of which reads channels of its own. `parts` and `points` are down and
/// across.
ValueId pool_points(NodeReader& n, const Ints& parts, const Ints& points, float scale) {
  Builder& b = n.b;
  const Regions regions(n);
  const int64_t count = product(parts);
  const ValueId sizes = shape_of(b, n[0]);
  const ValueId planes_shape = joined_lists(
      b, {integers(b, {-1}), div(b, slice(b, sizes, 0, 1, 2), integers(b, {count})), slice(b, sizes, 0, 2, 4)});
  const ValueId map = to_channels_last(b, reshape(b, n[0], planes_shape), 4);
  const ValueId planes =
      reshape(b, add(b, mul(b, regions.sample(), integers(b, {count})), count_up(b, integers(b, {count}))),
              Ints{-1, parts[0], parts[1], 1});
  const auto [rows, down] = points_of_parts(n, regions, 2, parts[0], points[0], scale);
  const auto [columns, across] = points_of_parts(n, regions, 3, parts[1], points[1], scale);
  const auto blend = [&](ValueId from, ValueId to, ValueId share) {
    return add(b, from, mul(b, sub(b, to, from), share));
  };
  ValueIds lines;
  for (const ValueId row : rows.positions) {
    lines.push_back(blend(pixels_at(b, map, planes, row, columns.positions[0]),
                          pixels_at(b, map, planes, row, columns.positions[1]), unsqueeze(b, across, {3, 5})));
  }
  const ValueId blended = blend(lines[0], lines[1], unsqueeze(b, down, {4, 5}));
  const ValueId samples =
      where(b, unsqueeze(b, both_inside(b, rows, columns), {5}), blended, scalar_like(b, blended, 0));
  return regions.result(reduce(b, Reduce::Function::mean, samples, {1, 2}, false));
}

/// Whether each pixel along an axis lies in each bin, as f32 [bins, regions, pixels].
ValueId pixels_in_bins(NodeReader& n, const Regions& regions, int64_t axis, int64_t bins) {
  Builder& b = n.b;
  const auto edge = [&](ValueId at, double past) {
    return scaled(b, plus(b, tf_ops::round_half_away(b, at), past), n.data.real("spatial_scale"));
  };
  const ValueId start = edge(regions.start(axis), 0);
  const ValueId length = at_least(b, sub(b, edge(regions.end(axis), 1), start), 0.1);
  const ValueId step = div(b, length, scalar_like(b, length, static_cast<double>(bins)));
  const ValueId bin = unsqueeze(b, real_steps(b, integers(b, {bins})), {1, 2});
  const ValueId first = unary(b, U::floor, add(b, mul(b, bin, step), start));
  const ValueId last = unary(b, U::ceil, add(b, mul(b, plus(b, bin, 1), step), start));
  const ValueId pixels = real_steps(b, size_of_axis(b, n[0], axis));
  return as_reals(
      b, binary(b, B::logical_and, binary(b, B::less_or_equal, first, pixels), binary(b, B::less, pixels, last)));
}

/// R-FCN's: each bin averages channels of its own, which is a product of its mask and those channels.
ValueId pool_averages(NodeReader& n, int64_t bins) {
  Builder& b = n.b;
  const Regions regions(n);
  const int64_t channels = positive_attribute(n, "output_dim");
  const ValueId rows = pixels_in_bins(n, regions, 2, bins), columns = pixels_in_bins(n, regions, 3, bins);
  const ValueId in_sample = as_reals(b, binary(b, B::equal, regions.sample(), count_up(b, size_of_axis(b, n[0], 0))));
  // [bins down, bins across, regions, samples, H, W]
  const ValueId lines = mul(b, unsqueeze(b, rows, {1, 3, 5}), unsqueeze(b, in_sample, {2, 3}));
  const ValueId masks = regrouped(b, mul(b, lines, unsqueeze(b, columns, {2, 3})), {0, 0, 0, -1});
  const ValueId area = mul(b, size_of_axis(b, n[0], 2), size_of_axis(b, n[0], 3));
  const ValueId planes = b.emit(Reshape{true}, {n[0], joined_lists(b, {integers(b, {0, channels, bins, bins}), area})});
  const ValueId sums =
      b.emit(MatMul{}, {masks, regrouped(b, transpose(b, planes, {2, 3, 0, 4, 1}), {0, 0, -1, channels})});
  const auto length = [&](ValueId flags) { return reduce(b, Reduce::Function::sum, flags, {2}, true); };
  const ValueId pixels = mul(b, unsqueeze(b, length(rows), {1}), length(columns));
  return regions.result(transpose(b, div(b, sums, at_least(b, pixels, 1)), {2, 0, 1, 3}));
}

ValueId roi_pooling(NodeReader& n) {
  constexpr Spelling<bool> kIsMax[] = {{"max", true}, {"bilinear", false}};
  const Ints listed = n.data.integers("output_size");
  const auto bins = [&](std::string_view name, size_t axis) {
    return positive_attribute(n, name, listed.size() == 2 ? std::optional(listed[axis]) : std::nullopt);
  };
  const Ints sizes{bins("pooled_h", 0), bins("pooled_w", 1)};
  return n.data.choice("method", kIsMax, "max") ? pool_maxima(n, sizes[0], sizes[1]) : pool_points(n, {1, 1}, sizes, 1);
}

ValueId position_sensitive_pooling(NodeReader& n) {
  constexpr Spelling<bool> kAverages[] = {{"average", true}, {"bilinear", false}};
  const int64_t bins = positive_attribute(n, "group_size", 1);
  const Ints sizes{positive_attribute(n, "pooled_height", bins), positive_attribute(n, "pooled_width", bins)};
  if (!n.data.choice("mode", kAverages, "average")) {
    return pool_points(n, {positive_attribute(n, "spatial_bins_y", 1), positive_attribute(n, "spatial_bins_x", 1)},
                       sizes, n.data.real("spatial_scale"));
  }
  if (sizes != Ints{bins, bins}) n.data.refuse(sizes[0] != bins ? "pooled_height" : "pooled_width");
  return pool_averages(n, bins);
}

}  // namespace

Translations region_translations() {
  return {{"Proposal", proposal}, {"PSROIPooling", position_sensitive_pooling}, {"ROIPooling", roi_pooling}};
}

}  // namespace brink::formats::ir
