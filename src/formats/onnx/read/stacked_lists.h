#pragma once

#include "formats/onnx/model.h"

namespace brink::formats::onnx {

/// TorchScript loops append to a list that is stacked afterwards. This makes each such list one of the Loop's own
/// stacked outputs, so that its length need not be known ahead of time. The ConcatFromSequence that read it moves
/// to the domain "brink.stacked", where it takes the items already stacked along axis 0.
void stack_lists_in_loops(GraphProto& graph);

}  // namespace brink::formats::onnx
