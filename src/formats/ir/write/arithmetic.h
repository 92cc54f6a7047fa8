#pragma once

#include "formats/ir/write/layer_list.h"
#include "graph/graph.h"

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
/// By value index: whether its last bit matters, because it goes on to be rounded to a whole number or compared.
std::vector<bool> decisive_values(const Graph& graph);

/// Rounds towards zero. Exact for operands below 2^24.
Wire short_quotient(LayerList& w, Wire a, Wire b);
struct IntegerDivision {
  Wire quotient;
  Wire remainder;
};
/// Exact for all 32 bits. Rounds down with `floors`, and otherwise towards zero.
IntegerDivision long_division(LayerList& w, Wire a, Wire b, bool floors);

/// `x` in i32 if it is an integer of 8 or 16 bits.
Wire promoted(LayerList& w, Wire x);
/// The result of arithmetic on promoted operands, in its own type again. It wraps around.
Wire demoted(LayerList& w, Wire x, ElementType to);

}  // namespace brink::formats::ir
