#pragma once

#include "formats/tensorflow/model.h"
#include "ops/custom/source_operator.h"

namespace brink::formats::tensorflow {

/// A type reads as brink's name for it, and a shape as its sizes. Throws Unsupported for a node that names a function.
ops::SourceOperator source_operator_of(const NodeDef& node, const MappedFile& file);

}  // namespace brink::formats::tensorflow
