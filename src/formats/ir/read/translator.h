#pragma once

#include <set>

#include "formats/ir/read/node_reader.h"
#include "formats/ir/read/state.h"
#include "formats/ir/read/tensor_names.h"
#include "formats/ir/tensors.h"

namespace brink::formats::ir {

/// Imports the layers of a model, or of one body.
class NetworkTranslator final : private Translator {
 public:
  static Graph read_model(const Document& document, const WeightsReader& weights, const ReadOptions& options);

  /// A body, with an input for each of `parameters` and an output for each of `results`, which are positions of layers.
  Graph read_body(const Subnetwork& body, const std::vector<std::pair<size_t, TensorType>>& parameters,
                  const std::vector<size_t>& results) const;

  /// Throws Unsupported for a type of layer that brink lacks.
  static ValueIds read_layer(NodeReader& n);

  const Document& document() const { return *document_; }
  const Layer& layer_at(Wire wire) const { return (*layers_)[wire.layer]; }
  const WeightsReader& weights() const { return *weights_; }
  /// Throws Unsupported in a body.
  Variables& variables();

 private:
  NetworkTranslator(const Document& document, const WeightsReader& weights, const Layers& layers,
                    const ReadOptions& options);

  void add_parameter(size_t layer, TensorType type);
  /// Returns the tensor that the Result gives.
  std::string add_result(size_t layer);
  void add_operations();
  void order_assignments();
  void add_node(size_t layer, std::vector<std::string> outputs);

  ValueIds translate(size_t index, Builder& builder, const ValueIds& inputs) override;
  Tensor constant(const std::string& name) override;
  std::optional<TensorType> declared_type(const std::string& name) const override;
  std::shared_ptr<const ops::SourceOperator> source_operator(size_t index) override;
  ValueIds emit_custom(size_t index, Builder& builder, const ops::Custom& op, const ValueIds& inputs) override;
  void name_outputs(size_t layer, Graph& graph, const ValueIds& outputs) const;

  const Document* document_;
  const WeightsReader* weights_;
  const Layers* layers_;
  /// Whether the user chose outputs, which may be any tensors.
  bool has_chosen_outputs_;
  ReadOptions body_options_;
  TensorNames names_;
  SourceGraph source_;
  /// For each node of `source_`.
  std::vector<size_t> node_layers_;
  std::unordered_map<std::string, Wire> wires_;
  std::set<Wire> read_wires_;
  std::optional<Variables> variables_;
};

}  // namespace brink::formats::ir
