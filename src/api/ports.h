#pragma once

#include "brink/tensor_info.h"
#include "graph/graph.h"

namespace brink {

/// A model's inputs, outputs and states, as its caller sees them.
struct Ports {
  explicit Ports(const Graph& graph);

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> states;
};

/// The position of `name`, with or without TensorFlow's ":0". If there is none, the error calls the ports by `kind`
/// ("input") and offers the nearest names.
size_t index_of(std::span<const TensorInfo> ports, std::string_view name, std::string_view kind);

/// The shape that a caller asks for input `name`, where -1 leaves a size open.
Shape requested_shape(std::string_view name, const Ints& sizes);

/// Whether the tensor has the port's type and every size that is known of it.
bool fits(const Tensor& tensor, const TensorInfo& port);

}  // namespace brink
