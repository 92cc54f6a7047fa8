#pragma once

#include <optional>
#include <vector>

#include "base/nibbles.h"
#include "formats/common/encoding/encoder.h"

namespace brink::formats::onnx {

struct Weight {
  std::string name;
  Tensor tensor;
  /// If the tensor is the bytes of integers of 4 bits.
  std::optional<Nibbles> nibbles = {};
};

/// A TensorProto with its elements inside.
Encoder encode_tensor(const Weight& weight);

/// Writes a ModelProto: the fields of `model`, and a graph of the fields of `graph` with `weights` as its initializers.
/// Their elements go straight to the file, aligned so that readers can map them. Returns the files written.
std::vector<std::string> write_model_file(const std::string& path, const Encoder& model, const Encoder& graph,
                                          const std::vector<Weight>& weights, std::uint64_t largest_file_bytes);

}  // namespace brink::formats::onnx
