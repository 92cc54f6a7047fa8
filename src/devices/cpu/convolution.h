#pragma once

#include "devices/cpu/lower.h"
#include "kernels/rows.h"
#include "ops/window.h"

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
};

/// A window over one or two spatial axes, as one over two.
kernels::Window2d window_2d(const ops::Window& window, const View& input, const View& output);

/// The pixels of one image of a channels-last view with one or two spatial axes.
struct Image {
  Address address;
  int64_t image_step = 0;
  int64_t line_step = 0;
  int64_t step = 0;

  static Image of(const View& view);
  template <class Float = float>
  kernels::Rows<Float> rows(const Frame& frame, int64_t image) const {
    return {address ? frame.at(address) + image * image_step : nullptr, step, line_step};
  }
};

/// The side of the Winograd tile that should be fastest, or nothing if the direct way should.
std::optional<int64_t> best_winograd_tile(const Lowering& l, const Convolution& conv);
void emit_winograd(Lowering& l, const Convolution& conv, int64_t tile);

}  // namespace brink::cpu
