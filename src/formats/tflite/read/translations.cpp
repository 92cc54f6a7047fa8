#include "formats/tflite/read/translations.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/import/import.h"
#include "formats/tflite/read/quantization.h"
#include "formats/tflite/reader.h"

namespace brink::formats::tflite {
namespace {

bool is_among(const OperatorDef& op, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), op.name) != names.end();
}

tf_ops::Translation translation_for(const Builtin& op) {
  for (const tf_ops::Table table : {layer_ops(), variant_ops(), recurrent_ops()}) {
    if (const tf_ops::Translation translation = tf_ops::find_in(table, op.name)) return translation;
  }
  return op.tensorflow_name.empty() ? nullptr : tf_ops::find_translation(op.tensorflow_name);
}

tf_ops::Translation translation_for(const OperatorDef& op) {
  return op.builtin != nullptr ? translation_for(*op.builtin) : tf_ops::find_in(custom_ops(), op.name);
}

bool has_weights(const OperatorDef& op) {
  return is_among(op, {"FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}) ||
         tf_ops::find_in(recurrent_ops(), op.name) != nullptr;
}

/// Integers of 32 bits or more stand for reals only as a bias or in a conversion. Other kernels pass over their scale.
bool stands_for_reals(const TensorDef* tensor, const OperatorDef& op) {
  if (tensor == nullptr || !(tensor->quantization || tensor->has_other_quantization)) return false;
  const bool is_sizes = op.name == "TRANSPOSE_CONV" && !op.inputs.empty() && tensor == op.inputs[0];
  return size_of(tensor->type().element) <= sizeof(std::int16_t) || is_among(op, {"QUANTIZE", "DEQUANTIZE"}) ||
         (has_weights(op) && !is_sizes);
}

/// Whether the operator multiplies float activations by weights that may be bytes.
bool is_hybrid(const OperatorDef& op) {
  const size_t data = op.name == "TRANSPOSE_CONV" ? 2 : 0;
  return has_weights(op) && data < op.inputs.size() && op.inputs[data] != nullptr &&
         op.inputs[data]->element() == ElementType::f32;
}

void dequantize_inputs(const OperatorDef& op, Builder& b, ValueIds& inputs) {
  const bool gives_f32 = !op.outputs.empty() && op.outputs[0]->element() == ElementType::f32;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_half = inputs[i] && b.element(inputs[i]) == ElementType::f16;
    if (!stands_for_reals(op.inputs[i], op) && !(is_half && gives_f32)) continue;
    inputs[i] = is_hybrid(op) && size_of(b.element(inputs[i])) == 1
                    ? dequantized_weights(b, inputs[i], *op.inputs[i], op)
                    : dequantized(b, inputs[i], *op.inputs[i]);
  }
}

/// Complex tensors exist only between a Fourier transform and the operators that take it apart.
void check_types(const OperatorDef& op) {
  const bool takes_complex = is_among(op, {"RFFT2D", "RESHAPE", "SQUEEZE", "REAL", "IMAG", "COMPLEX_ABS"});
  for (const auto* tensors : {&op.inputs, &op.outputs}) {
    for (const TensorDef* tensor : *tensors) {
      if (tensor != nullptr && !(takes_complex && tensor->stored_type == StoredType::complex64)) tensor->type();
    }
  }
}

}  // namespace

ValueIds translate_operator(const OperatorDef& op, Builder& b, BlockTranslator& blocks, ValueIds inputs) {
  const tf_ops::Translation translation = translation_for(op);
  if (translation == nullptr) throw Unsupported(kNoSuchOperator);
  check_types(op);
  NodeReader call(op, b, blocks, std::move(inputs));
  const bool computes = !takes_stored_integers(op);
  if (!computes) {
    add_padding_value(call);
  } else if (const auto result = translate_in_integers(call, translation)) {
    return {*result};
  } else {
    dequantize_inputs(op, b, call.inputs);
  }

  ValueIds outputs = translation(call);
  for (size_t i = 0; i < std::min(outputs.size(), op.outputs.size()); ++i) {
    outputs[i] = activated(b, outputs[i], fused_activation(op));
    if (computes && stands_for_reals(op.outputs[i], op) && is_float(b.element(outputs[i]))) {
      outputs[i] = quantized(b, outputs[i], *op.outputs[i]);
    } else if (const auto declared = op.outputs[i]->element()) {
      outputs[i] = ops::cast(b, outputs[i], *declared);
    }
  }
  return outputs;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names = tf_ops::names_in(custom_ops());
  // These shape the graph, and have no translation.
  names.insert(names.end(), {"IF", "WHILE", "CALL", "CALL_ONCE", "STABLEHLO_COMPOSITE", "VAR_HANDLE", "READ_VARIABLE",
                             "ASSIGN_VARIABLE"});
  const Builtin& unknown = builtin(-1);
  for (std::int32_t number = 0; &builtin(number) != &unknown; ++number) {
    if (translation_for(builtin(number)) != nullptr) names.emplace_back(builtin(number).name);
  }
  return names;
}

}  // namespace brink::formats::tflite
