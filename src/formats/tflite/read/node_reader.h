#pragma once

#include "formats/common/tf_ops/tf_ops.h"
#include "formats/tflite/model.h"

namespace brink::formats::tflite {

/// An operator that is being translated. Its options go by the names in schema.fbs.
class NodeReader final : public tf_ops::Call {
 public:
  NodeReader(const OperatorDef& op, Builder& builder, BlockTranslator& block_translator, ValueIds operands)
      : Call(builder, block_translator, std::move(operands), op.outputs.size()), op_(op) {}

  int64_t integer(std::string_view name, int64_t fallback) const override;
  float real(std::string_view name, float fallback) const override;
  Ints integers(std::string_view name) const override;
  std::vector<float> reals(std::string_view name) const override;
  std::string text(std::string_view name, std::string_view fallback) const override;
  /// The type that the file declares for the first output.
  ElementType output_type(std::string_view name, ElementType fallback) const override;

  /// For the tables below, whose translations are only ever given a NodeReader.
  static const OperatorDef& operator_of(const Call& call) { return static_cast<const NodeReader&>(call).op_; }

 private:
  const OperatorDef& op_;
};

// The operators that TensorFlow lacks or defines differently, under TFLite's names.
tf_ops::Table layer_ops();
tf_ops::Table variant_ops();
tf_ops::Table recurrent_ops();
tf_ops::Table custom_ops();

/// The number of the activation that the operator applies to its result; 0 for none.
int64_t fused_activation(const OperatorDef& op);
/// Applies a fused activation, given by its number.
ValueId activated(Builder& b, ValueId x, int64_t activation);
/// The bounds of one that only clamps.
std::optional<std::pair<float, float>> activation_bounds(int64_t activation);
/// Leaves `next` in the state that was read as `variable`, unless the user has made that an input.
void update_state(Builder& b, ValueId variable, ValueId next);
/// x, which stands for `tensor`, as real numbers if that is quantised.
ValueId dequantized(Builder& b, ValueId x, const TensorDef& tensor);
/// The same for the weights of a hybrid operator: one with float activations.
ValueId dequantized_weights(Builder& b, ValueId x, const TensorDef& tensor, const OperatorDef& op);

}  // namespace brink::formats::tflite
