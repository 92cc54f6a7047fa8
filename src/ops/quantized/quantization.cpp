#include "ops/quantized/quantization.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "ops/core/elements.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::ops {
namespace {

Ints parameter_shape(const Quantization& quantization) {
  return quantization.scales.size() == 1 ? Ints{} : Ints{std::ssize(quantization.scales)};
}

}  // namespace

Tensor scale_tensor(const Quantization& quantization) {
  return Tensor::of(parameter_shape(quantization), quantization.scales);
}

Tensor zero_point_tensor(const Quantization& quantization, ElementType type) {
  return from_integers(type, parameter_shape(quantization), quantization.zero_points);
}

Axis axis_of(const Quantization& quantization) {
  // Where it is unused it keeps ONNX's default, so that equal nodes compare equal.
  return quantization.scales.size() == 1 ? 1 : static_cast<int64_t>(quantization.axis);
}

QuantizationPtr per_tensor(float scale, int64_t zero_point) {
  return std::make_shared<const Quantization>(Quantization{{scale}, {zero_point}});
}

bool same_quantization(const QuantizationPtr& a, const QuantizationPtr& b) {
  if (!a || !b) return a == b;
  return a->scales == b->scales && a->zero_points == b->zero_points && (a->scales.size() == 1 || a->axis == b->axis);
}

bool has_one_zero_point(const Quantization& quantization) {
  const Ints& zeros = quantization.zero_points;
  return std::equal(zeros.begin() + 1, zeros.end(), zeros.begin());
}

double lowest_level(ElementType type) {
  if (is_float(type)) return -HUGE_VAL;
  return is_unsigned(type) ? 0 : static_cast<double>(INT64_MIN >> (64 - 8 * size_of(type)));
}

double highest_level(ElementType type) {
  if (is_float(type)) return HUGE_VAL;
  if (type == ElementType::boolean) return 1;
  return static_cast<double>(UINT64_MAX >> (64 - 8 * size_of(type) + (is_unsigned(type) ? 0 : 1)));
}

Tensor dequantized(const Tensor& integers, const Quantization& quantization, ElementType to) {
  const Tensor inputs[] = {integers, converted(scale_tensor(quantization), to),
                           zero_point_tensor(quantization, integers.type())};
  return Op(DequantizeLinear{axis_of(quantization)}).evaluate(inputs)[0];
}

Tensor quantized(const Tensor& reals, const Quantization& quantization, ElementType to) {
  const Tensor inputs[] = {reals, scale_tensor(quantization), zero_point_tensor(quantization, to)};
  return Op(QuantizeLinear{.axis = axis_of(quantization), .to = to}).evaluate(inputs)[0];
}

QuantizationPtr quantization_of(const Op& op, const Inputs& in) {
  const auto* up = op.as<DequantizeLinear>();
  const auto* down = op.as<QuantizeLinear>();
  if (up == nullptr && down == nullptr) return nullptr;
  if (in.constant(1) == nullptr || in.element(1) != ElementType::f32) return nullptr;
  if (in.has(2) && (in.constant(2) == nullptr || in[2].size() != in[1].size() || is_float(in.element(2))))
    return nullptr;

  const auto scales = in[1].values<float>();
  const auto is_usable = [](float scale) { return scale > 0 && std::isfinite(scale); };
  if (scales.empty() || !std::all_of(scales.begin(), scales.end(), is_usable)) return nullptr;
  Quantization result{{scales.begin(), scales.end()}, in.has(2) ? to_integers(in[2]) : Ints(scales.size())};
  if (scales.size() > 1) {
    if ((up != nullptr ? up->block_size : down->block_size) != 0 || !in.shape(0).is_ranked()) return nullptr;
    result.axis = (up != nullptr ? up->axis : down->axis).in(in.rank(0));
  }
  return std::make_shared<const Quantization>(std::move(result));
}

}  // namespace brink::ops
