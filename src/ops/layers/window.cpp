// Sliding windows, and the operators of pool.h.
#include "ops/layers/window.h"

#include "base/errors.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/layers/pool.h"

namespace brink::ops {
namespace {

// Small enough that no product of two of a window's numbers overflows.
constexpr int64_t kLargestAttribute = int64_t{1} << 30;

void check_list(std::string_view what, const Ints& values, size_t rank, int64_t least) {
  const auto fits = [&](int64_t value) { return value >= least && value <= kLargestAttribute; };
  if (values.size() != rank) throw InvalidModel("the {} {} do not fit {} spatial axes", what, values, rank);
  if (!std::all_of(values.begin(), values.end(), fits)) throw InvalidModel("the {} {} are out of range", what, values);
}

Shape pooled_shape(const Window& window, const Shape& x) {
  Dims dims = window.output_sizes(x);
  dims.insert(dims.begin(), {x[0], x[1]});
  return dims;
}

std::optional<size_t> pooled_axis(const Window& window, size_t axis) {
  return axis_if(axis < 2 || window.is_pointwise(axis - 2), axis);
}

Dim pooling_flops(const Window& window, const Shape& y) { return y.element_count() * product(window.kernel); }

/// What one output position reads, the same in every plane.
struct WindowTaps {
  /// Within the input's plane, in row-major order.
  Ints offsets;
  /// How many taps lie inside the padded input.
  double with_padding = 1;
};

WindowTaps taps_at(const Window& window, std::span<const int64_t> sizes, const Ints& position) {
  WindowTaps taps{{0}};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t dilation = window.dilations[axis];
    const int64_t start = position[axis] * window.strides[axis] - window.pads_before[axis];
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>(ceil_div(limit - start, dilation), 0, window.kernel[axis]);
    };
    taps.with_padding *= static_cast<double>(taps_before(sizes[axis] + window.pads_after[axis]));
    Ints offsets;
    for (const int64_t offset : taps.offsets) {
      for (int64_t tap = taps_before(0), end = taps_before(sizes[axis]); tap < end; ++tap) {
        offsets.push_back(offset * sizes[axis] + start + tap * dilation);
      }
    }
    taps.offsets = std::move(offsets);
  }
  return taps;
}

/// Calls visit(taps, where the plane starts in x, index in y) for every element of y.
template <class Visit>
void for_each_window(const Window& window, const Ints& x, const Ints& y, Visit visit) {
  const Window given = window.with_given_pads(x).value();
  const Lines inputs(x, 1);
  const Lines outputs(y, 1);
  Ints position(window.rank());
  for (int64_t at = 0; at < outputs.inner; ++at, brink::advance(position, std::span(y).subspan(2))) {
    const WindowTaps taps = taps_at(given, std::span(x).subspan(2), position);
    for (int64_t plane = 0; plane < x[0] * x[1]; ++plane) visit(taps, plane * inputs.inner, plane * outputs.inner + at);
  }
}

int64_t column_major(int64_t offset, std::span<const int64_t> sizes) {
  int64_t result = 0;
  for (size_t axis = sizes.size(); axis-- > 0; offset /= sizes[axis])
    result = result * sizes[axis] + offset % sizes[axis];
  return result;
}

}  // namespace

Window Window::of(Ints kernel) {
  const size_t rank = kernel.size();
  return {std::move(kernel), Ints(rank, 1), Ints(rank, 1), Ints(rank), Ints(rank)};
}

int64_t Window::span(size_t axis) const {
  return checked_add(checked_multiply(checked_add(kernel[axis], -1), dilations[axis]), 1);
}

void Window::check(const Shape& x) const {
  if (rank() == 0 || (x.is_ranked() && x.rank() != rank() + 2)) {
    throw InvalidModel("the kernel {} does not fit an input of shape {}", kernel, x);
  }
  check_list("kernel sizes", kernel, rank(), 1);
  check_list("strides", strides, rank(), 1);
  check_list("dilations", dilations, rank(), 1);
  check_list("pads", pads_before, rank(), -kLargestAttribute);
  check_list("pads", pads_after, rank(), -kLargestAttribute);
}

