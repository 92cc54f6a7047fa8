#pragma once

#include "formats/common/import/import.h"

namespace brink::formats {

using InputShapes = std::map<std::string, Shape>;

/// For each input without a rank, the only one that the graph's nodes accept, if there is just one: a convolution
/// settles it, through whatever lies before. The sizes are open.
InputShapes settled_input_shapes(const Graph& graph);
/// The graph with those shapes.
Graph with_input_ranks(Graph graph);

/// Translations are better, and some only possible, where ranks are known. So if a first import settles any, the file
/// is imported again with those shapes.
Graph import_with_settled_ranks(const ReadOptions& options, const std::function<Graph(const InputShapes&)>& import);

}  // namespace brink::formats
