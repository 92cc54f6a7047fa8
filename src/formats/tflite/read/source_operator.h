#pragma once

#include "formats/tflite/model.h"
#include "ops/custom/source_operator.h"

namespace brink::formats::tflite {

/// The attributes are a builtin's options, or a custom operator's: its raw "custom_options", and their entries if they
/// are a FlexBuffers map. A quantised tensor adds its own, as in "input_0_scale" and "output_0_zero_point".
ops::SourceOperator source_operator_of(const OperatorDef& op);

}  // namespace brink::formats::tflite
