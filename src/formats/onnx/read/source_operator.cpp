#include "formats/onnx/read/source_operator.h"

#include "base/errors.h"

namespace brink::formats::onnx {
namespace {

ops::CustomAttribute custom_attribute(const AttributeProto& attribute, TensorLoader& tensors) {
  using enum AttributeProto::Type;
  using ops::CustomAttribute;
  const std::string name(attribute.name);
  switch (attribute.type) {
    case integer:
    case integers:
      return CustomAttribute::of_integers(name, attribute.integers, attribute.type == integers);
    case real:
    case reals:
      return CustomAttribute::of_reals(name, {attribute.reals.begin(), attribute.reals.end()}, attribute.type == reals);
    case text:
    case texts:
      return CustomAttribute::of_texts(name, {attribute.bytes.begin(), attribute.bytes.end()}, attribute.type == texts);
    case tensor:
      return CustomAttribute::of_tensor(name, tensors.load(attribute.bytes[0]));
    case sparse_tensor:
      return CustomAttribute::of_tensor(name, tensors.load_sparse(attribute.bytes[0]));
    default:
      throw Unsupported("a custom operator's attributes are numbers, texts and tensors, and '{}' is not", name);
  }
}

}  // namespace

ops::SourceOperator source_operator_of(const NodeProto& node, TensorLoader& tensors) {
  ops::SourceOperator op{node.op, node.domain};
  for (const AttributeProto& attribute : node.attributes) op.attributes.push_back(custom_attribute(attribute, tensors));
  return op;
}

}  // namespace brink::formats::onnx
