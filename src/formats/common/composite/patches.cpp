#include "formats/common/composite/patches.h"

#include "base/errors.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "ops/core/checks.h"
#include "ops/indexing/scatter.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"

namespace brink::formats {
namespace {

using namespace ops;

ValueId spatial_sizes(Builder& b, ValueId x) { return slice(b, shape_of(b, x), 0, 2, INT64_MAX); }
ValueId volume_of(Builder& b, ValueId sizes) { return reduce(b, Reduce::Function::prod, sizes, {0}, true); }

ValueId spans_of(Builder& b, ValueId kernel, const Window& window) {
  const ValueId one = integers(b, {1});
  return add(b, mul(b, sub(b, kernel, one), integers(b, window.dilations)), one);
}

/// How often the kernel fits along each axis.
ValueId block_counts(Builder& b, ValueId image, ValueId kernel, const Window& window) {
  const ValueId strides = integers(b, window.strides);
  return div(b, add(b, sub(b, image, spans_of(b, kernel, window)), strides), strides);
}

/// For each tap and then each block, its position in the flattened image.
ValueId patch_positions(Builder& b, ValueId image, ValueId kernel, const Window& window) {
  const size_t rank = window.rank();
  if (rank == 0 || rank > 4) throw Unsupported("brink takes patches of 1 to 4 axes, not {}", rank);
  const ValueId blocks = block_counts(b, image, kernel, window);
  ValueId positions = integers(b, {0});
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto own = [&](ValueId list) { return list_element(b, list, static_cast<int64_t>(axis)); };
    const ValueId taps = mul(b, count_along(b, own(kernel), axis, 2 * rank), integers(b, {window.dilations[axis]}));
    const ValueId starts =
        mul(b, count_along(b, own(blocks), rank + axis, 2 * rank), integers(b, {window.strides[axis]}));
    positions = add(b, mul(b, positions, own(image)), add(b, taps, starts));
  }
  return reshape(b, positions, Ints{-1});
}

ValueId with_spatial_pads(Builder& b, ValueId x, ValueId before, ValueId after) {
  const ValueId none = integers(b, {0, 0});
  return b.emit(Pad{}, {x, joined_lists(b, {none, before, none, after})});
}

ValueId cropped_by(Builder& b, ValueId x, ValueId before, ValueId after) {
  const ValueId minus = integers(b, {-1});
  return with_spatial_pads(b, x, mul(b, before, minus), mul(b, after, minus));
}

ValueId in_shape(Builder& b, ValueId x, const ValueIds& sizes) { return reshape(b, x, joined_lists(b, sizes)); }

/// The size of an axis in one of that many groups.
ValueId per_group(Builder& b, ValueId x, int64_t axis, int64_t groups) {
  if (groups < 1) throw InvalidModel("it has {} groups", groups);
  return div(b, size_of_axis(b, x, axis), integers(b, {groups}));
}

/// [N, C * taps, blocks] as [N, C, image...].
ValueId summed_patches(Builder& b, ValueId columns, ValueId image, ValueId kernel, const Window& window) {
  const ValueId taps = volume_of(b, kernel);
  const ValueId lead = concat(b, {size_of_axis(b, columns, 0), div(b, size_of_axis(b, columns, 1), taps)}, 0);
  const ValueId terms = in_shape(b, columns, {lead, mul(b, taps, size_of_axis(b, columns, 2))});
  const ValueId indices = b.emit(Expand{}, {patch_positions(b, image, kernel, window), shape_of(b, terms)});
  const ValueId zeros = fill(b, scalar_like(b, columns, 0), concat(b, {lead, volume_of(b, image)}, 0));
  return in_shape(b, b.emit(ScatterElements{2, ScatterMode::add}, {zeros, indices, terms}), {lead, image});
}

}  // namespace

ValueId fold_patches(Builder& b, ValueId columns, ValueId image, ValueId kernel, const Window& window) {
  window.check(Shape::unranked());
  const ValueId before = integers(b, window.pads_before);
  const ValueId after = integers(b, window.pads_after);
  return cropped_by(b, summed_patches(b, columns, add(b, image, add(b, before, after)), kernel, window), before, after);
}

