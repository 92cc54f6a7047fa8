#pragma once

#include "formats/common/offload/framework.h"
#include "graph/operators/custom.h"

namespace brink::formats {

/// A reader's account of one piece, from which its framework makes a model. Each cut() in framework_process.py says
/// what it takes.
struct Excerpt {
  std::string description;
  /// The part of the source file that the description refers to.
  std::string_view file = {};
};

/// All that a reader knows of offloading. Whoever implements it chooses the nodes, and has their framework run them.
class Offloader {
 public:
  virtual ~Offloader() = default;

  /// Comes before chooses() for the nodes of each graph.
  virtual void meet(const Origins& nodes) = 0;
  /// Whether the user asks for the node to be offloaded.
  virtual bool chooses(const Origin& node) = 0;
  /// Whether an earlier reading of the file found that the node has to be offloaded.
  virtual bool is_forced(const Origin& node, bool is_in_body) const = 0;
  /// Chooses the node from the next reading on, and makes sure that there is one.
  virtual void force(const Origin& node) = 0;

  struct Made {
    /// Of use only if no input or output is foreign.
    ops::Custom op;
    /// For each input and output: the framework's name for its type if brink has no such tensors, and else empty.
    std::vector<std::string> foreign_inputs;
    std::vector<std::string> foreign_outputs;
  };
  /// The node that runs a new piece. Throws Unsupported if the framework will not take it.
  virtual Made make(const Framework& framework, const Excerpt& excerpt, std::span<const TensorType> inputs,
                    const Origins& nodes) = 0;
  /// The node that runs a piece that a converted model holds.
  virtual ops::Custom revive(std::shared_ptr<const ops::SourceOperator> stored) = 0;

  /// How often a body has had a node that could not be offloaded alone. The node that holds the body goes instead.
  size_t failures_in_bodies = 0;
};

}  // namespace brink::formats
