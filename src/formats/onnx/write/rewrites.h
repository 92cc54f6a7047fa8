#pragma once

#include <optional>

#include "graph/operators/build.h"
#include "ops/layers/window.h"

// The parts of legalized(), by the file that defines them. Each rewrite emits into a builder that legalises those nodes
// too.
namespace brink::formats::onnx {

/// None where the node can be written as it is.
using Replacement = std::optional<ValueIds>;

/// None for an input that was left out.
inline ValueId at(const ValueIds& values, size_t index) { return index < values.size() ? values[index] : ValueId{}; }

template <class... Operators>
bool is_any_of(const Op& op) {
  return (op.is<Operators>() || ...);
}

// element_types.cpp

/// The dialect takes sizes and indices of any integer type, and ONNX does not.
void convert_indices(Builder& b, const Op& op, ValueIds& in);
/// For an element type that ONNX Runtime has no kernel for. Throws Unsupported if no other form gives the same.
Replacement legalize_types(Builder& b, const Op& op, const ValueIds& in);

// windows.cpp

/// Whether rounding up could add a window that starts in the padding. ONNX leaves it out only from opset 22 on.
bool may_drop_last_window(const ops::Window& window);
/// Convolutions, pools and resizes.
Replacement legalize_windows(Builder& b, const Op& op, const ValueIds& in, int64_t opset);

// quantization.cpp

/// Conversions, and products of dequantised weights.
Replacement legalize_quantized(Builder& b, const Op& op, const ValueIds& in);

// detection_output.cpp

Replacement legalize_detection_output(Builder& b, const Op& op, const ValueIds& in);

// older_opsets.cpp

/// For an operator, or a form of one, that came after this opset.
Replacement legalize_for_opset(Builder& b, const Op& op, const ValueIds& in, int64_t opset);

}  // namespace brink::formats::onnx
