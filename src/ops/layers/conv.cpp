// The operators that multiply by weights: those of conv.h and matmul.h.
#include "ops/layers/conv.h"

#include <numeric>

#include "base/errors.h"
#include "base/threads/cancellation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/layers/matmul.h"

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
void add_scaled(Wide factor, const Wide* x, int64_t x_step, Wide* y, int64_t y_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i * y_step] += factor * x[i * x_step];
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

/// A MatMul's sizes, with vectors taken as matrices.
struct Product {
  Shape left_batch;
  Shape right_batch;
  Dim rows;
  Dim depth;
  Dim columns;
};

Product product_of(const Inputs& in, bool transpose_b) {
  require_rank_from(in, 0, 1);
  require_rank_from(in, 1, transpose_b ? 2 : 1);
  const Shape a = in.rank(0) == 1 ? Shape{1, in.shape(0)[0]} : in.shape(0);
  const Shape b = in.rank(1) == 1 ? Shape{in.shape(1)[0], 1} : in.shape(1);
  const Dim& depth = b[b.rank() - (transpose_b ? 1 : 2)];
  if (provably_different(a.dims().back(), depth)) {
    throw InvalidModel("matrices of shapes {} and {}{} cannot be multiplied", in.shape(0), in.shape(1),
                       transpose_b ? " transposed" : "");
  }
  return {dims_between(a, 0, a.rank() - 2), dims_between(b, 0, b.rank() - 2), a[a.rank() - 2],
          depth.is_known() ? depth : a.dims().back(), b[b.rank() - (transpose_b ? 2 : 1)]};
}

template <class Wide>
void multiply(const Inputs& in, bool transpose_b, Tensor& y) {
  // b is widened a row at a time, once for this many rows of a.
  constexpr int64_t kRowsAtOnce = 32;
  const Product sizes = product_of(in, transpose_b);
  const int64_t rows = sizes.rows.value();
  const int64_t depth = sizes.depth.value();
  const int64_t columns = sizes.columns.value();
  const Ints batch = broadcast(sizes.left_batch, sizes.right_batch).sizes();
  const Ints left_strides = broadcast_strides(sizes.left_batch.sizes(), batch);
  const Ints right_strides = broadcast_strides(sizes.right_batch.sizes(), batch);

  std::vector<Wide> a(std::min(rows, kRowsAtOnce) * depth);
  std::vector<Wide> b(transpose_b ? depth : columns);
  std::vector<Wide> sums;
  Ints position(batch.size());
  int64_t written = 0;
  do {
    const int64_t right = offset_of(position, right_strides) * depth * columns;
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      throw_if_cancelled();
      const int64_t count = std::min(kRowsAtOnce, rows - first);
      load(in[0], (offset_of(position, left_strides) * rows + first) * depth, a.data(), count * depth);
      sums.assign(count * columns, 0);
      for (int64_t j = 0; j < (transpose_b ? columns : depth); ++j) {
        load(in[1], right + j * std::ssize(b), b.data(), std::ssize(b));
        for (int64_t i = 0; i < count; ++i) {
          if (transpose_b) {
            sums[i * columns + j] = std::inner_product(b.begin(), b.end(), a.begin() + i * depth, Wide{});
          } else {
            add_scaled(a[i * depth + j], b.data(), 1, &sums[i * columns], 1, columns);
          }
        }
      }
      store(y, written, sums.data(), count * columns);
      written += count * columns;
    }
  } while (brink::advance(position, batch));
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

void ConvTranspose::evaluate(const Inputs& in, Outputs& out) const {
  convolve(in, with_given_pads(), groups, true, out[0]);
}

ElementTypes MatMul::element_types(const Inputs& in) const { return {common_type(in, {1, 0})}; }

Shapes MatMul::shapes(const Inputs& in) const {
  const Product sizes = product_of(in, transpose_b);
  Dims dims = broadcast(sizes.left_batch, sizes.right_batch).dims();
  if (in.rank(0) > 1) dims.push_back(sizes.rows);
  if (in.rank(1) > 1) dims.push_back(sizes.columns);
  return {dims};
}

std::optional<size_t> MatMul::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const size_t rank = in.rank(input);
  const size_t summed = input == 0 || transpose_b || rank == 1 ? rank - 1 : rank - 2;
  if (axis == summed) return std::nullopt;
  const size_t batch_rank = std::max<size_t>(broadcast_rank(in), 2) - 2;
  if (axis + 2 < rank) return axis + batch_rank + 2 - rank;
  return batch_rank + (input == 1 && in.rank(0) > 1 ? 1 : 0);
}

Dim MatMul::flops(const Inputs& in, const Shapes& out) const {
  return out[0].element_count() * product_of(in, transpose_b).depth * 2;
}

void MatMul::evaluate(const Inputs& in, Outputs& out) const {
  (is_float(in.element(0)) ? multiply<double> : multiply<std::uint64_t>)(in, transpose_b, out[0]);
}

}  // namespace brink::ops
