#pragma once

#include <map>

#include "devices/cpu/assembler.h"
#include "devices/cpu/line_sums.h"

namespace brink::cpu {

/// Decides where the values of a graph lie while its nodes become actions.
///
/// A value that is headed for a Concat, a model output or a state is written there in the first place, whenever its
/// kernel can. So those cost no copy.
class Lowering : public Assembler {
 public:
  Lowering(const Graph& graph, Machine& machine);

  const Graph& graph() const { return *graph_; }
  Ints shape(ValueId value) const { return graph_->shape(value).sizes(); }
  /// The name of a vector kernel, with the instruction set.
  std::string tuned(std::string_view kernel) const { return format("{}_{}", kernel, isa()); }

  /// Where a value that is already computed lies. No address for an input that was left out.
  View view(ValueId value);
  /// The same, after a change of layout if that is needed.
  View view(ValueId value, const Order& order, Packing packing);
  /// `source`, or a dense copy of it if it does not have that packing. `value` is what it holds, if that is known.
  View packed(const View& source, const Order& order, Packing packing, ValueId value = {});

  /// A place for a value that is about to be computed, in that order if it is not decided yet.
  View output(ValueId value, const Order& order, Packing packing);
  /// Says that a node which moves nothing gives this view of its input.
  void relabel(const Node& node, size_t output, View view);

  /// For a picture whose place is settled, and dense.
  LineSums keep_line_sums(ValueId picture);
  /// Null unless they were kept.
  const LineSums* line_sums(ValueId picture) const;

  /// Lets an observer see those outputs of a node, just lowered, that have a source name and are read.
  void probe_outputs(const Node& node);

  /// Copies what did not reach its output or state by itself.
  std::unique_ptr<CpuProgram> finish();

 private:
  /// A state that is only extended along an axis and cut back to its length.
  struct History {
    size_t state;
    size_t axis;
  };

  std::optional<History> as_history(size_t state) const;
  void find_destinations();
  StepInfo reorder_step(const View& source, ValueId value) const;
  const std::optional<View>& reserve(ValueId value, const Order& order, int depth = 0);
  View reserve_history(ValueId window, History history, const Order& order);

  const Graph* graph_;
  // By value index.
  std::vector<std::int32_t> uses_;
  std::vector<std::optional<View>> views_;
  std::vector<std::optional<View>> reserved_;
  /// The Concat that the value is part of, or the Transpose or reshape through which it goes to a destination.
  std::vector<const Node*> destinations_;
  /// The source nodes that only relabelled the value. A change of layout does their work.
  std::vector<Origins> relabelled_by_;

  std::map<ValueId, LineSums> line_sums_;
  std::map<ValueId, History> histories_;
  std::vector<StateLayout> states_;
  /// The outputs and ordinary states, and where each must end up.
  std::vector<std::pair<ValueId, View>> sinks_;
};

}  // namespace brink::cpu
