#pragma once

#include "graph/operators/build.h"

// Functions that neither the dialect nor all the formats that brink writes have. The textbook formula of each cancels,
// overflows or loses a sign somewhere. These forms keep their digits, in brink and in the runtimes that it writes for.
namespace brink::formats {

/// exp(x) - 1
ValueId exp_minus_one(Builder& b, ValueId x);
/// log(1 + x)
ValueId log_one_plus(Builder& b, ValueId x);
/// 1 - erf(x). For f32 and f64 its last node is a Where on x < 0.
ValueId complementary_error(Builder& b, ValueId x);
/// As atan2 in C, signed zeros and infinities included.
ValueId arc_tangent(Builder& b, ValueId y, ValueId x);
/// sqrt(x² + y²)
ValueId hypotenuse(Builder& b, ValueId x, ValueId y);

}  // namespace brink::formats
