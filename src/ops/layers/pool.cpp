#include "ops/layers/pool.h"

#include <algorithm>

#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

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

QuantizationRole MaxPool::quantization_role() const {
  return {indices == Indices::none ? QuantizationRole::Kind::selection : QuantizationRole::Kind::none};
}

std::string MaxPool::attributes() const {
  return AttributeText(window.attributes()).choice("indices", indices, {"none", "row_major", "column_major"}).text();
}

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

std::string AveragePool::attributes() const {
  return AttributeText(window.attributes()).flag("count_padding", count_padding).text();
}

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
