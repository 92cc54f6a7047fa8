#pragma once

#include "formats/common/import/import.h"
#include "formats/tflite/model.h"

namespace brink::formats::tflite {

/// Imports the first of `subgraphs`, whose bytes lie in `file`.
Graph import_model(const std::vector<SubgraphDef>& subgraphs, const MappedFile& file, const ReadOptions& options);

}  // namespace brink::formats::tflite