Dims Window::output_sizes(const Shape& x) const {
  check(x);
  check_list("pads", pads_before, rank(), 0);
  check_list("pads", pads_after, rank(), 0);
  Dims sizes;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t stride = strides[axis];
    if (padding != Padding::given) {
      sizes.push_back(ceil_div(x[axis + 2], Dim(stride)));
      continue;
    }
    int64_t slack = pads_after[axis] - span(axis) + stride;
    // Rounding up adds stride - 1, as far as the last window still starts before the trailing pad.
    if (ceil_mode) slack = std::max(slack, stride - 1 + std::min<int64_t>(slack, 0));
    sizes.push_back(floor_div(x[axis + 2] + pads_before[axis] + slack, Dim(stride)));
    if (sizes.back().known().value_or(1) < 1) {
      throw InvalidModel("the input {} is too small for a window that spans {} on axis {}", x, span(axis), axis + 2);
    }
  }
  return sizes;
}

std::optional<Window> Window::with_given_pads(const Shape& x) const {
  if (padding == Padding::given) return *this;
  Window given = *this;
  given.padding = Padding::given;
  given.ceil_mode = false;
  for (size_t axis = 0; axis < rank(); ++axis) {
    int64_t total = span(axis) - 1;
    if (total > 0 && strides[axis] > 1) {
      if (!x.is_ranked()) return std::nullopt;
      const Dim needed = (ceil_div(x[axis + 2], Dim(strides[axis])) - 1) * strides[axis] + span(axis) - x[axis + 2];
      if (!needed.is_known()) return std::nullopt;
      total = std::max<int64_t>(needed.value(), 0);
    }
    given.pads_before[axis] = padding == Padding::same_upper ? total / 2 : total - total / 2;
    given.pads_after[axis] = total - given.pads_before[axis];
  }
  return given;
}

bool Window::is_pointwise(size_t axis) const {
  const bool unpadded = padding != Padding::given || (pads_before[axis] == 0 && pads_after[axis] == 0);
  return kernel[axis] == 1 && strides[axis] == 1 && unpadded;
}

ElementTypes MaxPool::element_types(const Inputs& in) const {
  if (indices == Indices::none) return {in.element(0)};
  return {in.element(0), ElementType::i64};
}

Shapes MaxPool::shapes(const Inputs& in) const {
  return Shapes(indices == Indices::none ? 1 : 2, pooled_shape(window, in.shape(0)));
}

std::optional<size_t> MaxPool::carried_axis(const Inputs&, size_t, size_t axis) const {
  // A position in the flattened input depends on where the element is along every axis.
  return indices == Indices::none ? pooled_axis(window, axis) : std::nullopt;
}

Dim MaxPool::flops(const Inputs&, const Shapes& out) const { return pooling_flops(window, out[0]); }

void MaxPool::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor& x = in[0];
  const Ints keys = order_keys(x);
  const Tensor lowest = lowest_value(x.type());
  Tensor& y = out[0];
  for_each_window(window, x.shape(), y.shape(), [&](const WindowTaps& taps, int64_t plane, int64_t at) {
    if (taps.offsets.empty()) return copy_elements(lowest, 0, y, at);
    int64_t best = taps.offsets[0];
    for (const int64_t offset : taps.offsets) best = keys[plane + offset] > keys[plane + best] ? offset : best;
    copy_elements(x, plane + best, y, at);
    if (indices == Indices::column_major) best = column_major(best, std::span(x.shape()).subspan(2));
    if (indices != Indices::none) out[1].values<int64_t>()[at] = plane + best;
  });
}

ElementTypes AveragePool::element_types(const Inputs& in) const { return {float_type(in)}; }
Shapes AveragePool::shapes(const Inputs& in) const { return {pooled_shape(window, in.shape(0))}; }

std::optional<size_t> AveragePool::carried_axis(const Inputs&, size_t, size_t axis) const {
  return pooled_axis(window, axis);
}

Dim AveragePool::flops(const Inputs&, const Shapes& out) const { return pooling_flops(window, out[0]); }

void AveragePool::evaluate(const Inputs& in, Outputs& out) const {
  const std::vector<double> x = to_reals(in[0]);
  std::vector<double> y(out[0].size());
  for_each_window(window, in[0].shape(), out.shape(0), [&](const WindowTaps& taps, int64_t plane, int64_t at) {
    if (taps.offsets.empty()) return;
    for (const int64_t offset : taps.offsets) y[at] += x[plane + offset];
    y[at] /= count_padding ? taps.with_padding : static_cast<double>(taps.offsets.size());
  });
  store(out[0], 0, y.data(), std::ssize(y));
}

}  // namespace brink::ops
