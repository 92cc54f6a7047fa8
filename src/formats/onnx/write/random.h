#pragma once

#include "formats/onnx/write/operators.h"
#include "formats/onnx/write/rewrites.h"
#include "ops/random/random.h"

namespace brink::formats::onnx {

/// Sizes that are not constants come from a tensor of that shape, and ONNX Runtime draws classes only from f32.
Replacement legalize_random(Builder& b, const Op& op, const ValueIds& in);

/// For an operator of a legalized() graph. Null unless it draws random numbers.
const ops::RandomSource* written_source(const Op& op);
/// For a node that has a written_source().
Spelling spell_random(const Graph& graph, const Node& node);

}  // namespace brink::formats::onnx
