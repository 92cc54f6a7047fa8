#pragma once

#include "graph/graph.h"

namespace brink::formats::ir {

/// Writes IR v11 to `xml_path`, and the weights beside it with the ending ".bin". A Cast from an f16 constant is
/// written as a compressed weight. Throws Unsupported, naming every node that IR cannot express, before it touches
/// either file.
void write(const Graph& graph, const std::string& xml_path);

}  // namespace brink::formats::ir
