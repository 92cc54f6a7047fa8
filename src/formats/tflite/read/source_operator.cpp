#include "formats/tflite/read/source_operator.h"

#include "base/text.h"
#include "formats/tflite/read/node_reader.h"

namespace brink::formats::tflite {
namespace {

using ops::CustomAttribute;

void add_builtin_options(const OperatorDef& op, std::vector<CustomAttribute>& attributes) {
  const std::vector<std::string> fields = split(op.builtin->options, ' ');
  for (int id = 0; id < std::ssize(fields); ++id) {
    if (fields[id].size() < 3) continue;
    const std::string name = fields[id].substr(0, fields[id].size() - 2);
    const char kind = fields[id].back();
    if (kind == 'f') {
      attributes.push_back(CustomAttribute::of_reals(name, {op.options.scalar<float>(id)}, false));
    } else if (kind == 'F') {
      attributes.push_back(CustomAttribute::of_reals(name, op.options.list<float, double>(id), true));
    } else if (kind == 'I') {
      attributes.push_back(CustomAttribute::of_integers(name, op.options.list<std::int32_t>(id), true));
    } else {
      attributes.push_back(CustomAttribute::of_integers(name, {integer_option(op, name, 0)}, false));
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
