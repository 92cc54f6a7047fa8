#pragma once

#include "graph/builder.h"
#include "ops/layers/window.h"

// Sliding windows over [N, C, spatial...] whose sizes may be known only at run time. A Window's own `kernel` gives only
// the number of axes here. Sizes are lists of i64, with an entry for each spatial axis.
namespace brink::formats {

/// Col2Im: adds the columns [N, C * taps, blocks] up into images of those sizes.
ValueId fold_patches(Builder& b, ValueId columns, ValueId image, ValueId kernel, const ops::Window& window);

/// Whether the spatial sizes of a convolution's weights are not all known.
bool has_open_kernel(const Builder& b, ValueId weights);
/// The distances from the first tap of the weights to just past the last.
ValueId kernel_spans(Builder& b, ValueId weights, const ops::Window& window);
/// ops::Conv without a bias for such weights, as a product with the gathered patches.
ValueId convolve_patches(Builder& b, ValueId x, ValueId weights, const ops::Window& window, int64_t groups);

/// The sizes of a transposed convolution's full result, of which no padding has been taken off.
ValueId full_transposed_sizes(Builder& b, ValueId x, ValueId spans, const ops::Window& window);
/// That result, without a bias, for any weights. It loses `before` and `after`; a negative amount adds zeros.
ValueId cropped_transposed(Builder& b, ValueId x, ValueId weights, const ops::Window& window, int64_t groups,
                           ValueId before, ValueId after);

}  // namespace brink::formats
