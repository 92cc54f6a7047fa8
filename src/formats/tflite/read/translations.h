#pragma once

#include "formats/tflite/read/node_reader.h"

namespace brink::formats::tflite {

/// Emits an operator that calls no subgraph, with its weights dequantised and its fused activation applied.
ValueIds translate_operator(const OperatorDef& op, Builder& b, BlockTranslator& blocks, ValueIds inputs);

}  // namespace brink::formats::tflite
