#pragma once

#include "graph/operators/custom.h"

namespace brink::simplegpu {

/// One argument of the kernel. Each is a buffer of its own, without padding.
struct Argument {
  enum class Kind : std::uint8_t { input, output, data };

  Kind kind = Kind::input;
  /// Which of the node's inputs or outputs it is.
  size_t port = 0;
  /// The tensor's sizes as B, F, Y and X. Giving it this shape moves no element.
  Ints sizes = {};
  /// The buffer holds the Transpose of that by these axes. Empty for BFYX, which needs no reordering.
  Ints permutation = {};
  /// For Kind::data: what the buffer holds.
  Tensor data = {};
};

/// All that OpenCL needs to run one node with static shapes.
struct Launch {
  /// The defines and the user's sources. Through #line, the compiler's messages name the user's files and lines.
  std::string source;
  std::string compiler_options;
  /// Further options, with which an #include finds the files beside the sources.
  std::string include_options = {};
  std::string entry;
  /// In the kernel's order. Every output of the node is among them exactly once.
  std::vector<Argument> arguments;
  /// One to three sizes. `local` is empty, or as long as `global`, which it divides.
  Ints global;
  Ints local;
  /// "layers.xml:12", where the layer is described: what an error starts with.
  std::string place;
};

/// For a node whose ops::Custom has `gpu`. Throws if the layer does not fit the node, naming the file and the line.
Launch plan_launch(const Graph& graph, const Node& node);

}  // namespace brink::simplegpu
