#pragma once

#include "formats/ir/write/layer_list.h"

// Arithmetic that OpenVINO's CPU device does not do as its layers say, built from what it does get right. It divides
// floats by multiplying with a reciprocal and integers in f32, keeps integers in 32 bits, and saturates bytes.
namespace brink::formats::ir {

/// Either bound may be infinite.
Wire clamp(LayerList& w, Wire x, double low, double high);
Wire round_to_even(LayerList& w, Wire x);

/// a - q * b in f32, for a `q` near a / b, without the rounding of the product.
Wire exact_remainder(LayerList& w, Wire a, Wire q, Wire b);
/// a / b in f32, rounded as IEEE 754 does. OpenVINO's own 41 / 41 is below 1.
Wire rounded_quotient(LayerList& w, Wire a, Wire b);
/// Whether they are all powers of two, by which OpenVINO divides exactly. Null stands for computed divisors.
bool has_exact_reciprocals(const Tensor* divisors);
/// With the sign of `b` if it `floors`, and otherwise of `a`. Exact in f32 for quotients below 2^42.
Wire float_remainder(LayerList& w, Wire a, Wire b, bool floors);
/// An f32 cast to f16 or bf16 and back. OpenVINO drops such a pair of Converts.
Wire rounded_to_half(LayerList& w, Wire x, ElementType half);
/// `x` as an operand of arithmetic with constants. OpenVINO would merge those with a large shift that gave `x`, so that
/// (x - c) * s cancels digits and (x + c) - c no longer rounds.
Wire kept_from_merging(LayerList& w, Wire x);
/// The same for arithmetic with a list of constants, where x may follow a reduction of a tensor with three axes.
/// OpenVINO would fuse the two, and lay the list along the wrong axis.
Wire kept_from_reduction(LayerList& w, Wire x);

/// Rounds towards zero. Exact for operands below 2^24.
Wire short_quotient(LayerList& w, Wire a, Wire b);
struct IntegerDivision {
  Wire quotient;
  Wire remainder;
};
/// Exact for all 32 bits. Rounds down with `floors`, and otherwise towards zero.
IntegerDivision long_division(LayerList& w, Wire a, Wire b, bool floors);
/// By squaring. OpenVINO's Power goes through f32.
Wire integer_power(LayerList& w, Wire base, Wire exponent);

/// `x` in i32 if it is an integer of 8 or 16 bits.
Wire promoted(LayerList& w, Wire x);
/// The result of arithmetic on promoted operands, in its own type again. It wraps around.
Wire demoted(LayerList& w, Wire x, ElementType to);

}  // namespace brink::formats::ir
