#pragma once

#include "graph/graph.h"

namespace brink::formats::onnx {

/// Protocol buffers end at 2 GiB.
inline constexpr std::uint64_t kLargestFileBytes = (std::uint64_t{1} << 31) - 1;

/// The opsets that can be asked for.
inline constexpr int64_t kOldestOpset = 11;
inline constexpr int64_t kNewestOpset = 28;

struct WriteOptions {
  /// By default 17, which ONNX Runtime has loaded since 2022, or a later one if an operator needs it.
  std::optional<int64_t> opset = {};
  std::uint64_t largest_file_bytes = kLargestFileBytes;
};

struct WrittenModel {
  /// The path, and the path with ".data" if the weights would take it past the largest size.
  std::vector<std::string> files;
  int64_t opset;
};

/// Throws Unsupported, naming every node that ONNX or the opset cannot express, before it touches a file.
WrittenModel write(const Graph& graph, const std::string& path, const WriteOptions& options = {});

}  // namespace brink::formats::onnx
