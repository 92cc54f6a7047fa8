#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"

namespace brink::formats::onnx {

/// Whether the bytes start as an ONNX model does, even if they are cut short.
bool recognizes(std::string_view bytes);

/// Weights stay mapped. External data must lie in the folder of `file`, or below it.
Graph read(const MappedFile& file, const ReadOptions& options = {});

/// The operators that it reads, in no order.
std::vector<std::string> operator_names();

}  // namespace brink::formats::onnx
