#pragma once

#include "formats/ir/target.h"
#include "graph/graph.h"

namespace brink::formats::ir {

/// Writes IR to `xml_path`, and the weights beside it with the ending ".bin". A Cast from an f16 constant is written as
/// a compressed weight. Throws Unsupported, naming every node that the target's IR cannot express, before it touches
/// either file.
void write(const Graph& graph, const std::string& xml_path, const Target& target = {});

}  // namespace brink::formats::ir
