#pragma once

#include <string>
#include <vector>

#include "ops/core/op.h"

// An operator applied to values: what graphs and programs are both made of.
namespace brink {

/// Names a value of one graph or block. The default names none: an optional input that was left out.
struct ValueId {
  std::int32_t index = -1;

  explicit operator bool() const { return index >= 0; }
  auto operator<=>(const ValueId&) const = default;
};
using ValueIds = SmallVector<ValueId, 4>;

/// A node of the user's model, in that model's own words.
struct Origin {
  std::string name;
  std::string op;

  bool operator==(const Origin&) const = default;
};
using Origins = std::vector<Origin>;

/// A tensor of the user's model that a value equals.
struct SourceName {
  std::string name;
  /// The Transpose that turns the value into that tensor; empty if none is needed.
  Ints permutation = {};
};

struct Node {
  Op op;
  ValueIds inputs;
  ValueIds outputs;
  /// The source nodes whose work this does, in order.
  Origins origins;
};

/// "node 'head/pool' (GlobalAveragePool)", in the user's names.
std::string describe(const Origin& origin);
std::string describe(const Node& node);

/// Runs one node's reference evaluation. An error names the node.
std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs);

}  // namespace brink
