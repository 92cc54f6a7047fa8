#pragma once

#include "formats/common/import.h"
#include "formats/tensorflow/graph_def.h"

namespace brink::formats::tensorflow {

/// Imports a graph whose bytes lie in `file`. Variables become opaque nodes.
Graph import_graph_def(GraphDef graph, const MappedFile& file, const ReadOptions& options);

}  // namespace brink::formats::tensorflow
