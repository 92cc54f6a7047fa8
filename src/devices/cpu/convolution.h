#pragma once

#include "devices/cpu/integer/products.h"
#include "devices/cpu/lower.h"
#include "kernels/rows.h"
#include "ops/layers/window.h"

namespace brink::cpu {

/// A Conv or ConvTranspose with what is fused into it. Views are [N, C, spatial...]; those of the output and the
/// residual have their channels contiguous.
struct Convolution {
  /// With its pads given.
  ops::Window window;
  int64_t groups = 1;
  bool transposed = false;
  View input;
  /// [groups, outputs of a group, inputs of a group, kernel...]
  View weights;
  View bias;
  View residual;
  View output;
  kernels::Activation activation;
  /// One factor for each input channel of a pointwise convolution, or no address.
  Address input_scale = {};
  /// Only for a quantised one, which has no residual and no activation of its own.
  std::optional<IntegerProduct> integer = {};
};

/// The weights of some taps of a convolution with one input and one output in each group.
Matrices depthwise_matrix(const Convolution& conv, OffsetTable taps);

/// A window over one or two spatial axes, as one over two.
kernels::Window2d window_2d(const ops::Window& window, const View& input, const View& output);

/// The pixels of one image of a channels-last view with one or two spatial axes.
struct Image {
  Address address;
  int64_t image_step = 0;
  int64_t line_step = 0;
  int64_t step = 0;

  static Image of(const View& view);
  /// With its steps in bytes.
  static Image bytes_of(const View& view);
  template <class Element = float>
  kernels::Rows<Element> rows(const Frame& frame, int64_t image) const {
    return {address ? frame.at<Element>(address) + image * image_step : nullptr, step, line_step};
  }
};

/// Returns false, and emits nothing, unless an image kernel takes this quantised depthwise convolution.
bool emit_integer_depthwise_image(Lowering& l, const Convolution& conv, const kernels::Window2d& window);

/// The side of the Winograd tile that should be fastest, or nothing if the direct way should.
std::optional<int64_t> best_winograd_tile(const Lowering& l, const Convolution& conv);
/// Returns false, and emits nothing, if the weights are such that the transform would be inaccurate.
bool emit_winograd(Lowering& l, const Convolution& conv, int64_t tile);

}  // namespace brink::cpu