bool has_open_kernel(const Builder& b, ValueId weights) {
  return b.shape(weights).is_ranked() && b.rank(weights) > 2 &&
         !known_values(dims_between(b.shape(weights), 2, b.rank(weights)));
}

ValueId kernel_spans(Builder& b, ValueId weights, const Window& window) {
  return spans_of(b, spatial_sizes(b, weights), window);
}

ValueId convolve_patches(Builder& b, ValueId x, ValueId weights, const Window& window, int64_t groups) {
  window.check(b.shape(x));
  const ValueId kernel = spatial_sizes(b, weights);
  ValueId before = integers(b, window.pads_before);
  ValueId after = integers(b, window.pads_after);
  if (window.padding != Window::Padding::given) {
    // The last window starts at the last multiple of the stride that lies in the input.
    const ValueId one = integers(b, {1});
    const ValueId rest =
        binary(b, Binary::Function::mod, sub(b, spatial_sizes(b, x), one), integers(b, window.strides));
    const ValueId lacking = sub(b, spans_of(b, kernel, window), add(b, rest, one));
    const ValueId total = binary(b, Binary::Function::max, lacking, integers(b, {0}));
    before = div(b, total, integers(b, {2}));
    after = sub(b, total, before);
    if (window.padding == Window::Padding::same_lower) std::swap(before, after);
  }
  const ValueId padded = with_spatial_pads(b, x, before, after);
  const ValueId image = spatial_sizes(b, padded);
  const ValueId blocks = block_counts(b, image, kernel, window);
  const ValueId batch = size_of_axis(b, x, 0);
  const ValueId group_count = integers(b, {groups});
  const ValueId terms = mul(b, size_of_axis(b, weights, 1), volume_of(b, kernel));

  const ValueId planes = in_shape(b, padded, {batch, size_of_axis(b, x, 1), volume_of(b, image)});
  const ValueId patches = gather(b, planes, patch_positions(b, image, kernel, window), 2);
  const ValueId filters = in_shape(b, weights, {group_count, per_group(b, weights, 0, groups), terms});
  const ValueId y =
      b.emit(MatMul{}, {filters, in_shape(b, patches, {batch, group_count, terms, volume_of(b, blocks)})});
  return in_shape(b, y, {batch, size_of_axis(b, weights, 0), blocks});
}

ValueId full_transposed_sizes(Builder& b, ValueId x, ValueId spans, const Window& window) {
  const ValueId last = mul(b, sub(b, spatial_sizes(b, x), integers(b, {1})), integers(b, window.strides));
  return add(b, last, spans);
}

ValueId cropped_transposed(Builder& b, ValueId x, ValueId weights, const Window& window, int64_t groups, ValueId before,
                           ValueId after) {
  window.check(b.shape(x));
  if (!has_open_kernel(b, weights)) {
    Window unpadded = Window::of(Shape(dims_between(b.shape(weights), 2, b.rank(weights))).sizes());
    unpadded.strides = window.strides;
    unpadded.dilations = window.dilations;
    return cropped_by(b, b.emit(ConvTranspose{unpadded, groups}, {x, weights}), before, after);
  }
  const ValueId kernel = spatial_sizes(b, weights);
  const ValueId batch = size_of_axis(b, x, 0);
  const ValueId group_count = integers(b, {groups});
  const ValueId channels = per_group(b, weights, 0, groups);
  const ValueId pixels = volume_of(b, spatial_sizes(b, x));
  const ValueId rows = mul(b, size_of_axis(b, weights, 1), volume_of(b, kernel));

  const ValueId filters = transpose_matrices(b, in_shape(b, weights, {group_count, channels, rows}));
  const ValueId products = b.emit(MatMul{}, {filters, in_shape(b, x, {batch, group_count, channels, pixels})});
  const ValueId columns = in_shape(b, products, {batch, mul(b, group_count, rows), pixels});
  const ValueId image = full_transposed_sizes(b, x, spans_of(b, kernel, window), window);
  return cropped_by(b, summed_patches(b, columns, image, kernel, window), before, after);
}

}  // namespace brink::formats
