#pragma once

#include "formats/ir/read/node_reader.h"

namespace brink::formats::ir {

/// Older converters spell a recurrent layer as a TensorIterator around one cell. This reads such a layer whole, which
/// is faster and can be streamed. Gives nothing, and emits nothing, for any other TensorIterator.
ValueIds read_iterated_cell(NodeReader& n);

}  // namespace brink::formats::ir
