#include "kernels/elementwise.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, like every header that is included for each target.
#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brink::kernels::HWY_NAMESPACE {
namespace {

/// Abramowitz and Stegun's 7.1.26, within 2 parts in 10^7 of 1.
HWY_INLINE Vec erf_absolute(Vec x) {
  const Vec t = splat(1) / fma(hn::Abs(x), splat(0.3275911F), splat(1));
  Vec p = fma(t, splat(1.061405429F), splat(-1.453152027F));
  p = fma(p, t, splat(1.421413741F));
  p = fma(p, t, splat(-0.284496736F));
  p = fma(p, t, splat(0.254829592F));
  return hn::CopySign(hn::NegMulAdd(p * t, exp_in_range(at_least(hn::Neg(x * x), splat(-80))), splat(1)), x);
}

/// Near zero the Taylor series keeps the relative error small too.
HWY_INLINE Vec erf(Vec x) {
  const Vec square = x * x;
  Vec series = fma(square, splat(1.0F / 216), splat(-1.0F / 42));
  series = fma(series, square, splat(0.1F));
  series = fma(series, square, splat(-1.0F / 3));
  series = fma(series, square, splat(1));
  return hn::IfThenElse(hn::Lt(square, splat(0.125F)), series * x * splat(1.128379167F), erf_absolute(x));
}

/// As the square of exp(x / 2), which overflows and underflows where exp(x) does.
HWY_INLINE Vec exp(Vec x) {
  const Vec root = exp_in_range(clamp(x * splat(0.5F), splat(-80), splat(80)));
  return root * root;
}

HWY_INLINE Vec exp_minus_one(Vec x) {
  Vec series = fma(x, splat(1.0F / 120), splat(1.0F / 24));
  series = fma(series, x, splat(1.0F / 6));
  series = fma(series, x, splat(0.5F));
  return hn::IfThenElse(hn::Gt(x, splat(-0.125F)), fma(series * x, x, x), exp_of_negative(x) - splat(1));
}

HWY_INLINE Vec elu(Vec x, Vec alpha) { return hn::IfThenElse(hn::Lt(x, zero()), alpha * exp_minus_one(x), x); }

HWY_INLINE Vec gelu(Vec x) {
  const Vec half = x * splat(0.5F);
  return fma(half, erf_absolute(x * splat(0.707106781F)), half);
}

/// (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)), where u = sqrt(2 / pi) * (x + 0.044715 x^3).
HWY_INLINE Vec gelu_tanh(Vec x) {
  return over_one_plus_exp(x, x * fma(x * x, splat(-2 * 0.797884561F * 0.044715F), splat(-2 * 0.797884561F)));
}

/// tanh(log(1 + e)) = n / (n + 2), where n = e * (e + 2).
HWY_INLINE Vec mish(Vec x) {
  const Vec e = exp_in_range(clamp(x, splat(-87), splat(20)));
  const Vec n = e * (e + splat(2));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-87)), x * (n / (n + splat(2))));
}

/// For the rare vector with a value outside the range that Highway's functions cover.
HWY_NOINLINE Vec lane_by_lane(Vec x, float (*function)(float)) {
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = function(lane);
  return load(lanes);
}

HWY_INLINE bool all_within(Vec x, float low, float high) {
  return hn::AllTrue(Tag(), hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))));
}

HWY_NOINLINE Vec sin(Vec x) {
  return all_within(x, -1000, 1000) ? hn::IfThenElse(hn::Eq(x, zero()), x, hn::Sin(Tag(), x)) : lane_by_lane(x, sinf);
}
HWY_NOINLINE Vec cos(Vec x) { return all_within(x, -1000, 1000) ? hn::Cos(Tag(), x) : lane_by_lane(x, cosf); }
HWY_NOINLINE Vec log(Vec x) { return all_within(x, 1e-37F, 1e38F) ? hn::Log(Tag(), x) : lane_by_lane(x, logf); }

template <class Function>
HWY_INLINE void map_row(const Function& function, const float* input, float* output, int64_t length) {
  int64_t i = 0;
  // The longer functions are chains of dependent steps, so four run side by side.
  for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
    Vec values[4];
    BRINK_UNROLL
    for (int v = 0; v < 4; ++v) values[v] = function(load(input + i + v * kLanes));
    BRINK_UNROLL
    for (int v = 0; v < 4; ++v) store(values[v], output + i + v * kLanes);
  }
  for (; i < length; i += kLanes) store(function(load(input + i, length - i)), output + i, length - i);
}

void activate(const Activation& activation, const float* input, int64_t input_step, float* output, int64_t output_step,
              int64_t rows, int64_t length) {
  if (input_step == length && output_step == length) length *= std::exchange(rows, 1);
  const auto map = [&](const auto& function) BRINK_INLINE_LAMBDA {
    for (int64_t row = 0; row < rows; ++row)
      map_row(function, input + row * input_step, output + row * output_step, length);
  };
  const Vec alpha = splat(activation.alpha);
  const Vec beta = splat(activation.beta);
  using Kind = Activation::Kind;
  switch (activation.kind) {
    case Kind::none:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return x; });
    case Kind::clamp:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return clamp(x, alpha, beta); });
    case Kind::leaky_relu:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return leaky_relu(x, alpha); });
    case Kind::hard_swish:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return hard_swish(x); });
    case Kind::hard_sigmoid:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return clamp(fma(x, alpha, beta), zero(), splat(1)); });
    case Kind::sigmoid:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return sigmoid(x); });
    case Kind::swish:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return over_one_plus_exp(x, x * hn::Neg(alpha)); });
    case Kind::tanh:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return hn::CopySign(tanh(x), x); });
    case Kind::gelu:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return gelu(x); });
    case Kind::gelu_tanh:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return gelu_tanh(x); });
    case Kind::mish:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return mish(x); });
    case Kind::erf:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return erf(x); });
    case Kind::sin:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return sin(x); });
    case Kind::cos:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return cos(x); });
    case Kind::log:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return log(x); });
    case Kind::exp:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return exp(x); });
    case Kind::elu:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return beta * elu(x, alpha); });
    case Kind::abs:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return hn::Abs(x); });
    case Kind::neg:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return hn::Neg(x); });
    case Kind::sqrt:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return hn::Sqrt(x); });
    case Kind::half_power:
      return map([&](Vec x) BRINK_INLINE_LAMBDA {
        return hn::IfThenElse(hn::Eq(x, splat(-kInfinity)), splat(kInfinity), hn::Abs(hn::Sqrt(x)));
      });
    case Kind::reciprocal:
      return map([&](Vec x) BRINK_INLINE_LAMBDA { return splat(1) / x; });
  }
}

