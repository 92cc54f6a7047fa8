#pragma once

#include <set>

#include "execute/gpu/elementwise.h"

namespace brink::gpu {

/// A node, and the nodes after it that its kernel does on the way: activation(node + addends).
struct Fused {
  /// In order, the main one first.
  std::vector<const Node*> nodes;
  ValueIds addends = {};
  std::optional<ops::Unary> activation = {};

  const Node& node() const { return *nodes.front(); }
  template <class T>
  const T& op() const {
    return *node().op.as<T>();
  }
  /// None for an optional input that was left out.
  ValueId input(size_t index) const { return index < node().inputs.size() ? node().inputs[index] : ValueId{}; }
  ValueId result() const { return nodes.back()->outputs.front(); }
};

/// Decides where the values of a graph lie while its nodes become commands. Images are channels-last, and transposes,
/// slices and most reshapes only relabel. A part of a Concat, or a state's next value, is written where it belongs.
class Lowering : public Assembler {
 public:
  Lowering(const Graph& graph, Machine& machine);

  const Graph& graph() const { return *graph_; }
  Ints shape(ValueId value) const { return graph_->shape(value).sizes(); }
  ElementType stored_type(ValueId value) const;

  /// Where a value that is already computed lies.
  View view(ValueId value);
  /// The same, after a change of layout if that is needed.
  View view(ValueId value, const Order& order, Packing packing);
  /// A value broadcast to the shape of `y`, for a kernel that goes through y in its order.
  View beside(const View& y, ValueId value);
  Epilogue epilogue_of(const Fused& group, const View& y);
  /// A dense copy of `source`, as a step of its own. `value` is what it holds, if known.
  View reordered(const View& source, const Order& order, ElementType type, ValueId value = {});
  /// `source` if it has that packing, and else such a copy.
  View packed(const View& source, const Order& order, Packing packing, ValueId value = {});
  /// `source` in another shape, through a row-major copy if its elements have to move.
  View reshaped(const View& source, const Ints& shape);
  /// Runs `copies`, which rearrange `source`, as a step of its own.
  void as_reorder(const View& source, ValueId value, const std::function<void()>& copies);

  /// A place for a value that is about to be computed, in that order if it is not decided yet.
  View output(ValueId value, const Order& order, Packing packing = Packing::any);
  /// Says where a value lies that got no place from output().
  void place(ValueId value, View view) { places_[value.index].view = std::move(view); }
  /// Says that a node which moves nothing gives this view of its first input.
  void relabel(const Node& node, size_t output, View view);
  /// Lets an observer see the node's outputs.
  void probe(const Node& node);

  /// Hands the outputs and states over.
  std::unique_ptr<GpuProgram> finish();

 private:
  struct Place {
    std::optional<View> view;
    /// Set aside before the value is computed.
    std::optional<View> reserved;
    /// The first Concat that takes it.
    const Node* concat = nullptr;
    /// The source nodes that only relabelled it. A change of layout does their work.
    Origins relabelled_by;
  };

  void arrive(ValueId value, const View& dense);
  void reserve(ValueId value, const Order& order);

  const Graph* graph_;
  // By value index.
  std::vector<std::int32_t> uses_;
  std::vector<Place> places_;
  /// By state.
  std::vector<View> next_states_;
  /// Those of the inputs and the present states, which an observer may not replace.
  std::set<std::int32_t> given_blocks_;
};

}  // namespace brink::gpu
