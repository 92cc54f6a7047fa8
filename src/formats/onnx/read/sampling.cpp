#include <algorithm>

#include "base/numbers.h"
#include "formats/onnx/read/translations.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/movement/expand.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/resize.h"
#include "ops/vision/roi_align.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;

/// Upsample, and Resize at opset 10.
ValueIds early_resize(NodeReader& n) {
  Resize op{.coordinates = Resize::Coordinates::asymmetric, .rounding = Resize::Rounding::floor};
  if (n.choice<size_t>("mode", "nearest", {"nearest", "linear", "bilinear"}) > 0) op.mode = Resize::Mode::linear;
  std::vector<float> given = n.reals("scales");
  if (n.has("height_scale")) given = {1, 1, n.real("height_scale"), n.real("width_scale")};
  const ValueId scales = given.empty() ? n.input(1) : n.constant(Tensor::of({std::ssize(given)}, given));

  const Tensor* known = n.constant_value(scales);
  const std::vector<double> factors = known != nullptr ? to_reals(*known) : std::vector<double>{0};
  const bool may_shrink =
      n.op() == "Resize" && std::any_of(factors.begin(), factors.end(), [](double f) { return f < 1; });
  if (op.mode == Resize::Mode::linear || !may_shrink) return n.emit_all(op, {n.input(0), {}, scales});
  // Positions round down along the axes that grow, and up along those that shrink.
  const ValueId one = scalar_like(n, scales, 1);
  const ValueId grown = n.emit(op, {n.input(0), {}, binary(n, Binary::Function::max, scales, one)});
  op.rounding = Resize::Rounding::ceil;
  return n.emit_all(op, {grown, {}, binary(n, Binary::Function::min, scales, one)});
}

