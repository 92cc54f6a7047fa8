#include "ops/quantized/dynamic.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/checks.h"
#include "ops/elementwise/binary.h"
#include "ops/layers/conv.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::ops {
namespace {

Inputs factors_of(const Inputs& in) { return Inputs(Inputs::Facts{&in.fact(0), &in.fact(1)}); }

Tensor combined(Binary::Function function, const Tensor& a, const Tensor& b) {
  const Tensor operands[] = {a, b};
  return Op(Binary{function}).evaluate(operands)[0];
}

/// One value as a scalar, and more as a list that is followed by so many axes.
Tensor before_axes(const Tensor& values, size_t axes) {
  Ints shape(values.size() == 1 ? 0 : axes + 1, 1);
  if (!shape.empty()) shape[0] = values.size();
  return values.reshaped(std::move(shape));
}

Tensor less_zero_points(const Tensor& bytes, const Tensor* zero_points, size_t later_axes) {
  const Tensor wide = converted(bytes, ElementType::i32);
  if (zero_points == nullptr) return wide;
  return combined(Binary::Function::sub, wide, before_axes(converted(*zero_points, ElementType::i32), later_axes));
}

Tensor integer_sums(const Op& op, const Tensor& x, const Tensor* x_zero, const Inputs& in) {
  const Tensor& weights = in[IntegerProduct::kWeights];
  const Tensor* zero_points = in.has(IntegerProduct::kWeightZeros) ? &in[IntegerProduct::kWeightZeros] : nullptr;
  const Tensor factors[] = {less_zero_points(x, x_zero, 0),
                            less_zero_points(weights, zero_points, op.is<Conv>() ? weights.rank() - 1 : 0)};
  return op.evaluate(factors)[0];
}

}  // namespace

DynamicQuantize::Parameters DynamicQuantize::parameters(float low, float high) {
  const float scale = low == high ? 1 : (high - low) / 255;
  const float level = std::nearbyint(-low / scale);
  return {scale, static_cast<std::uint8_t>(level > 0 ? std::min(level, 255.0F) : 0)};
}

ElementTypes DynamicQuantize::element_types(const Inputs& in) const {
  if (in.element(0) != ElementType::f32) throw InvalidModel("its input is {}, not f32", in.element(0));
  return {ElementType::u8, ElementType::f32, ElementType::u8};
}

void DynamicQuantize::evaluate(const Inputs& in, Outputs& out) const {
  float low = 0;
  float high = 0;
  for (const float x : in[0].values<float>()) {
    // Once they are NaN they stay so.
    low = std::isnan(x) ? x : std::min(low, x);
    high = std::isnan(x) ? x : std::max(high, x);
  }
  const auto [scale, zero_point] = parameters(low, high);
  out[1].values<float>()[0] = scale;
  out[2].values<std::uint8_t>()[0] = zero_point;
  const Tensor operands[] = {in[0], out[1], out[2]};
  out.set(0, Op(QuantizeLinear{}).evaluate(operands)[0]);
}

std::string_view IntegerProduct::name() const { return op.is<Conv>() ? "ConvInteger" : "MatMulInteger"; }

ElementTypes IntegerProduct::element_types(const Inputs& in) const {
  for (const ElementType type : {common_type(in, {kInput, kInputZero}), common_type(in, {kWeights, kWeightZeros})}) {
    if (type != ElementType::u8 && type != ElementType::i8) throw InvalidModel("it multiplies bytes, not {}", type);
  }
  return {ElementType::i32};
}

Shapes IntegerProduct::shapes(const Inputs& in) const {
  Shapes result = op.shapes(factors_of(in));
  require_single(in, kInputZero);
  if (in.has(kWeightZeros) && in.shape(kWeightZeros).element_count() != 1) {
    require_rank_from(in, kWeights, 2);
    require_shape(in, kWeightZeros, Shape{in.shape(kWeights)[op.is<Conv>() ? 0 : in.rank(kWeights) - 1]});
  }
  return result;
}

Dim IntegerProduct::flops(const Inputs& in, const Shapes& out) const { return op.flops(factors_of(in), out); }

void IntegerProduct::evaluate(const Inputs& in, Outputs& out) const {
  out.set(0, integer_sums(op, in[kInput], in.has(kInputZero) ? &in[kInputZero] : nullptr, in));
}

std::string DynamicProduct::attributes() const {
  const std::string inner = op.attributes();
  return format(inner.empty() ? "op={}" : "op={} {}", op.name(), inner);
}

void DynamicProduct::evaluate(const Inputs& in, Outputs& out) const {
  using enum Binary::Function;
  const std::vector<Tensor> x =
      in.has(kInputScale) ? std::vector{in[kInput], in[kInputScale], in.has(kInputZero) ? in[kInputZero] : Tensor()}
                          : Op(DynamicQuantize{}).evaluate(std::span(&in[kInput], 1));
  const Tensor sums = integer_sums(op, x[0], x[2] ? &x[2] : nullptr, in);
  const size_t later_axes = op.is<Conv>() ? sums.rank() - 2 : 0;
  const Tensor scales = before_axes(combined(mul, x[1].reshaped({}), in[kWeightScales]), later_axes);
  const Tensor y = combined(mul, converted(sums, ElementType::f32), scales);
  out.set(0, in.has(kBias) ? combined(add, y, before_axes(in[kBias], later_axes)) : y);
}

}  // namespace brink::ops
