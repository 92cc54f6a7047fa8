#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/tf_ops/resize.h"
#include "formats/common/tf_ops/tf_ops.h"
#include "ops/layers/conv.h"
#include "ops/layers/normalization.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/pad.h"

namespace brink::formats::tf_ops {
namespace {

using namespace ops;
using B = Binary::Function;
using U = Unary::Function;

ValueId on_channels_first(Builder& b, const Op& op, ValueIds inputs) {
  inputs[0] = to_channels_first(b, inputs[0], 4);
  return to_channels_last(b, b.emit(op, std::move(inputs)), 4);
}

template <class Rearrangement>
ValueIds rearrange_blocks(Call& n) {
  const Rearrangement op{.block = n.integer("block_size", 0)};
  const std::string layout = n.text("data_format", "NHWC");
  if (layout != "NHWC" && layout != "NCHW") throw Unsupported("the layout {} is not supported", layout);
  return {layout == "NCHW" ? n.b.emit(op, {n[0]}) : on_channels_first(n.b, op, {n[0]})};
}

ValueIds normalize_locally(Call& n) {
  const int64_t size = checked_add(checked_multiply(n.integer("depth_radius", 5), 2), 1);
  const LocalResponseNorm op{size, n.real("alpha", 1) * static_cast<float>(size), n.real("beta", 0.5F),
                             n.real("bias", 1)};
  return {on_channels_first(n.b, op, {n[0]})};
}

/// Where the crops sample one axis of the image. Each is [boxes, samples].
struct Samples {
  ValueId below;
  ValueId above;
  ValueId fraction;
  ValueId inside;
};

Samples sample_axis(Builder& b, ValueId boxes, int64_t axis, ValueId size, int64_t count, bool nearest) {
  if (count < 1) throw InvalidModel("it cannot crop to a size of {}", count);
  const auto real = [&](double value) { return scalar(b, ElementType::f32, value); };
  const ValueId last = sub(b, cast(b, size, ElementType::f32), real(1));
  const ValueId from = slice(b, boxes, 1, axis, axis + 1);
  const ValueId to = slice(b, boxes, 1, axis + 2, axis + 3);
  ValueId at = mul(b, mul(b, add(b, from, to), real(0.5)), last);
  if (count > 1) {
    const ValueId step = div(b, mul(b, sub(b, to, from), last), real(static_cast<double>(count - 1)));
    at = add(b, mul(b, from, last), mul(b, cast(b, positions(b, integers(b, {count})), ElementType::f32), step));
  }
  const ValueId held = clamp(b, at, real(0), last);
  const ValueId below = nearest ? round_half_away(b, held) : unary(b, U::floor, held);
  return {cast(b, below, ElementType::i64), cast(b, unary(b, U::ceil, held), ElementType::i64), sub(b, held, below),
          binary(b, B::equal, at, held)};
}

ValueIds crop_and_resize(Call& n) {
  Builder& b = n.b;
  const Ints crop = known_integers(b, n[3], "crop size");
  if (crop.size() != 2) throw InvalidModel("{} is not a crop size", crop);
  const bool nearest = n.text("method", "bilinear") == "nearest";
  const ValueId height = size_of_axis(b, n[0], 1);
  const ValueId width = size_of_axis(b, n[0], 2);
  const Samples rows = sample_axis(b, n[1], 0, height, crop[0], nearest);
  const Samples columns = sample_axis(b, n[1], 1, width, crop[1], nearest);

  const ValueId pixels =
      reshape(b, cast(b, n[0], ElementType::f32), joined_lists(b, {integers(b, {-1}), size_of_axis(b, n[0], 3)}));
  const ValueId first_row = mul(b, unsqueeze(b, as_list(b, n[2]), {1}), height);
  const auto pixel = [&](ValueId row, ValueId column) {
    const ValueId row_start = mul(b, add(b, first_row, row), width);
    return gather(b, pixels, add(b, unsqueeze(b, row_start, {2}), unsqueeze(b, column, {1})));
  };
  const auto blend = [&](ValueId from, ValueId to, ValueId part) {
    return add(b, from, mul(b, sub(b, to, from), part));
  };
  const auto across = [&](ValueId row) {
    return blend(pixel(row, columns.below), pixel(row, columns.above), unsqueeze(b, columns.fraction, {1, 3}));
  };
  const ValueId y = nearest ? pixel(rows.below, columns.below)
                            : blend(across(rows.below), across(rows.above), unsqueeze(b, rows.fraction, {2, 3}));
  const ValueId inside =
      binary(b, B::logical_and, unsqueeze(b, rows.inside, {2, 3}), unsqueeze(b, columns.inside, {1, 3}));
  return {where(b, inside, y, scalar_like(b, y, n.real("extrapolation_value", 0)))};
}

constexpr Entry kImageOps[] = {
    {"ResizeBilinear", resize_bilinear},
    {"ResizeNearestNeighbor", resize_nearest},
    {"ResizeBicubic", resize_bicubic},
    {"DepthToSpace", rearrange_blocks<DepthToSpace>},
    {"SpaceToDepth", rearrange_blocks<SpaceToDepth>},
    {"LRN", normalize_locally},
    {"CropAndResize", crop_and_resize},
};

Ints kernel_of(const Ints& weights) { return {weights.begin() + 2, weights.end()}; }

}  // namespace

Table image_ops() { return kImageOps; }

Ints weight_sizes(const Builder& b, ValueId weights, size_t rank) {
  if (!b.shape(weights).is_static()) throw Unsupported("the shape of its weights must be known");
  Ints sizes = b.shape(weights).sizes();
  if (sizes.size() != rank || product(sizes) == 0) {
    throw InvalidModel("it needs weights of rank {}, but they are {}", rank, b.fact(weights).type);
  }
  return sizes;
}

ValueId convolve(Builder& b, ValueId x, ValueId weights, ValueId bias, Window window, std::optional<int64_t> channels) {
  const Ints sizes = weight_sizes(b, weights, window.strides.size() + 2);
  window.kernel = kernel_of(sizes);
  const int64_t groups = b.shape(x)[1].known().value_or(channels.value_or(0)) / sizes[1];
  return b.emit(Conv{std::move(window), std::max<int64_t>(groups, 1)}, {x, weights, bias});
}

ValueId convolve_backwards(Builder& b, ValueId x, ValueId weights, ValueId bias, Window window, ValueId sizes) {
  const size_t rank = window.strides.size();
  window.kernel = kernel_of(weight_sizes(b, weights, rank + 2));
  window.check(b.shape(x));
  const bool same = window.padding != Window::Padding::given;
  window.padding = Window::Padding::given;

  // What has to be cropped from the full result, before and after each axis.
  ValueIds crops(2 * (rank + 2), integers(b, {0}));
  for (size_t i = 0; i < rank; ++i) {
    const auto axis = static_cast<int64_t>(i);
    const ValueId reach = mul(b, size_of_axis(b, x, axis + 2), integers(b, {window.strides[i]}));
    const ValueId full = add(b, reach, integers(b, {window.span(i) - window.strides[i]}));
    const ValueId excess = sub(b, full, list_element(b, sizes, axis));
    const ValueId before = same ? div(b, binary(b, B::max, excess, integers(b, {0})), integers(b, {2}))
                                : integers(b, {window.pads_before[i]});
    crops[i + 2] = before;
    crops[rank + i + 4] = sub(b, excess, before);
  }
  const ValueId pads = joined_lists(b, crops);
  if (const Tensor* known = b.constant_value(pads)) {
    const Ints amounts = to_integers(*known);
    const auto middle = amounts.begin() + std::ssize(amounts) / 2;
    window.pads_before.assign(amounts.begin() + 2, middle);
    window.pads_after.assign(middle + 2, amounts.end());
    return b.emit(ConvTranspose{std::move(window)}, {x, weights, bias});
  }
  window.pads_before = window.pads_after = Ints(rank, 0);
  const ValueId y = b.emit(Pad{}, {b.emit(ConvTranspose{std::move(window)}, {x, weights}), unary(b, U::neg, pads)});
  Ints per_channel(rank + 1, 1);
  per_channel[0] = -1;
  return bias ? add(b, y, reshape(b, bias, per_channel)) : y;
}

}  // namespace brink::formats::tf_ops