ValueIds resize(NodeReader& n) {
  if (n.opset() < 11) return early_resize(n);
  const Resize op{
      .mode = n.choice<Resize::Mode>("mode", "nearest", {"nearest", "linear", "cubic"}),
      .coordinates =
          n.choice<Resize::Coordinates>("coordinate_transformation_mode", "half_pixel",
                                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      .rounding = n.choice<Resize::Rounding>("nearest_mode", "round_prefer_floor",
                                             {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      .axes = n.integers("axes", Ints{}),
      .aspect_ratio = n.choice<Resize::AspectRatio>("keep_aspect_ratio_policy", "stretch",
                                                    {"stretch", "not_larger", "not_smaller"}),
      .cubic_a = n.real("cubic_coeff_a", -0.75F),
      .exclude_outside = n.flag("exclude_outside"),
      .antialias = n.flag("antialias"),
      .extrapolation_value = n.real("extrapolation_value", 0),
  };
  const ValueId region = unless_empty(n, n.optional_input(1));
  const bool crops = op.coordinates == Resize::Coordinates::tf_crop_and_resize;
  return n.emit_all(op, {n.input(0), crops ? region : ValueId{}, unless_empty(n, n.optional_input(2)),
                         unless_empty(n, n.optional_input(3))});
}

ValueIds grid_sample(NodeReader& n) {
  // Opset 20 dropped the "bi".
  const auto mode =
      n.choice<size_t>("mode", "linear", {"nearest", "linear", "cubic", "nearest", "bilinear", "bicubic"});
  const auto padding = n.choice<GridSample::Padding>("padding_mode", "zeros", {"zeros", "border", "reflection"});
  const GridSample op{static_cast<GridSample::Mode>(mode % 3), padding, n.flag("align_corners")};
  return n.emit_all(op, {n.input(0), n.input(1)});
}

ValueIds roi_align(NodeReader& n) {
  const RoiAlign op{
      .height = n.integer("output_height", 1),
      .width = n.integer("output_width", 1),
      .sampling_ratio = n.integer("sampling_ratio", 0),
      .spatial_scale = n.real("spatial_scale", 1),
      .takes_maximum = n.choice<bool>("mode", "avg", {"avg", "max"}),
      .half_pixel =
          n.choice<bool>("coordinate_transformation_mode", n.opset() < 16 ? "output_half_pixel" : "half_pixel",
                         {"output_half_pixel", "half_pixel"}),
  };
  return n.emit_all(op, {n.input(0), n.input(1), n.input(2)});
}

/// From positions along an axis of `size` pixels to GridSample's range of -1 to 1.
ValueId normalized(NodeReader& n, ValueId positions, ValueId size, bool align_corners) {
  const ValueId one = scalar_like(n, positions, 1);
  const ValueId pixels = cast(n, size, n.element(positions));
  const ValueId doubled = scaled(n, positions, 2);
  if (!align_corners) return sub(n, div(n, add(n, doubled, one), pixels), one);
  return sub(n, div(n, doubled, binary(n, Binary::Function::max, sub(n, pixels, one), one)), one);
}

ValueIds affine_grid(NodeReader& n) {
  const ValueId theta = n.input(0);
  const ValueId spatial = slice(n, n.input(1), 0, 2, INT64_MAX);
  const int64_t rank = n.shape(spatial)[0].value();
  if (rank != 2 && rank != 3) throw InvalidModel("a grid has 2 or 3 axes, not {}", rank);
  const bool align_corners = n.flag("align_corners");
  // Each point is (x, y, z?, 1), with x along the last axis.
  ValueIds coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const ValueId size = gather(n, spatial, integers(n, {axis}));
    const ValueId positions = cast(n, count_along(n, size, axis, rank), n.element(theta));
    coordinates.push_back(normalized(n, positions, size, align_corners));
  }
  coordinates.push_back(scalar_like(n, theta, 1));
  for (ValueId& coordinate : coordinates) coordinate = reshape(n, n.emit(Expand{}, {coordinate, spatial}), Ints{-1, 1});
  const ValueId points = n.emit(MatMul{.transpose_b = true}, {concat(n, coordinates, 1), theta});
  return {reshape(n, points, concat(n, {size_of_axis(n, theta, 0), spatial, integers(n, {rank})}, 0))};
}

/// Samples each tap's displaced positions, and then convolves the samples with a 1 x 1 kernel.
ValueIds deform_conv(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId weights = n.input(1);
  const Window window = read_conv_window(n, weights);
  if (window.rank() != 2) throw Unsupported("brink deforms only convolutions of two spatial axes");
  const int64_t taps = product(window.kernel);
  const ValueId batch = size_of_axis(n, x, 0);
  const ValueId sets = mul(n, batch, integers(n, {n.integer("offset_group", 1)}));
  const ValueId result_sizes = slice(n, shape_of(n, n.input(2)), 0, 2, 4);
  const auto sizes = [&](ValueId lead, const Ints& middle, ValueId tail) {
    return concat(n, {lead, integers(n, middle), tail}, 0);
  };

  const ValueId offsets = reshape(n, n.input(2), sizes(sets, {window.kernel[0], window.kernel[1], 2}, result_sizes));
  ValueIds coordinates;
  for (const int64_t axis : {1, 0}) {
    const auto steps = [&](ValueId count, size_t along, int64_t step) {
      return scaled(n, cast(n, count_along(n, count, along, 4), n.element(x)), static_cast<double>(step));
    };
    const ValueId regular = add(n, steps(integers(n, {window.kernel[axis]}), axis, window.dilations[axis]),
                                steps(extent(n, n.input(2), 2 + axis), 2 + axis, window.strides[axis]));
    const ValueId moved = add(n, gather(n, offsets, scalar(n, i64, static_cast<double>(axis)), 3), regular);
    const ValueId positions = sub(n, moved, scalar_like(n, x, static_cast<double>(window.pads_before[axis])));
    coordinates.push_back(
        reshape(n, normalized(n, positions, extent(n, x, 2 + axis), false), sizes(sets, {taps, -1}, integers(n, {1}))));
  }
  const ValueId images = reshape(n, x, sizes(sets, {-1}, slice(n, shape_of(n, x), 0, 2, 4)));
  ValueId samples = n.emit(GridSample{}, {images, concat(n, coordinates, 3)});
  if (const ValueId mask = n.optional_input(4))
    samples = mul(n, samples, reshape(n, mask, sizes(sets, {1, taps}, integers(n, {-1}))));
  const ValueId kernels = reshape(n, weights, sizes(size_of_axis(n, weights, 0), {-1, 1}, integers(n, {1})));
  return n.emit_all(Conv{Window::of({1, 1}), n.integer("group", 1)},
                    {reshape(n, samples, sizes(batch, {-1}, result_sizes)), kernels, n.optional_input(3)});
}

}  // namespace

void add_sampling(Translations& table) {
  table["AffineGrid"] = affine_grid;
  table["DeformConv"] = deform_conv;
  table["GridSample"] = table["com.microsoft.GridSample"] = grid_sample;
  table["Resize"] = resize;
  table["RoiAlign"] = roi_align;
  table["Upsample"] = early_resize;
}

}  // namespace brink::formats::onnx
