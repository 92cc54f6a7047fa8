#include "formats/ir/write/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "ops/core/elements.h"

namespace brink::formats::ir {
namespace {

/// Veltkamp's rounding of an f32 to fewer bits, with ties to even. The product is exact, so fusing it does no harm.
Wire leading_digits(LayerList& w, Wire x, int dropped_bits) {
  const Wire raised = w.combine("Add", w.combine("Multiply", x, w.scalar_like(x, 1 << dropped_bits)), x);
  return w.combine("Subtract", raised, w.combine("Subtract", raised, x));
}

/// Halves of 12 bits, whose products are exact.
std::array<Wire, 2> split_digits(LayerList& w, Wire x) {
  const Wire high = leading_digits(w, x, 12);
  return {high, w.combine("Subtract", x, high)};
}

Wire is_less(LayerList& w, Wire a, Wire b) { return w.combine("Less", a, b, ElementType::boolean); }
Wire magnitude_of(LayerList& w, Wire x) { return w.add("Abs", 1, {x}); }

Wire bits_of(LayerList& w, std::string_view type, Wire x, double bits) {
  return w.add(type, 13, {x, w.scalar_like(x, bits)}, {{"auto_broadcast", "numpy"}});
}

bool is_short_integer(ElementType type) {
  return !is_float(type) && type != ElementType::boolean && size_of(type) < sizeof(std::int32_t);
}

}  // namespace

Wire clamp(LayerList& w, Wire x, double low, double high) {
  // OpenVINO cannot parse "inf".
  constexpr double kLargest = std::numeric_limits<double>::max();
  return w.add("Clamp", 1, {x}, {{"min", std::max(low, -kLargest)}, {"max", std::min(high, kLargest)}});
}

Wire round_to_even(LayerList& w, Wire x) { return w.add("Round", 5, {x}, {{"mode", "half_to_even"}}); }

Wire exact_remainder(LayerList& w, Wire a, Wire q, Wire b) {
  const auto divisor = split_digits(w, b);
  for (const Wire left : split_digits(w, q)) {
    for (const Wire right : divisor) a = w.combine("Subtract", a, w.combine("Multiply", left, right));
  }
  return a;
}

Wire rounded_quotient(LayerList& w, Wire a, Wire b) {
  const Wire estimate = w.combine("Divide", a, b);
  const Wire error = w.combine("Divide", exact_remainder(w, a, estimate, b), b);
  // The error is not finite where an operand is huge or the divisor is zero.
  const Wire is_sound = is_less(w, magnitude_of(w, error), magnitude_of(w, estimate));
  return w.corrected(is_sound, w.combine("Add", estimate, error), estimate);
}

bool has_exact_reciprocals(const Tensor* divisors) {
  return divisors != nullptr && std::ranges::all_of(to_reals(*divisors), [](double x) {
           int exponent = 0;
           return std::abs(std::frexp(x, &exponent)) == 0.5;
         });
}

Wire float_remainder(LayerList& w, Wire a, Wire b, bool floors) {
  const Wire zero = w.scalar_like(a, 0), divisor = magnitude_of(w, b);
  Wire rest = magnitude_of(w, a);
  // Each step takes off 21 bits of the quotient, which an estimate in f32 has right.
  for (const Wire step : {w.combine("Multiply", divisor, w.scalar_like(b, 0x1p21)), divisor}) {
    Wire left = exact_remainder(w, rest, round_to_even(w, w.combine("Divide", rest, step)), step);
    left = w.select(is_less(w, left, zero), w.combine("Add", left, step), left);
    rest = w.select(is_less(w, rest, step), rest, left);
  }
  const Wire is_sound = is_less(w, magnitude_of(w, rest), divisor);
  rest = w.combine("Multiply", rest, w.add("Sign", 1, {a}));
  if (!floors) return w.corrected(is_sound, rest, w.add("Mod", 2, {a, b}, {{"auto_broadcast", "numpy"}}));
  const Wire is_opposed = is_less(w, w.combine("Multiply", rest, w.add("Sign", 1, {b})), zero);
  return w.corrected(is_sound, w.select(is_opposed, w.combine("Add", rest, b), rest), w.combine("FloorMod", a, b));
}

Wire rounded_to_half(LayerList& w, Wire x, ElementType half) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto number = [&](double value) { return w.scalar_like(x, value); };
  const auto times = [&](Wire y, double factor) { return w.combine("Multiply", y, number(factor)); };
  const Wire size = magnitude_of(w, x);
  const auto below = [&](double bound) { return is_less(w, size, number(bound)); };
  Wire y;
  if (half == ElementType::f16) {
    const Wire denormal = times(round_to_even(w, times(x, 0x1p24)), 0x1p-24);
    y = w.select(below(0x1p-14), denormal, w.select(below(65520), leading_digits(w, x, 13), times(x, kInfinity)));
  } else {
    // Scaled down, the largest floats do not overflow on the way.
    y = w.select(below(1), leading_digits(w, x, 16), times(leading_digits(w, times(x, 0x1p-20), 16), 0x1p20));
  }
  return w.corrected(below(kInfinity), y, w.convert(w.convert(x, half), ElementType::f32));
}

