#include "formats/tensorflow/read/source_operator.h"

#include "base/errors.h"

namespace brink::formats::tensorflow {
namespace {

ops::CustomAttribute custom_attribute(const std::string& name, const Attribute& value, const MappedFile& file) {
  using ops::CustomAttribute;
  if (!value.functions().empty()) {
    throw Unsupported("a custom operator's attributes are numbers, texts and tensors, and '{}' is a function", name);
  }
  if (value.is_tensor()) return CustomAttribute::of_tensor(name, value.tensor(file));
  if (const std::vector<float> reals = value.reals(); !reals.empty()) {
    return CustomAttribute::of_reals(name, {reals.begin(), reals.end()}, value.is_list());
  }
  std::vector<std::string> texts = value.texts();
  for (const DataType type : value.types()) {
    const auto element = element_type(type);
    texts.push_back(element ? to_string(*element) : format("type {}", static_cast<int>(type)));
  }
  const std::vector<Shape> shapes = value.shapes();
  if (!value.is_list() && shapes.size() == 1 && shapes[0].is_ranked()) {
    Ints sizes;
    for (const Dim& dim : shapes[0].dims()) sizes.push_back(dim.known().value_or(-1));
    return CustomAttribute::of_integers(name, sizes, true);
  }
  for (const Shape& shape : shapes) texts.push_back(to_string(shape));
  if (!texts.empty()) return CustomAttribute::of_texts(name, std::move(texts), value.is_list());
  const Ints integers = value.integers();
  return CustomAttribute::of_integers(name, integers, value.is_list() || integers.size() != 1);
}

}  // namespace

ops::SourceOperator source_operator_of(const NodeDef& node, const MappedFile& file) {
  ops::SourceOperator op{node.op};
  for (const auto& [name, value] : node.attributes) {
    // Those that start with an underscore are TensorFlow's own notes.
    if (!name.starts_with('_')) op.attributes.push_back(custom_attribute(std::string(name), value, file));
  }
  return op;
}

}  // namespace brink::formats::tensorflow
