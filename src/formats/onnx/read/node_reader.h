#pragma once

#include <unordered_map>
#include <unordered_set>

#include "base/errors.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/import/import.h"
#include "formats/onnx/model.h"
#include "formats/onnx/tensors.h"

namespace brink::formats::onnx {

/// What all the graphs and functions of one model share while it is imported.
struct ModelContext {
  const ModelProto& model;
  TensorLoader tensors;
  ReadOptions body_options;
  /// The initializers that keep two elements in a byte, if they have 4 bits.
  std::unordered_set<std::string> packed_names = {};
  /// Functions that call functions can multiply a small file's nodes.
  size_t translated_nodes = 0;
};

/// Where a node stands.
struct Scope {
  ModelContext* context;
  int64_t opset;
  /// How many subgraphs and function calls are around it.
  size_t depth = 0;
};

/// Where a sequence is the parts of one tensor, and their number is not known.
struct OpenSplit {
  int64_t axis = 0;
  /// Each part has one position, and lacks that axis.
  bool drops_axis = false;
};

/// What a subgraph or function takes or gives: a tensor, a sequence, or neither for an argument that was left out.
struct Operand {
  ValueId tensor = {};
  std::optional<ValueIds> sequence = {};
  /// If set, `sequence` is not the items, but the tensor and the lists of its parts' starts and ends.
  std::optional<OpenSplit> split = {};
};
using Operands = std::vector<Operand>;
/// Operands by the names that a subgraph or function knows them under.
using Bindings = std::vector<std::pair<std::string, Operand>>;
/// The sequences of one graph. They exist only during import, as lists of values.
using Sequences = std::unordered_map<std::string, Operand>;

/// One ONNX node, and the builder that its translation emits into. It notes which inputs and attributes are asked for,
/// so that finish() can refuse a node with any that the translation did not honour.
class NodeReader : public Builder {
 public:
  /// `values` are the node's inputs, followed by its captures.
  NodeReader(const Builder& builder, const Scope& scope, const NodeProto& node, const ValueIds& values,
             Sequences& sequences);

  const NodeProto& proto() const { return *node_; }
  const std::string& op() const { return node_->op; }
  const Scope& scope() const { return scope_; }
  int64_t opset() const { return scope_.opset; }
  size_t output_count() const { return node_->outputs.size(); }
  bool has_output(size_t index) const { return index < output_count() && !node_->outputs[index].empty(); }

  ValueId input(size_t index);
  ValueId optional_input(size_t index);
  /// From `first` on, with none for those that are left out.
  ValueIds inputs(size_t first = 0);
  Bindings captures() const;
  const ValueIds& sequence_input(size_t index);
  ValueIds sequence_output(ValueIds items) { return results({{.sequence = std::move(items)}}); }
  /// An input that may be a sequence.
  Operand operand(size_t index);
  /// What a translation returns for outputs that may be sequences.
  ValueIds results(const Operands& outputs);

  bool has(std::string_view name) const { return node_->find(name) != nullptr; }
  /// Null if it is missing and not required.
  const AttributeProto* attribute(std::string_view name, AttributeProto::Type type, bool is_required);
  /// Without a fallback, the attribute is required.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  float real(std::string_view name, std::optional<float> fallback = {});
  std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {});
  Ints integers(std::string_view name, const std::optional<Ints>& fallback = {});
  /// Empty if the attribute is missing.
  std::vector<float> reals(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);
  Tensor tensor(std::string_view name);
  const GraphProto& subgraph(std::string_view name);
  /// The enumerator at the position that the attribute has in `options`.
  template <class Enum>
  Enum choice(std::string_view name, std::string_view fallback, std::initializer_list<std::string_view> options) {
    return static_cast<Enum>(position(name, fallback, options));
  }
  /// Refuses any value but `supported`, which is also the default.
  void require(std::string_view name, int64_t supported);
  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  void finish() const;

 private:
  size_t position(std::string_view name, std::string_view fallback, std::initializer_list<std::string_view> options);

  Scope scope_;
  const NodeProto* node_;
  const ValueIds* values_;
  Sequences* sequences_;
  std::vector<bool> inputs_read_;
  std::vector<bool> attributes_read_;
};

/// A list that older opsets hold in an attribute, and newer ones in an input. None if the node has neither.
ValueId list_operand(NodeReader& n, std::string_view attribute, size_t input);
/// None in place of an empty tensor, which exporters write for an input that is left out.
ValueId unless_empty(NodeReader& n, ValueId list);

/// Emits the nodes of a subgraph or function into `builder`, with `prefix` before their names, and returns its outputs.
Operands inline_subgraph(Builder& builder, const Scope& outer, const GraphProto& graph, const Bindings& bindings,
                         const std::string& prefix = {});

}  // namespace brink::formats::onnx
