#pragma once

#include "program/fact_table.h"

// Kernels that the user wrote, as the GPU's binder sees them. It knows nothing of the files that describe them.
namespace brink::gpu {

/// One argument of the kernel. Each is a buffer of its own, without padding.
struct UserArgument {
  enum class Kind : std::uint8_t { input, output, data };

  Kind kind = Kind::input;
  /// Which of the node's inputs or outputs it is.
  size_t port = 0;
  /// The tensor's sizes as B, F, Y and X. Giving it this shape moves no element.
  Ints sizes = {};
  /// The buffer holds the Transpose of that by these axes. Empty for BFYX, which needs no reordering.
  Ints permutation = {};
  /// For Kind::data: what the buffer holds, whatever the node's sizes.
  Tensor data = {};
};

/// All that it takes to run one node at given sizes.
struct UserLaunch {
  /// The defines and the user's sources. Through #line, the compiler's messages name the user's files and lines.
  std::string source;
  std::string compiler_options;
  /// Further options, with which an #include finds the files beside the sources.
  std::string include_options = {};
  std::string entry;
  /// In the kernel's order. Every output of the node is among them exactly once.
  std::vector<UserArgument> arguments;
  /// One to three sizes. `local` is empty, or as long as `global`, which it divides.
  Ints global;
  Ints local;
  /// "layers.xml:12", where the layer is described: what an error starts with.
  std::string place;
};

class UserKernels {
 public:
  virtual ~UserKernels() = default;

  virtual bool has_kernel(const Node& node) const = 0;
  /// For a node with a kernel, whose shapes are static. Throws if the kernel does not fit it.
  virtual UserLaunch plan(FactTable facts, const Node& node) const = 0;
};

}  // namespace brink::gpu
