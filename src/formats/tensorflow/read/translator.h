#pragma once

#include "formats/common/import/import.h"
#include "formats/tensorflow/model.h"

namespace brink::formats::tensorflow {

/// Imports a graph whose bytes lie in `file`. Variables become opaque nodes.
Graph import_model(GraphDef graph, const MappedFile& file, const ReadOptions& options);

}  // namespace brink::formats::tensorflow
