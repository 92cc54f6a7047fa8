#include "formats/common/composite/special_functions.h"

#include <cmath>
#include <numbers>

#include "base/errors.h"

namespace brink::formats {
namespace {

using namespace ops;
using Single = Unary::Function;
using Pair = Binary::Function;

/// In 16 bits, the rounding of each step would add up.
ValueId at_least_f32(Builder& b, ValueId x) {
  if (!is_float(b.element(x))) throw InvalidModel("it needs floats, but its input is {}", b.fact(x).type);
  return b.element(x) == ElementType::f64 ? x : cast(b, x, ElementType::f32);
}

ValueId with_number(Builder& b, Pair function, ValueId x, double number) {
  return binary(b, function, x, scalar_like(b, x, number));
}

/// Also for -0, whose reciprocal is -infinity.
ValueId has_minus_sign(Builder& b, ValueId x) {
  return binary(b, Pair::logical_or, with_number(b, Pair::less, x, 0),
                with_number(b, Pair::less, unary(b, Single::reciprocal, x), 0));
}

/// erfc(a) * exp(a²) / t is smooth in t = 2 / (2 + a). These are the coefficients, from the constant term up, of the
/// polynomial in t that meets it at Chebyshev's points between a = 0 and `largest`.
std::vector<double> erfc_polynomial(size_t degree, double largest) {
  const double least = 2 / (2 + largest);
  std::vector<double> points;
  std::vector<double> terms;
  for (size_t i = 0; i <= degree; ++i) {
    const double angle = std::numbers::pi * static_cast<double>(i) / static_cast<double>(degree);
    const double t = least + (1 - least) * (1 + std::cos(angle)) / 2;
    const double a = 2 / t - 2;
    points.push_back(t);
    terms.push_back(std::erfc(a) * std::exp(a * a) / t);
  }
  // Newton's divided differences, which are then multiplied out.
  for (size_t order = 1; order <= degree; ++order) {
    for (size_t i = degree; i >= order; --i) terms[i] = (terms[i] - terms[i - 1]) / (points[i] - points[i - order]);
  }
  for (size_t order = degree; order-- > 0;) {
    for (size_t i = order; i < degree; ++i) terms[i] -= points[order] * terms[i + 1];
  }
  return terms;
}

}  // namespace

ValueId exp_minus_one(Builder& b, ValueId x) {
  const ValueId wide = at_least_f32(b, x);
  const ValueId ratio = unary(b, Single::tanh, with_number(b, Pair::mul, wide, 0.5));
  return cast(b, mul(b, ratio, with_number(b, Pair::add, unary(b, Single::exp, wide), 1)), b.element(x));
}

ValueId log_one_plus(Builder& b, ValueId x) {
  const ValueId wide = at_least_f32(b, x);
  // What the sum rounds away, times the logarithm's slope, is put back. Beyond the clip it no longer counts.
  const ValueId small = unary(b, Single::clip, wide, -0.5F, 0.5F);
  const ValueId sum = with_number(b, Pair::add, small, 1);
  const ValueId lost = sub(b, small, with_number(b, Pair::sub, sum, 1));
  const ValueId logarithm = unary(b, Single::log, with_number(b, Pair::add, wide, 1));
  // Subtracting twice keeps the sign of -0, which a sum would lose.
  const ValueId negative = sub(b, scalar_like(b, wide, 0), logarithm);
  return cast(b, sub(b, div(b, lost, sum), negative), b.element(x));
}

ValueId complementary_error(Builder& b, ValueId x) {
  const ValueId wide = at_least_f32(b, x);
  // Each reaches about as far as the result is a normal number of its type.
  const std::vector<double> terms =
      b.element(wide) == ElementType::f64 ? erfc_polynomial(20, 26) : erfc_polynomial(9, 10);
  const ValueId two = scalar_like(b, wide, 2);
  const ValueId t = div(b, two, add(b, unary(b, Single::abs, wide), two));
  ValueId sum = with_number(b, Pair::mul, t, terms.back());
  for (size_t i = terms.size() - 1; i-- > 0;) sum = mul(b, with_number(b, Pair::add, sum, terms[i]), t);
  const ValueId tail = mul(b, sum, unary(b, Single::exp, unary(b, Single::neg, mul(b, wide, wide))));
  const ValueId mirrored = sub(b, two, tail);
  return cast(b, where(b, with_number(b, Pair::less, wide, 0), mirrored, tail), b.element(x));
}

ValueId arc_tangent(Builder& b, ValueId y, ValueId x) {
  const ValueId wide_y = at_least_f32(b, y);
  const ValueId wide_x = at_least_f32(b, x);
  const auto number = [&](double value) { return scalar_like(b, wide_y, value); };
  const ValueId rise = unary(b, Single::abs, wide_y);
  const ValueId run = unary(b, Single::abs, wide_x);
  // Two zeros and two infinities have no quotient.
  const ValueId level = where(b, with_number(b, Pair::equal, rise, 0), number(0), number(1));
  const ValueId acute = unary(b, Single::atan, where(b, binary(b, Pair::equal, rise, run), level, div(b, rise, run)));
  const ValueId angle = where(b, has_minus_sign(b, wide_x), sub(b, number(std::numbers::pi), acute), acute);
  return cast(b, mul(b, angle, where(b, has_minus_sign(b, wide_y), number(-1), number(1))), b.element(y));
}

ValueId hypotenuse(Builder& b, ValueId x, ValueId y) {
  const ValueId first = unary(b, Single::abs, at_least_f32(b, x));
  const ValueId second = unary(b, Single::abs, at_least_f32(b, y));
  // The squares are taken in a unit that keeps them in range, and that is finite and not zero itself.
  const ValueId sum = add(b, first, second);
  const ValueId unit = b.element(sum) == ElementType::f64
                           ? with_number(b, Pair::min, with_number(b, Pair::max, sum, 1e-300), 1e300)
                           : unary(b, Single::clip, sum, 1e-30F, 1e30F);
  const auto square = [&](ValueId side) {
    const ValueId ratio = div(b, side, unit);
    return mul(b, ratio, ratio);
  };
  const ValueId across = square(first);
  return cast(b, mul(b, unary(b, Single::sqrt, add(b, across, square(second))), unit), b.element(x));
}

}  // namespace brink::formats