void bytes_to_floats(const std::uint8_t* input, float* output, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto bytes = hn::LoadU(hn::Rebind<std::uint8_t, Tag>(), input + i);
    store(hn::ConvertTo(Tag(), hn::PromoteTo(hn::RebindToSigned<Tag>(), bytes)), output + i);
  }
  for (; i < count; ++i) output[i] = input[i];
}

template <bool kRepeatA, bool kRepeatB, class Function>
HWY_INLINE void combine_rows(const Function& function, const BinaryRows& problem) {
  const BinaryRows p = problem;  // A copy that the stores cannot alias.
  for (int64_t row = 0; row < p.rows; ++row) {
    const float* a = p.a.data + row * p.a.row_step;
    const float* b = p.b.data + row * p.b.row_step;
    float* output = p.output + row * p.output_step;
    const Vec first_a = splat(*a);
    const Vec first_b = splat(*b);
    for_vectors(p.length, [&](int64_t i, int64_t count) BRINK_INLINE_LAMBDA {
      store(function(kRepeatA ? first_a : load(a + i, count), kRepeatB ? first_b : load(b + i, count)), output + i,
            count);
    });
  }
}

template <class Function>
HWY_INLINE void combine(const BinaryRows& problem, const Function& function) {
  if (problem.a.repeated && problem.b.repeated) return combine_rows<true, true>(function, problem);
  if (problem.a.repeated) return combine_rows<true, false>(function, problem);
  if (problem.b.repeated) return combine_rows<false, true>(function, problem);
  combine_rows<false, false>(function, problem);
}

void arithmetic(const BinaryRows& problem) {
  switch (problem.arithmetic) {
    case Arithmetic::add:
      return combine(problem, [](Vec a, Vec b) BRINK_INLINE_LAMBDA { return a + b; });
    case Arithmetic::sub:
      return combine(problem, [](Vec a, Vec b) BRINK_INLINE_LAMBDA { return a - b; });
    case Arithmetic::mul:
      return combine(problem, [](Vec a, Vec b) BRINK_INLINE_LAMBDA { return a * b; });
    case Arithmetic::div:
      return combine(problem, [](Vec a, Vec b) BRINK_INLINE_LAMBDA { return a / b; });
    case Arithmetic::min:
      return combine(problem, [](Vec a, Vec b) BRINK_INLINE_LAMBDA { return smaller(a, b); });
    case Arithmetic::max:
      return combine(problem, [](Vec a, Vec b) BRINK_INLINE_LAMBDA { return larger(a, b); });
    case Arithmetic::prelu:
      return combine(problem, [](Vec a, Vec b) BRINK_INLINE_LAMBDA { return leaky_relu(a, b); });
  }
}

}  // namespace
}  // namespace brink::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace brink::kernels {

void activate(Isa isa, const Activation& activation, const float* input, int64_t input_step, float* output,
              int64_t output_step, int64_t rows, int64_t length) {
  BRINK_DISPATCH(isa, activate)(activation, input, input_step, output, output_step, rows, length);
}

void activate_rows(Isa isa, const Activation& activation, std::span<float* const> rows, Range columns) {
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    const int64_t step = first + 1 < rows.size() ? rows[first + 1] - rows[first] : 0;
    for (end = first + 1; end < rows.size() && rows[end] - rows[end - 1] == step;) ++end;
    float* data = rows[first] + columns.begin;
    activate(isa, activation, data, step, data, step, static_cast<int64_t>(end - first), columns.size());
  }
}

void bytes_to_floats(Isa isa, const std::uint8_t* input, float* output, int64_t count) {
  BRINK_DISPATCH(isa, bytes_to_floats)(input, output, count);
}

void binary(Isa isa, const BinaryRows& problem) {
  const auto kernel = BRINK_DISPATCH(isa, arithmetic);
  if (problem.activation.kind == Activation::Kind::none) return kernel(problem);
  // The activation follows piece by piece, while the results are in L1.
  constexpr int64_t kPiece = 2048;
  const int64_t rows = std::max<int64_t>(1, kPiece / problem.length);
  for (int64_t row = 0; row < problem.rows; row += rows) {
    for (int64_t first = 0; first < problem.length; first += kPiece) {
      BinaryRows piece = problem;
      for (BinaryRows::Operand* operand : {&piece.a, &piece.b})
        operand->data += row * operand->row_step + (operand->repeated ? 0 : first);
      piece.output += row * piece.output_step + first;
      piece.rows = std::min(rows, problem.rows - row);
      piece.length = std::min(kPiece, problem.length - first);
      kernel(piece);
      activate(isa, piece.activation, piece.output, piece.output_step, piece.output, piece.output_step, piece.rows,
               piece.length);
    }
  }
}

}  // namespace brink::kernels
#endif
