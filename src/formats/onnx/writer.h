#pragma once

#include "graph/graph.h"

namespace brink::formats::onnx {

/// Protocol buffers end at 2 GiB.
inline constexpr std::uint64_t kLargestFileBytes = (std::uint64_t{1} << 31) - 1;

/// Returns the files written: `path`, and `path`.data if the weights would take it past `largest_file_bytes`.
/// Throws Unsupported, naming every node that ONNX cannot express, before it touches a file.
std::vector<std::string> write(const Graph& graph, const std::string& path,
                               std::uint64_t largest_file_bytes = kLargestFileBytes);

}  // namespace brink::formats::onnx
