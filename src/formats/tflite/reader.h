#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"
#include "formats/common/tf_ops/flex.h"

namespace brink::formats::tflite {

/// Whether the bytes carry TFLite's file identifier.
bool recognizes(std::string_view bytes);

/// Reads the subgraph of the chosen signature, or else the first, and those that it calls.
Graph read(const MappedFile& file, const ReadOptions& options, tf_ops::FlexTranslation flex);

/// The operators that it reads, in no order.
std::vector<std::string> operator_names();

}  // namespace brink::formats::tflite
