#pragma once

#include "base/files/mapped_file.h"
#include "formats/common/import/import.h"
#include "formats/onnx/model.h"

namespace brink::formats::onnx {

/// Imports the main graph of a model whose bytes lie in `file`.
Graph import_model(ModelProto model, const MappedFile& file, const ReadOptions& options);

}  // namespace brink::formats::onnx
