#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"

namespace brink::formats::tflite {

/// Whether the bytes carry TFLite's file identifier.
bool recognizes(std::string_view bytes);

/// Reads the first subgraph, and those that it calls.
Graph read(const MappedFile& file, const ReadOptions& options);

/// The operators that it reads, in no order.
std::vector<std::string> operator_names();

}  // namespace brink::formats::tflite