Wire kept_from_merging(LayerList& w, Wire x) {
  constexpr double kLargestHarmless = 16;
  const Wire source = w.behind_views(x);
  if (!is_float(w.element(x)) || !(w.layer(source).is("Add") || w.layer(source).is("Subtract"))) return x;
  const bool is_large = std::ranges::any_of(w.layer(source).inputs, [&](Wire operand) {
    const Tensor shifts = w.value(operand);
    return shifts && std::ranges::any_of(to_reals(shifts), [](double c) { return std::abs(c) > kLargestHarmless; });
  });
  return is_large ? w.opaque_copy(x) : x;
}

Wire kept_from_reduction(LayerList& w, Wire x) {
  constexpr int kMostFused = 8;
  Wire source = x;
  for (int step = 0; step < kMostFused; ++step) {
    Wires varying = w.layer(source).inputs;
    std::erase_if(varying, [&](Wire operand) { return static_cast<bool>(w.value(operand)); });
    if (varying.size() != 1) break;
    const Shape before = w.port(varying[0]).shape;
    if (w.layer(source).type.starts_with("Reduce"))
      return before.is_ranked() && before.rank() == 3 ? w.opaque_copy(x) : x;
    // The layers inside the spelling of one node have no shapes.
    if (before.is_ranked() && w.port(source).shape.is_ranked() && !compatible(before, w.port(source).shape)) break;
    source = varying[0];
  }
  return x;
}

Wire integer_power(LayerList& w, Wire base, Wire exponent) {
  // From here on, only the powers of 0, 1 and -1 fit in 32 bits.
  constexpr int kExponents = 32;
  const Wire one = w.scalar_like(base, 1);
  Wire power = one, factor = base;
  for (int bit = 1; bit < kExponents; bit *= 2) {
    const Wire is_clear = is_less(w, bits_of(w, "BitwiseAnd", exponent, bit), one);
    power = w.combine("Multiply", w.select(is_clear, one, factor), power);
    factor = w.combine("Multiply", factor, factor);
  }
  const Wire is_small =
      w.combine("Equal", bits_of(w, "BitwiseAnd", exponent, kExponents - 1), exponent, ElementType::boolean);
  return w.corrected(is_small, power, w.combine("Power", base, exponent));
}

Wire short_quotient(LayerList& w, Wire a, Wire b) {
  return w.add("Divide", 1, {a, b}, {{"auto_broadcast", "numpy"}, {"m_pythondiv", false}});
}

IntegerDivision long_division(LayerList& w, Wire a, Wire b, bool floors) {
  const auto left_by = [&](Wire quotient) { return w.combine("Subtract", a, w.combine("Multiply", quotient, b)); };
  const auto sign = [&](Wire x) { return w.add("Sign", 1, {x}); };
  Wire quotient = short_quotient(w, a, b);
  quotient = w.combine("Add", quotient, short_quotient(w, left_by(quotient), b));
  // Now the remainder is smaller than the divisor, but it may have either sign.
  const Wire side = sign(left_by(quotient));
  const Wire overshot =
      w.combine("Less", w.combine("Multiply", side, sign(floors ? b : a)), w.scalar_like(a, 0), ElementType::boolean);
  const Wire step = w.combine("Multiply", w.convert(overshot, w.element(a)), w.combine("Multiply", side, sign(b)));
  quotient = w.combine("Add", quotient, step);
  return {quotient, left_by(quotient)};
}

Wire promoted(LayerList& w, Wire x) { return is_short_integer(w.element(x)) ? w.convert(x, ElementType::i32) : x; }

Wire demoted(LayerList& w, Wire x, ElementType to) {
  if (!is_short_integer(to) || w.element(x) == to) return w.convert(x, to);
  const auto levels = static_cast<double>(1 << (8 * size_of(to)));
  if (!w.has_opset(13)) {
    const Wire lowest = w.scalar_like(x, real_at(ops::lowest_value(to), 0));
    const Wire above = w.combine("FloorMod", w.combine("Subtract", x, lowest), w.scalar_like(x, levels));
    return w.convert(w.combine("Add", above, lowest), to);
  }
  const Wire low = bits_of(w, "BitwiseAnd", x, levels - 1);
  if (ops::is_unsigned(to)) return w.convert(low, to);
  return w.convert(w.combine("Subtract", bits_of(w, "BitwiseXor", low, levels / 2), w.scalar_like(x, levels / 2)), to);
}

}  // namespace brink::formats::ir
