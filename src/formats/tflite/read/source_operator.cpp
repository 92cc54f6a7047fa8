#include "formats/tflite/read/source_operator.h"

#include "base/text.h"
#include "formats/tflite/read/flex_options.h"

namespace brink::formats::tflite {
namespace {

using ops::CustomAttribute;

/// The only texts are a variable's names, which are no attributes.
void add_builtin_options(const OperatorDef& op, std::vector<CustomAttribute>& attributes) {
  for (const Option& option : op.options) {
    const std::string name(option.name);
    if (const auto* integer = std::get_if<int64_t>(&option.value)) {
      attributes.push_back(CustomAttribute::of_integers(name, {*integer}, false));
    } else if (const auto* real = std::get_if<float>(&option.value)) {
      attributes.push_back(CustomAttribute::of_reals(name, {*real}, false));
    } else if (const auto* integers = std::get_if<Ints>(&option.value)) {
      attributes.push_back(CustomAttribute::of_integers(name, *integers, true));
    } else if (const auto* reals = std::get_if<std::vector<float>>(&option.value)) {
      attributes.push_back(CustomAttribute::of_reals(name, {reals->begin(), reals->end()}, true));
    }
  }
}

void add_quantization(std::string_view side, const std::vector<const TensorDef*>& tensors,
                      std::vector<CustomAttribute>& attributes) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] == nullptr || !tensors[i]->quantization) continue;
    const Quantization& quantization = *tensors[i]->quantization;
    const std::vector<double> scales(quantization.scales.begin(), quantization.scales.end());
    const bool is_list = scales.size() != 1;
    attributes.push_back(CustomAttribute::of_reals(format("{}_{}_scale", side, i), scales, is_list));
    attributes.push_back(
        CustomAttribute::of_integers(format("{}_{}_zero_point", side, i), quantization.zero_points, is_list));
  }
}

}  // namespace

ops::SourceOperator source_operator_of(const OperatorDef& op) {
  ops::SourceOperator source{std::string(op.name)};
  if (op.builtin != nullptr) {
    add_builtin_options(op, source.attributes);
  } else if (!op.custom_options.empty()) {
    source.attributes = flex_attributes(op.custom_options);
    const auto bytes = std::as_bytes(std::span(op.custom_options));
    source.attributes.push_back(
        CustomAttribute::of_tensor("custom_options", Tensor::copy_of(ElementType::u8, {std::ssize(bytes)}, bytes)));
  }
  add_quantization("input", op.inputs, source.attributes);
  add_quantization("output", op.outputs, source.attributes);
  return source;
}

}  // namespace brink::formats::tflite
