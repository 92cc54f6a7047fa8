#pragma once

#include "formats/common/tf_ops/tf_ops.h"
#include "formats/tensorflow/model.h"

// The operators that only compute. Those that shape the graph are the translator's.
namespace brink::formats::tensorflow {

/// Null if there is none for real numbers.
tf_ops::Translation translation_for(std::string_view op);

/// Throws Unsupported if brink has no such operator.
ValueIds translate_operator(const NodeDef& node, Builder& b, BlockTranslator& blocks, ValueIds inputs, size_t outputs);

}  // namespace brink::formats::tensorflow
