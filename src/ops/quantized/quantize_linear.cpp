#include "ops/quantized/quantize_linear.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

bool is_per_tensor(const Inputs& in) { return in.shape(1).element_count() == 1; }

Shapes checked_shapes(const Inputs& in, Axis axis, int64_t block_size) {
  if (block_size < 0) throw InvalidModel("the block size is {}", block_size);
  const Shape& x = in.shape(0);
  if (is_per_tensor(in)) {
    require_single(in, 2);
  } else if (in.shape(1).is_static()) {
    const size_t along = axis.in(x.rank());
    const Shape expected = block_size == 0 ? Shape{x[along]} : with_size(x, along, ceil_div(x[along], Dim(block_size)));
    require_shape(in, 1, expected);
    require_shape(in, 2, expected);
  }
  return {x};
}

std::optional<size_t> carried(const Inputs& in, size_t input, size_t axis, Axis along, int64_t block_size) {
  return axis_if(input == 0 && (is_per_tensor(in) || (block_size == 0 && axis != along.in(in.rank(0)))), axis);
}

/// y = function(x, scale, zero point), for each element with the parameters that apply to it.
template <class Function>
void map_with_parameters(const Inputs& in, Axis axis, int64_t block_size, Tensor& y, Function function) {
  const std::vector<double> scales = to_reals(in[1]);
  const std::vector<double> zero_points = in.has(2) ? to_reals(in[2]) : std::vector<double>(scales.size());
  const Lines lines = is_per_tensor(in) ? Lines({1, y.size()}, 0) : Lines(y.shape(), axis.in(y.rank()));
  const int64_t blocks = block_size > 0 && !is_per_tensor(in) ? ceil_div(lines.length, block_size) : 0;
  int64_t outer = 0;
  int64_t position = 0;
  int64_t inner = 0;
  map_elements<double>(in[0], y, [&](double x) {
    const int64_t at = blocks == 0 ? position : (outer * blocks + position / block_size) * lines.inner + inner;
    if (++inner == lines.inner) {
      inner = 0;
      if (++position == lines.length) {
        position = 0;
        ++outer;
      }
    }
    return function(x, scales[at], zero_points[at]);
  });
}

}  // namespace

ElementTypes QuantizeLinear::element_types(const Inputs& in) const {
  if (is_float(to) || to == ElementType::boolean || size_of(to) > sizeof(std::int32_t)) {
    throw InvalidModel("values cannot be quantised to {}", to);
  }
  if (in.has(2) && in.element(2) != to) throw InvalidModel("the zero point is {}, not {}", in.element(2), to);
  return {to};
}

Shapes QuantizeLinear::shapes(const Inputs& in) const { return checked_shapes(in, axis, block_size); }

std::optional<size_t> QuantizeLinear::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  return carried(in, input, input_axis, axis, block_size);
}

Dim QuantizeLinear::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 2; }

size_t QuantizeLinear::permutable_inputs(const Inputs& in) const {
  return in.constant(0) == nullptr && is_per_tensor(in) ? 1 : 0;
}

std::string QuantizeLinear::attributes() const {
  return AttributeText().axis(axis, 1).add("block_size", block_size, 0).add("to", to, ElementType::u8).text();
}

void QuantizeLinear::evaluate(const Inputs& in, Outputs& out) const {
  const double low = real_at(lowest_value(to), 0);
  const double high = real_at(highest_value(to), 0);
  map_with_parameters(in, axis, block_size, out[0], [&](double x, double scale, double zero_point) {
    // The quotient is a float, as in every runtime: its rounding decides the ties.
    const double level = std::nearbyint(static_cast<float>(x / scale)) + zero_point;
    // NaN becomes the lowest level, as in ONNX Runtime and TFLite.
    return level > low ? std::min(level, high) : low;
  });
}

ElementTypes DequantizeLinear::element_types(const Inputs& in) const {
  require_integer(in, 0);
  // Weights in blocks may have zero points between their levels.
  if (block_size == 0 || !in.has(2) || !is_float(in.element(2))) common_type(in, {0, 2});
  if (!is_float(in.element(1))) throw InvalidModel("the scale is {}, not a float", in.element(1));
  return {in.element(1)};
}

Shapes DequantizeLinear::shapes(const Inputs& in) const { return checked_shapes(in, axis, block_size); }

std::optional<size_t> DequantizeLinear::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  return carried(in, input, input_axis, axis, block_size);
}

Dim DequantizeLinear::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 2; }

size_t DequantizeLinear::permutable_inputs(const Inputs& in) const {
  return in.constant(0) == nullptr && is_per_tensor(in) ? 1 : 0;
}

std::string DequantizeLinear::attributes() const {
  return AttributeText().axis(axis, 1).add("block_size", block_size, 0).text();
}

void DequantizeLinear::evaluate(const Inputs& in, Outputs& out) const {
  map_with_parameters(in, axis, block_size, out[0],
                      [](double x, double scale, double zero_point) { return (x - zero_point) * scale; });
}

}  // namespace brink::ops
