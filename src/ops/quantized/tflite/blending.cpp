#include <algorithm>
#include <bit>
#include <cmath>

#include "base/numbers.h"
#include "ops/core/elements.h"
#include "ops/quantized/tflite/fixed_point.h"
#include "ops/quantized/tflite/kernels.h"
#include "ops/reduction/reduce.h"
#include "ops/vision/resize.h"

namespace brink::ops::tflite {
namespace {

/// The two input positions that one output position blends, and the weight of the second.
template <class Weight>
struct Blend {
  int64_t first;
  int64_t second;
  Weight weight;
};

/// The weights of signed tensors have this many fractional bits.
constexpr int kWeightBits = 10;

/// The lengths whose ratio is the step between two output positions.
std::pair<int64_t, int64_t> step_ratio(const Resize& resize, int64_t from, int64_t to) {
  const int64_t corner = resize.coordinates == Resize::Coordinates::align_corners && to > 1 ? 1 : 0;
  return {from - corner, to - corner};
}

Blend<float> float_blend(const Resize& resize, int64_t from, int64_t to, int64_t position) {
  const auto [inputs, outputs] = step_ratio(resize, from, to);
  const float step = static_cast<float>(inputs) / static_cast<float>(outputs);
  const float half = resize.coordinates == Resize::Coordinates::half_pixel ? 0.5F : 0;
  const float at = (static_cast<float>(position) + half) * step - half;
  const int64_t first = std::clamp<int64_t>(static_cast<int64_t>(std::floor(at)), 0, from - 1);
  return {first, std::clamp<int64_t>(static_cast<int64_t>(std::ceil(at)), 0, from - 1), at - static_cast<float>(first)};
}

Blend<int64_t> fixed_blend(const Resize& resize, int64_t from, int64_t to, int64_t position) {
  constexpr int64_t kOne = 1 << kWeightBits;
  const auto [inputs, outputs] = step_ratio(resize, from, to);
  const int64_t step = (kOne * inputs + outputs / 2) / outputs;
  const int64_t at =
      position * step + (resize.coordinates == Resize::Coordinates::half_pixel ? step / 2 - kOne / 2 : 0);
  const int64_t first = std::clamp<int64_t>(at / kOne, 0, from - 1);
  return {first, std::clamp<int64_t>((at + kOne - 1) / kOne, 0, from - 1), at - kOne * first};
}

/// Sums the four weighted neighbours of each output position, in TFLite's order, and hands that to `finish`.
template <class Weight, class Finish>
Tensor blend_planes(const Operands& n, Blend<Weight> (*blend_at)(const Resize&, int64_t, int64_t, int64_t), Weight one,
                    Finish finish) {
  const Resize& resize = *n.op.op.as<Resize>();
  const Ints& from = n.in[0].shape();
  const Ints to = resize.shapes(n.in)[0].sizes();
  const Ints x = to_integers(n.in[0]);
  Tensor y(ElementType::i64, to);
  auto result = y.values<int64_t>().begin();
  for (int64_t plane = 0; plane < from[0] * from[1]; ++plane) {
    const auto pixel = [&](int64_t i, int64_t j) {
      return static_cast<Weight>(x[(plane * from[2] + i) * from[3] + j]);
    };
    for (int64_t i = 0; i < to[2]; ++i) {
      const auto [top, bottom, down] = blend_at(resize, from[2], to[2], i);
      for (int64_t j = 0; j < to[3]; ++j) {
        const auto [left, right, across] = blend_at(resize, from[3], to[3], j);
        *result++ =
            finish(pixel(top, left) * (one - down) * (one - across) + pixel(bottom, left) * down * (one - across) +
                   pixel(top, right) * (one - down) * across + pixel(bottom, right) * down * across);
      }
    }
  }
  return y;
}

}  // namespace

Tensor average_pool(const Operands& n) {
  const Tensor levels[] = {converted(n.in[0], ElementType::f64)};
  Tensor y = n.op.op.evaluate(levels)[0];
  for (double& average : y.values<double>()) average = std::round(average);
  return y;
}

Tensor mean_or_sum(const Operands& n) {
  const Reduce& reduce = *n.op.op.as<Reduce>();
  const bool is_mean = reduce.function == Reduce::Function::mean;
  if ((!is_mean && reduce.function != Reduce::Function::sum) || n.in[0].size() == 0) return {};
  const Tensor terms[] = {n.centred(0), n.in.has(1) ? n.in[1] : Tensor()};
  Tensor y = Op(Reduce{Reduce::Function::sum, reduce.keep_dims}).evaluate(terms)[0];

  Multiplier multiplier = Multiplier::of(double{n.scale(0)} / n.output_scale());
  if (is_mean) {
    const int64_t count = n.in[0].size() / y.size();
    const int bits = std::min<int>(
        {static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))) - 1, 32, 31 + multiplier.exponent});
    multiplier = {static_cast<std::int32_t>((int64_t{multiplier.fraction} << bits) / count),
                  multiplier.exponent - bits};
  }
  for (int64_t& sum : y.values<int64_t>()) sum = multiplier.times(sum) + n.output_zero_point();
  return y;
}

Tensor resize_bilinear(const Operands& n) {
  const Resize& resize = *n.op.op.as<Resize>();
  if (resize.mode != Resize::Mode::linear || resize.axes != Ints{2, 3} || n.in.rank(0) != 4 || n.in[0].size() == 0)
    return {};
  if (n.op.to == ElementType::u8) {
    return blend_planes(n, float_blend, 1.0F, [](float sum) { return static_cast<int64_t>(std::floor(sum + 0.5F)); });
  }
  return blend_planes(n, fixed_blend, int64_t{1} << kWeightBits,
                      [](int64_t sum) { return rounding_shift(sum, 2 * kWeightBits); });
}

Tensor concatenate(const Operands& n) {
  std::vector<Tensor> parts;
  for (size_t i = 0; i < n.in.size(); ++i) {
    const float factor = n.scale(i) * (1 / n.output_scale());
    const float offset = static_cast<float>(-n.zero_point(i)) * factor;
    map_elements<double>(n.in[i], parts.emplace_back(ElementType::f64, n.in[i].shape()), [&](double x) {
      return std::round(static_cast<float>(x) * factor + offset) + static_cast<double>(n.output_zero_point());
    });
  }
  return n.op.op.evaluate(parts)[0];
}

}  // namespace brink::ops::tflite
