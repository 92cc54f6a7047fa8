#include "analysis/check/stored.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.h"
#include "base/half.h"
#include "base/numbers.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantization.h"

namespace brink::checking {
namespace {

Precision precision_of(ElementType type) {
  if (type == ElementType::f16) return Precision::half;
  if (type == ElementType::bf16) return Precision::bfloat;
  return size_of(type) == 1 ? Precision::int8 : size_of(type) == 2 ? Precision::int16 : Precision::full;
}

Ints without_unit_axes(Ints shape) {
  erase(shape, 1);
  return shape;
}

}  // namespace

Precision Storage::precision() const { return is_exact() ? Precision::full : precision_of(type); }

bool Storage::operator==(const Storage& other) const {
  return type == other.type && ops::same_quantization(quantization, other.quantization);
}

Precision Stored::precision() const {
  return std::max(storage().precision(), computed_in ? precision_of(*computed_in) : Precision::full);
}

Stored with_scales_of(Stored stored, const Storage& other) {
  const bool lends = other.quantization && other.quantization->scales.size() == 1 && other.type == stored.tensor.type();
  if (lends && !stored.quantization) stored.quantization = other.quantization;
  return stored;
}

std::pair<double, double> range_of(ElementType type) {
  if (!is_float(type)) return {ops::lowest_level(type), ops::highest_level(type)};
  constexpr std::uint16_t kLargestBf16Bits = 0x7F7F;
  const double most = type == ElementType::f16    ? kLargestF16
                      : type == ElementType::bf16 ? bf16_to_float(kLargestBf16Bits)
                      : type == ElementType::f32  ? std::numeric_limits<float>::max()
                                                  : std::numeric_limits<double>::max();
  return {-most, most};
}

std::pair<double, double> scale_at(const Stored& stored, int64_t index) {
  if (!stored.quantization) return {1, 0};
  const auto& [scales, zero_points, axis] = *stored.quantization;
  size_t channel = 0;
  if (scales.size() != 1) {
    const Ints& shape = stored.tensor.shape();
    if (axis >= shape.size() || shape[axis] != std::ssize(scales)) {
      throw InvalidModel("{} scales do not fit axis {} of {}", scales.size(), axis, stored.tensor);
    }
    channel = index / product(std::span(shape).subspan(axis + 1)) % shape[axis];
  }
  return {scales[channel], zero_points.empty() ? 0 : zero_points[std::min(channel, zero_points.size() - 1)]};
}

void read_reals(const Stored& stored, int64_t first, std::span<double> reals) {
  const Tensor& tensor = stored.tensor;
  convert_elements(tensor.type(), tensor.data() + first * size_of(tensor.type()), ElementType::f64, reals.data(),
                   reals.size());
  if (!stored.quantization) return;
  for (int64_t i = 0; i < std::ssize(reals); ++i) {
    const auto [scale, zero_point] = scale_at(stored, first + i);
    reals[i] = static_cast<float>((reals[i] - zero_point) * scale);
  }
}

Stored stored_as(const Stored& stored, const Storage& storage) {
  if (stored.storage() == storage) return stored;
  if (stored.tensor.type() == storage.type && !(stored.quantization && storage.quantization)) {
    return {stored.tensor, storage.quantization};
  }
  if (stored.storage().is_exact() && storage.is_exact()) return {converted(stored.tensor, storage.type)};
  Stored result{Tensor(storage.type, stored.tensor.shape()), storage.quantization};
  std::vector<double> reals(stored.tensor.size());
  read_reals(stored, 0, reals);
  const auto [least, most] = range_of(storage.type);
  for (int64_t i = 0; i < std::ssize(reals); ++i) {
    double& real = reals[i];
    if (!is_float(storage.type)) {
      const auto [scale, zero_point] = scale_at(result, i);
      real = std::nearbyint(real / scale) + zero_point;
    }
    if (std::isfinite(real) || !is_float(storage.type)) real = std::clamp(real, least, most);
  }
  convert_elements(ElementType::f64, reals.data(), storage.type, result.tensor.data(), reals.size());
  return result;
}

Stored transposed(const Stored& stored, const Ints& permutation) {
  if (permutation.empty() || permutation.size() != stored.tensor.rank()) return stored;
  Stored result = stored;
  result.tensor = Op(ops::Transpose{permutation}).evaluate({&stored.tensor, 1}).front();
  if (stored.quantization && stored.quantization->scales.size() != 1) {
    auto moved = std::make_shared<Quantization>(*stored.quantization);
    moved->axis = inverse_permutation(permutation).at(moved->axis);
    result.quantization = std::move(moved);
  }
  return result;
}

std::optional<Ints> channel_permutation(const Ints& from, const Ints& to) {
  if (from.size() < 3) return std::nullopt;
  Ints channels_last = first_integers(from.size());
  std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
  for (const Ints& order : {channels_last, inverse_permutation(channels_last)}) {
    if (permuted(from, order) == to) return order;
  }
  return std::nullopt;
}

std::optional<Stored> aligned(const Stored& stored, const Ints& shape) {
  const Ints& own = stored.tensor.shape();
  if (own == shape) return stored;
  if (const auto permutation = channel_permutation(own, shape)) return transposed(stored, *permutation);
  if (without_unit_axes(own) != without_unit_axes(shape)) return std::nullopt;
  const bool has_axis = stored.quantization && stored.quantization->scales.size() != 1;
  Stored result = has_axis ? stored_as(stored, {}) : stored;
  result.tensor = result.tensor.reshaped(shape);
  return result;
}

}  // namespace brink::checking
