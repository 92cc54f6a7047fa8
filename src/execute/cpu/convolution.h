#pragma once

#include "execute/cpu/bind.h"
#include "execute/cpu/integer/products.h"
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
  /// Each output channel comes from one input channel, and the weights say so. The input may have fewer channels
  /// yet, which are then to be repeated.
  bool is_depthwise = false;
  /// For a quantised one: its input is staged plane by plane, and not channels-last.
  bool is_planar = false;
};

/// Whether the step is a convolution that a kernel takes.
bool is_tuned_convolution(FactTable facts, const Step& step);
/// All but the residual, the activation and the input scale. The weights are dense and row-major.
Convolution convolution_of(const Block& block, const Step& step, kernels::Isa dot_isa, const View& input,
                           const View& weights, const View& bias, const View& output);

/// Along one axis, outputs that all use the same taps: output first + i * output_step reads, for each tap, the input
/// position i * input_step + its offset. A convolution has one such phase; a transposed one, one for each remainder
/// of its stride.
struct Phase {
  int64_t first = 0;
  int64_t count = 0;
  int64_t output_step = 1;
  int64_t input_step = 1;
  Ints taps = {};
  Ints offsets = {};
};

/// The direct way runs one product for each choice of a phase along every axis.
class Phases {
 public:
  explicit Phases(const Convolution& conv);

  const PooledVector<Phase>& along(size_t axis) const { return phases_[axis]; }
  const Ints& counts() const { return counts_; }

  /// The weights of one choice, and the offsets of the inputs that they multiply.
  Matrices matrices(const Ints& choice) const;
  OffsetTable input_offsets(const Ints& choice, const View& input) const;
  /// For a quantised one: how many terms in a row have their inputs side by side, once those are staged.
  int64_t run() const;

 private:
  OffsetTable offsets(const Ints& choice, Ints Phase::* positions, std::span<const int64_t> steps,
                      int64_t channel_step) const;

  const Convolution* conv_;
  SmallVector<PooledVector<Phase>, 3> phases_;
  Ints counts_;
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

/// Whether an image kernel takes this quantised depthwise convolution at that size.
bool has_integer_image_kernel(const Convolution& conv, const kernels::Window2d& window);
Tensor prepare_integer_image(Preparer& preparer, const Convolution& conv);
void emit_integer_image(CpuBinder& binder, const Convolution& conv, const kernels::Window2d& window);

void emit_direct(CpuBinder& binder, const Convolution& conv);

/// Floats from one point's matrix to the next: an odd number of cache lines, so that the points fall in different sets.
inline int64_t point_step(int64_t tiles, int64_t row) { return (ceil_div(tiles * row, 16) | 1) * 16; }

/// Nothing if the direct way should be faster, or if the weights are such that the transform would be inaccurate.
PreparedWeights prepare_winograd(Preparer& preparer, const Convolution& conv);
void emit_winograd(CpuBinder& binder, const Convolution& conv, const PreparedWeights& prepared);

/// Adds a second form of the weights for a kernel along one axis, if long signals should be faster with it.
void prepare_winograd_1d(Preparer& preparer, const Convolution& conv, const Shape& result, PreparedWeights& prepared);
/// Returns false, and emits nothing, without that form or for a short signal.
bool emit_winograd_1d(CpuBinder& binder, Convolution conv);

}  // namespace brink::cpu
