#pragma once

#include "formats/common/tf_ops/tf_ops.h"
#include "formats/tensorflow/model.h"

namespace brink::formats::tensorflow {

/// A NodeDef that is being translated.
class NodeReader final : public tf_ops::Call {
 public:
  NodeReader(const NodeDef& node, Builder& builder, BlockTranslator& block_translator, ValueIds operands,
             size_t outputs)
      : Call(builder, block_translator, std::move(operands), outputs), node_(node) {}

  int64_t integer(std::string_view name, int64_t fallback) const override { return first(integers(name), fallback); }
  float real(std::string_view name, float fallback) const override { return first(reals(name), fallback); }
  Ints integers(std::string_view name) const override { return node_.attribute(name).integers(); }
  std::vector<float> reals(std::string_view name) const override { return node_.attribute(name).reals(); }
  std::string text(std::string_view name, std::string_view fallback) const override {
    return first(node_.attribute(name).texts(), std::string(fallback));
  }
  ElementType output_type(std::string_view name, ElementType fallback) const override {
    return node_.type(name) == DataType::invalid ? fallback : supported_type(node_.type(name));
  }

  /// For the tables below, whose translations are only ever given a NodeReader.
  static const NodeDef& node_of(const Call& call) { return static_cast<const NodeReader&>(call).node_; }

 private:
  template <class List, class T>
  static T first(const List& values, T fallback) {
    return values.empty() ? fallback : values[0];
  }

  const NodeDef& node_;
};

// The operators that TFLite lacks or defines differently.
tf_ops::Table layer_ops();
tf_ops::Table quantization_ops();
tf_ops::Table list_ops();
tf_ops::Table dropout_ops();
tf_ops::Table arithmetic_ops();
tf_ops::Table signal_ops();
tf_ops::Table decoder_ops();
tf_ops::Table filtered_resize_ops();
tf_ops::Table complex_ops();
/// Null for a node that has no complex operands. Throws Unsupported for one that has, and that brink cannot translate.
tf_ops::Translation complex_translation(const NodeDef& node);

}  // namespace brink::formats::tensorflow
