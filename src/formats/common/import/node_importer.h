#pragma once

#include <unordered_set>

#include "formats/common/import/node_order.h"

namespace brink::formats {

/// Translates nodes one by one, and knows the value of each tensor so far.
class NodeImporter {
 public:
  /// Adds the model's inputs to the graph. A cut is added when it is first read.
  NodeImporter(const ImportContext& context, const NodeOrder& order);

  /// The nodes that it reads must have been imported. If it becomes opaque, `remark` follows the reason.
  void import_node(size_t node, std::string_view remark = {});

  /// None for an operand that was left out, or that is on a branch that never runs.
  ValueId read(const Place& place);
  /// The same for a needed node that is not imported here, and whether the value's type rests on a guess.
  std::pair<ValueId, bool> operand(const Place& place);
  /// Gives a result of such a node its value. `tensor` is a name in the SourceGraph itself.
  void define(const std::string& tensor, ValueId value, bool is_guessed);

 private:
  ValueId value_of(const std::string& tensor);
  std::optional<TensorType> type_before_cut(const std::string& tensor);
  ValueIds translate(size_t node, const ValueIds& inputs);
  bool declare_outputs(const SourceNode& node, const ValueIds& inputs, std::vector<TensorType>& types) const;

  const ImportContext& context_;
  const NodeOrder& order_;
  Graph& graph_;
  std::unordered_map<std::string, ValueId> values_;
  /// The tensors that a needed node or an output reads.
  std::unordered_set<std::string_view> read_;
  /// The tensors whose types rest on a guess about an opaque node.
  std::unordered_set<std::string_view> guessed_;
};

}  // namespace brink::formats
