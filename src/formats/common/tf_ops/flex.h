#pragma once

#include "graph/builder.h"

namespace brink::formats::tf_ops {

class Call;

/// TFLite's converter leaves an operator that it lacks to TensorFlow, as a NodeDef without a name. This translates such
/// a node on the operands of `call`. TensorFlow's reader has it, and TFLite's is given it.
using FlexTranslation = ValueIds (*)(const std::string& node, Call& call);

}  // namespace brink::formats::tf_ops
