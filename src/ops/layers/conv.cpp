#include "ops/layers/conv.h"

#include <algorithm>

#include "base/errors.h"
#include "base/threads/cancellation.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

/// Checks what Conv and ConvTranspose have in common, and gives [N, channels].
Dims leading_dims(const Inputs& in, const Window& window, int64_t groups, bool transposed) {
  const Shape& x = in.shape(0);
  const Shape& weights = in.shape(1);
  window.check(x);
  require_rank(in, 1, x.rank());
  if (groups < 1 || weights[0].known().value_or(0) % groups != 0) {
    throw InvalidModel("weights of shape {} cannot be divided into {} groups", weights, groups);
  }
  if (!compatible(dims_between(weights, 2, weights.rank()), window.kernel)) {
    throw InvalidModel("weights of shape {} do not fit the kernel {}", weights, window.kernel);
  }
  const Dim expected = transposed ? weights[0] : weights[1] * groups;
  if (provably_different(x[1], expected)) {
    throw InvalidModel("the input {} has {} channels, but the weights {} take {}", x, x[1], weights, expected);
  }
  const Dim channels = transposed ? weights[1] * groups : weights[0];
  require_shape(in, 2, Shape{channels});
  return {x[0], channels};
}

std::optional<size_t> convolved_axis(const Window& window, size_t input, size_t axis) {
  return axis_if(input == 0 && (axis == 0 || (axis >= 2 && window.is_pointwise(axis - 2))), axis);
}

/// One tap of the kernel, along one row. Consecutive positions of the coarse plane (a Conv's output, a
/// ConvTranspose's input) meet positions of the fine plane that lie a stride apart.
struct Run {
  int64_t tap;
  int64_t coarse;
  int64_t fine;
  int64_t length;
};

std::vector<Run> runs_of(const Window& window, std::span<const int64_t> coarse, std::span<const int64_t> fine) {
  std::vector<Run> runs{{0, 0, 0, 1}};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const bool is_row = axis + 1 == window.rank();
    std::vector<Run> extended;
    for (const Run& run : runs) {
      for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
        const int64_t shift = tap * window.dilations[axis] - window.pads_before[axis];
        const int64_t end = std::min(ceil_div(fine[axis] - shift, stride), coarse[axis]);
        for (int64_t i = std::max<int64_t>(ceil_div(-shift, stride), 0); i < end; i = is_row ? end : i + 1) {
          extended.push_back({run.tap * window.kernel[axis] + tap, run.coarse * coarse[axis] + i,
                              run.fine * fine[axis] + i * stride + shift, end - i});
        }
      }
    }
    runs = std::move(extended);
  }
  return runs;
}

template <class Wide>
void convolve_as(const Inputs& in, const Window& window, int64_t groups, bool transposed, Tensor& y) {
  const Lines inputs(in[0].shape(), 1);
  const Lines outputs(y.shape(), 1);
  const auto x_sizes = std::span(in[0].shape()).subspan(2);
  const auto y_sizes = std::span(y.shape()).subspan(2);
  const int64_t group_inputs = inputs.length / groups;
  const int64_t group_outputs = outputs.length / groups;
  const int64_t taps = in[1].size() == 0 ? 0 : product(window.kernel);
  const int64_t stride = window.strides.back();
  std::vector<Run> runs;
  if (taps > 0) runs = transposed ? runs_of(window, x_sizes, y_sizes) : runs_of(window, y_sizes, x_sizes);

  std::vector<Wide> x(in[0].size());
  load(in[0], 0, x.data(), in[0].size());
  std::vector<Wide> weights(taps);
  std::vector<Wide> sums;
  for (int64_t plane = 0; plane < outputs.outer * outputs.length; ++plane) {
    throw_if_cancelled();
    const int64_t m = plane % outputs.length;
    Wide bias{};
    if (in.has(2)) load(in[2], m, &bias, 1);
    sums.assign(outputs.inner, bias);
    for (int64_t c = 0; c < group_inputs; ++c) {
      const int64_t channel = m / group_outputs * group_inputs + c;
      const int64_t filter = transposed ? channel * group_outputs + m % group_outputs : m * group_inputs + c;
      load(in[1], filter * taps, weights.data(), taps);
      const Wide* source = x.data() + (plane / outputs.length * inputs.length + channel) * inputs.inner;
      for (const Run& run : runs) {
        if (transposed) {
          add_scaled(weights[run.tap], source + run.coarse, 1, &sums[run.fine], stride, run.length);
        } else {
          add_scaled(weights[run.tap], source + run.fine, stride, &sums[run.coarse], 1, run.length);
        }
      }
    }
    store(y, plane * outputs.inner, sums.data(), outputs.inner);
  }
}

void convolve(const Inputs& in, const Window& window, int64_t groups, bool transposed, Tensor& y) {
  (is_float(y.type()) ? convolve_as<double> : convolve_as<std::uint64_t>)(in, window, groups, transposed, y);
}

}  // namespace

ElementTypes Conv::element_types(const Inputs& in) const { return {common_type(in, {1, 0, 2})}; }

Shapes Conv::shapes(const Inputs& in) const {
  Dims dims = leading_dims(in, window, groups, false);
  for (const Dim& size : window.output_sizes(in.shape(0))) dims.push_back(size);
  return {dims};
}

std::optional<size_t> Conv::carried_axis(const Inputs&, size_t input, size_t axis) const {
  return convolved_axis(window, input, axis);
}

Dim Conv::flops(const Inputs& in, const Shapes& out) const {
  return out[0].element_count() * size_between(in.shape(1), 1, in.rank(1)) * 2;
}

std::string Conv::attributes() const { return AttributeText(window.attributes()).add("groups", groups, 1).text(); }

void Conv::evaluate(const Inputs& in, Outputs& out) const {
  convolve(in, window.with_given_pads(in.shape(0)).value(), groups, false, out[0]);
}

Window ConvTranspose::with_given_pads() const {
  if (window.padding == Window::Padding::given) return window;
  Window given = window;
  given.padding = Window::Padding::given;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    // A stride longer than the kernel leaves a gap, which goes at the end.
    const int64_t total = window.span(axis) - window.strides[axis];
    const int64_t before = window.padding == Window::Padding::same_upper ? total / 2 : total - total / 2;
    given.pads_before[axis] = std::max<int64_t>(before, 0);
    given.pads_after[axis] = total - given.pads_before[axis];
  }
  return given;
}

ElementTypes ConvTranspose::element_types(const Inputs& in) const { return {common_type(in, {1, 0, 2})}; }

Shapes ConvTranspose::shapes(const Inputs& in) const {
  Dims dims = leading_dims(in, window, groups, true);
  const Window given = with_given_pads();
  for (size_t axis = 0; axis < given.rank(); ++axis) {
    const int64_t extra = given.span(axis) - given.pads_before[axis] - given.pads_after[axis];
    dims.push_back((in.shape(0)[axis + 2] - 1) * given.strides[axis] + extra);
  }
  return {dims};
}

std::optional<size_t> ConvTranspose::carried_axis(const Inputs&, size_t input, size_t axis) const {
  return convolved_axis(window, input, axis);
}

Dim ConvTranspose::flops(const Inputs& in, const Shapes&) const {
  return in.shape(0).element_count() * size_between(in.shape(1), 1, in.rank(1)) * 2;
}

std::string ConvTranspose::attributes() const {
  return AttributeText(window.attributes()).add("groups", groups, 1).text();
}

void ConvTranspose::evaluate(const Inputs& in, Outputs& out) const {
  convolve(in, with_given_pads(), groups, true, out[0]);
}

}  // namespace brink::ops
