#pragma once

#include "graph/operators/build.h"

// Ranges of floats differ among the runtimes. ops::Range is ONNX Runtime's: it counts its elements in f64, which gives
// 101 for (0, 1, 0.01F), and adds the step again and again. The others count in the elements' own type, and get 100.
// All the operands here are scalars of one type. A range of integers is the same everywhere.
namespace brink::formats {

/// ceil((limit - start) / delta) in the floats' own type, as an i64 that is not negative.
ValueId range_length(Builder& b, ValueId start, ValueId limit, ValueId delta);
/// start + i * delta for each i below `length`, an integer.
ValueId progression(Builder& b, ValueId start, ValueId delta, ValueId length);

/// The range of TensorFlow and OpenVINO: a progression of range_length() elements.
ValueId multiplied_range(Builder& b, ValueId start, ValueId limit, ValueId delta);
/// TFLite's: range_length() elements, each the rounded sum of the one before and the step.
ValueId accumulated_range(Builder& b, ValueId start, ValueId limit, ValueId delta);

}  // namespace brink::formats
