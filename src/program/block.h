#pragma once

#include <optional>

#include "ops/custom/host_kernel.h"
#include "program/fact_table.h"
#include "program/weights.h"

namespace brink {

/// A tensor of a block or a function. A ValueId is an index into their list of these.
struct ValueInfo {
  /// Its type, whose sizes may be expressions in symbols. The constant is filled in only when the program is loaded.
  Fact fact;
  std::optional<WeightId> weight = {};
  /// In a block, this is filled in instead of the constant if the weight is encoded.
  std::shared_ptr<const EncodedTensor> encoded = {};
  /// The tensors of the user's model that it equals.
  std::vector<SourceName> names = {};
  /// What counters call it when a step only moves it.
  std::string label = {};
  /// The step that computes it.
  std::optional<size_t> producer = {};
  /// The last step that reads it; past the last step if it is an output or the next value of a state.
  std::optional<size_t> last_reader = {};
  /// The Concat step that it is a part of, or the view through which it reaches one, an output or a state. Its kernel
  /// writes it there in the first place, if it can.
  std::optional<size_t> destination = {};
};

/// What one kernel computes: a node, and those around it that the kernel does on the way. With these it is
/// activation(node(input * input_scale) + bias + addends).
struct Step {
  /// In an order in which they can run.
  std::vector<Node> nodes;
  /// The index of the main one.
  size_t main = 0;
  /// It follows from sizes alone, so binding evaluates it, and no kernel runs.
  bool is_size_arithmetic = false;

  /// For a Conv: its first input is not computed, being `unscaled_input` times one `input_scale` for each channel.
  ValueId unscaled_input = {};
  ValueId input_scale = {};
  /// For a MatMul: one constant for each column.
  ValueId bias = {};
  ValueIds addends = {};
  /// Whether the last node is one.
  bool has_activation = false;
  /// For a Conv: a later step takes the result's mean over each picture.
  bool is_averaged = false;
  /// The user's code for it, if it has any for the host.
  std::shared_ptr<const ops::HostKernel> host_kernel = {};

  /// Pairs of values that the fusion takes to have one shape. With open sizes one may turn out to be broadcast.
  std::vector<std::pair<ValueId, ValueId>> guards = {};
  /// The same work in smaller steps, for sizes at which a guard fails or the device has no such kernel. Only where
  /// sizes are open. The one with the main node keeps the bias.
  std::vector<Step> parts = {};

  const Node& node() const { return nodes[main]; }
  /// Of the main node. None for an optional input that was left out.
  ValueId input(size_t index) const { return index < node().inputs.size() ? node().inputs[index] : ValueId{}; }
  ValueId result() const { return nodes.back().outputs.front(); }
  const Node* activation() const { return has_activation ? &nodes.back() : nullptr; }
};

/// A tensor that a block keeps between inferences.
struct BlockState {
  /// next = the end of Concat(state, new frames): the frames are appended in place, and the state slides along.
  struct Sliding {
    /// What the Concat gives.
    ValueId window;
    size_t axis = 0;
  };

  ValueId read;
  ValueId write;
  WeightId initial = 0;
  std::optional<Sliding> sliding = {};
};

/// An input that is a state of the request, and is read where the request keeps it.
struct InPlaceState {
  /// Where it is in the request's list.
  size_t state = 0;
  size_t input = 0;
  /// Its next value, if the block makes that in the same memory: by appending, or by a scatter.
  std::optional<size_t> output = {};
  /// Along this axis the memory has spare room, so the input and the output are not dense.
  std::optional<size_t> growth_axis = {};
};

/// Steps that one device runs in a row. All their sizes follow from the sizes of the inputs, and from the elements
/// of the size inputs.
struct Block {
  std::vector<ValueInfo> values;
  std::vector<Step> steps;
  ValueIds inputs;
  /// By input: whether binding needs its elements.
  std::vector<bool> is_size_input;
  ValueIds outputs;
  /// Only a block with fixed sizes has any.
  std::vector<BlockState> states;
  /// Only a block on the host has any.
  std::vector<InPlaceState> in_place = {};
  /// Whether anything is left for each inference to decide. If not, it is bound once, for all requests.
  bool is_open = false;

  const ValueInfo& value(ValueId id) const { return values[id.index]; }
  const Fact& fact(ValueId id) const { return value(id).fact; }
};

}  // namespace brink
