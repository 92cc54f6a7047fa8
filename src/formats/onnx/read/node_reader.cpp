#include "formats/onnx/read/node_reader.h"

#include <algorithm>

namespace brink::formats::onnx {

using Type = AttributeProto::Type;

NodeReader::NodeReader(const Builder& builder, const Scope& scope, const NodeProto& node, const ValueIds& values,
                       Sequences& sequences)
    : Builder(builder),
      scope_(scope),
      node_(&node),
      values_(&values),
      sequences_(&sequences),
      inputs_read_(node.inputs.size()),
      attributes_read_(node.attributes.size()) {}

ValueId NodeReader::optional_input(size_t index) {
  if (index >= node_->inputs.size()) return {};
  if (sequences_->contains(node_->inputs[index])) throw Unsupported("brink cannot give it a sequence");
  inputs_read_[index] = true;
  return (*values_)[index];
}

ValueId NodeReader::input(size_t index) {
  const ValueId value = optional_input(index);
  if (!value) throw InvalidModel("its input {} is missing", index);
  return value;
}

ValueIds NodeReader::inputs(size_t first) {
  ValueIds values;
  for (size_t index = first; index < node_->inputs.size(); ++index) values.push_back(optional_input(index));
  return values;
}

Bindings NodeReader::captures() const {
  Bindings bindings;
  size_t index = node_->inputs.size();
  for (std::string& name : node_->captures()) {
    const auto found = sequences_->find(name);
    const ValueId tensor = values_->at(index++);
    bindings.emplace_back(std::move(name), found == sequences_->end() ? Operand{tensor} : found->second);
  }
  return bindings;
}

const ValueIds& NodeReader::sequence_input(size_t index) {
  const auto found = index < node_->inputs.size() ? sequences_->find(node_->inputs[index]) : sequences_->end();
  if (found == sequences_->end() || found->second.split) {
    throw Unsupported("brink needs to know ahead of time which tensors a sequence holds");
  }
  inputs_read_[index] = true;
  return *found->second.sequence;
}

Operand NodeReader::operand(size_t index) {
  const bool is_sequence = index < node_->inputs.size() && sequences_->contains(node_->inputs[index]);
  if (!is_sequence) return {optional_input(index)};
  inputs_read_[index] = true;
  return sequences_->at(node_->inputs[index]);
}

ValueIds NodeReader::results(const Operands& outputs) {
  ValueIds tensors;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].sequence && has_output(i)) (*sequences_)[node_->outputs[i]] = outputs[i];
    tensors.push_back(outputs[i].tensor);
  }
  return tensors;
}

const AttributeProto* NodeReader::attribute(std::string_view name, Type type, bool is_required) {
  const AttributeProto* found = node_->find(name);
  if (found == nullptr) {
    if (is_required) throw InvalidModel("its attribute '{}' is missing", name);
    return nullptr;
  }
  attributes_read_[found - node_->attributes.data()] = true;
  if (found->type != type || (type == Type::graph && !found->graph)) {
    throw InvalidModel("its attribute '{}' has the wrong type", name);
  }
  return found;
}

int64_t NodeReader::integer(std::string_view name, std::optional<int64_t> fallback) {
  const AttributeProto* found = attribute(name, Type::integer, !fallback);
  return found != nullptr ? found->integers[0] : *fallback;
}

float NodeReader::real(std::string_view name, std::optional<float> fallback) {
  if (has(name) && node_->find(name)->type == Type::integer) return static_cast<float>(integer(name));
  const AttributeProto* found = attribute(name, Type::real, !fallback);
  return found != nullptr ? found->reals[0] : *fallback;
}

std::string_view NodeReader::text(std::string_view name, std::optional<std::string_view> fallback) {
  const AttributeProto* found = attribute(name, Type::text, !fallback);
  return found != nullptr ? found->bytes[0] : *fallback;
}

Ints NodeReader::integers(std::string_view name, const std::optional<Ints>& fallback) {
  const AttributeProto* found = attribute(name, Type::integers, !fallback);
  return found != nullptr ? found->integers : *fallback;
}

std::vector<float> NodeReader::reals(std::string_view name) {
  const AttributeProto* found = attribute(name, Type::reals, false);
  return found != nullptr ? found->reals : std::vector<float>{};
}

std::vector<std::string_view> NodeReader::texts(std::string_view name) {
  const AttributeProto* found = attribute(name, Type::texts, false);
  return found != nullptr ? found->bytes : std::vector<std::string_view>{};
}

Tensor NodeReader::tensor(std::string_view name) {
  TensorLoader& loader = scope_.context->tensors;
  if (has(name) && node_->find(name)->type == Type::sparse_tensor) {
    return loader.load_sparse(attribute(name, Type::sparse_tensor, true)->bytes[0]);
  }
  return loader.load(attribute(name, Type::tensor, true)->bytes[0]);
}

const GraphProto& NodeReader::subgraph(std::string_view name) { return *attribute(name, Type::graph, true)->graph; }

size_t NodeReader::position(std::string_view name, std::string_view fallback,
                            std::initializer_list<std::string_view> options) {
  const std::string_view value = text(name, fallback);
  const auto* found = std::find(options.begin(), options.end(), value);
  if (found == options.end()) throw Unsupported("brink does not support {}='{}'", name, value);
  return static_cast<size_t>(found - options.begin());
}

void NodeReader::require(std::string_view name, int64_t supported) {
  const int64_t value = integer(name, supported);
  if (value != supported) throw Unsupported("brink does not support {}={}", name, value);
}

void NodeReader::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const AttributeProto* found = node_->find(name)) attributes_read_[found - node_->attributes.data()] = true;
  }
}

void NodeReader::finish() const {
  for (size_t i = 0; i < inputs_read_.size(); ++i) {
    if (!inputs_read_[i] && (*values_)[i]) throw Unsupported("brink does not support its input {}", i);
  }
  for (size_t i = 0; i < attributes_read_.size(); ++i) {
    const std::string_view name = node_->attributes[i].name;
    // ONNX leaves names that start with "__" to tools; "consumed_inputs" was a hint for memory planning.
    if (!attributes_read_[i] && !name.starts_with("__") && name != "consumed_inputs") {
      throw Unsupported("brink does not support its attribute '{}'", name);
    }
  }
}

ValueId list_operand(NodeReader& n, std::string_view attribute, size_t input) {
  return n.has(attribute) ? ops::integers(n, n.integers(attribute)) : n.optional_input(input);
}

ValueId unless_empty(NodeReader& n, ValueId list) {
  return list && n.shape(list).is_ranked() && n.shape(list).element_count() == 0 ? ValueId{} : list;
}

}  // namespace brink::formats::onnx
