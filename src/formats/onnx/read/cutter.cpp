#include "formats/onnx/read/cutter.h"

#include <algorithm>

#include "formats/common/encoding/wire.h"
#include "formats/onnx/read/state.h"
#include "formats/onnx/write/weights.h"

namespace brink::formats::onnx {
namespace {

/// `tensor` is a TensorProto.
bool lies_in_another_file(std::string_view tensor) {
  bool is_external = false;
  for (const wire::Field& field : wire::Message(tensor)) {
    if (field.number() == 14) is_external = field.integer() == 1;
  }
  return is_external;
}

bool has_external_tensor(const AttributeProto& attribute) {
  if (!attribute.graph)
    return attribute.type == AttributeProto::Type::tensor && lies_in_another_file(attribute.bytes[0]);
  const auto is_external = [](const InitializerProto& stored) { return lies_in_another_file(stored.encoded); };
  const auto holds_one = [](const NodeProto& node) {
    return std::ranges::any_of(node.attributes, has_external_tensor);
  };
  return std::ranges::any_of(attribute.graph->initializers, is_external) ||
         std::ranges::any_of(attribute.graph->nodes, holds_one);
}

/// Every size is open, under the name by which the framework's process fixes it to learn the outputs' sizes.
Encoder piece_input(const std::string& name, size_t index, const TensorType& type) {
  Encoder tensor;
  tensor.integer(1, data_type(type.element));
  if (type.shape.is_ranked()) {
    Encoder shape;
    for (size_t axis = 0; axis < type.shape.rank(); ++axis) {
      shape.message(1, Encoder().text(2, format("input{}_axis{}", index, axis)));
    }
    tensor.message(2, shape);
  }
  return Encoder().text(1, name).message(2, Encoder().message(1, tensor));
}

class GraphCutter final : public Cutter {
 public:
  GraphCutter(const Scope& scope, const GraphProto& graph, const SourceGraph& source, Translator& translator)
      : scope_(scope), graph_(graph), source_(source), translator_(translator) {
    for (const InitializerProto& initializer : graph.initializers) initializers_[initializer.name] = &initializer;
  }

  const Framework& framework() const override { return kOnnxRuntime; }

  Role role(size_t index) const override {
    const NodeProto& node = graph_.nodes[index];
    const auto is_rewritten = [](const AttributeProto& attribute) { return attribute.encoded.empty(); };
    const bool is_brinks_own = node.domain == "brink" || node.domain.starts_with("brink.");
    if (is_brinks_own || accesses_state(node) || std::ranges::any_of(node.attributes, is_rewritten)) return Role::fixed;
    return node.op == "Constant" && node.domain.empty() ? Role::constant : Role::movable;
  }

  /// The main graph's other constants stand for inputs that brink refuses.
  bool can_copy(const std::string& constant) const override {
    return scope_.depth > 0 || initializers_.contains(constant);
  }

  Excerpt excerpt(const Cut& cut) override {
    Encoder graph;
    for (const size_t node : cut.nodes) graph.message(1, encode_node(node));
    graph.text(2, "piece");
    for (const std::string& name : cut.constants) add_constant(graph, name);
    for (size_t i = 0; i < cut.inputs.size(); ++i) graph.message(11, piece_input(cut.inputs[i], i, cut.input_types[i]));
    for (const std::string& name : cut.outputs) graph.message(12, Encoder().text(1, name));
    const auto may_call = [&](size_t index) {
      const NodeProto& node = graph_.nodes[index];
      return !node.domain.empty() || std::ranges::any_of(node.attributes, [](const auto& a) { return !!a.graph; });
    };
    return {surroundings(std::ranges::any_of(cut.nodes, may_call)).message(7, graph).bytes()};
  }

 private:
  /// The fields of the model but its graph.
  Encoder surroundings(bool with_functions) const {
    // From version 4 on initializers need not be inputs, and every ONNX Runtime since 1.18 takes version 10.
    constexpr int64_t kOldest = 4;
    constexpr int64_t kNewest = 10;
    Encoder model;
    if (scope_.opset > 0) model.message(8, Encoder().integer(2, scope_.opset));
    for (const wire::Field& field : wire::Message(scope_.context->model.encoded)) {
      if (field.number() == 1) model.integer(1, std::clamp(field.integer(), kOldest, kNewest));
      if (field.number() == 25 && with_functions) model.text(25, field.bytes());
      if (field.number() != 8) continue;
      for (const wire::Field& part : wire::Message(field.bytes())) {
        if (part.number() == 1 && !part.bytes().empty() && part.bytes() != "ai.onnx") model.text(8, field.bytes());
      }
    }
    return model;
  }

  Encoder encode_node(size_t index) const {
    const NodeProto& node = graph_.nodes[index];
    Encoder encoded;
    // The arguments that a function's caller left out are blank only in the source graph.
    for (size_t i = 0; i < node.inputs.size(); ++i) encoded.text(1, source_.nodes[index].inputs[i]);
    for (const std::string& output : node.outputs) encoded.text(2, output);
    encoded.text(3, node.name).text(4, node.op).text(7, node.domain);
    if (!node.overload.empty()) encoded.text(8, node.overload);
    for (const AttributeProto& attribute : node.attributes) {
      // The last name counts, and one that a function's caller gave has the caller's name for it.
      Encoder ending;
      ending.text(1, attribute.name);
      if (!has_external_tensor(attribute)) {
        encoded.text(5, std::string(attribute.encoded) + ending.bytes());
      } else if (attribute.graph) {
        throw Unsupported("it cannot be offloaded, since its subgraph keeps weights in another file");
      } else {
        const Encoder tensor = encode_tensor({"", scope_.context->tensors.load(attribute.bytes[0])});
        encoded.message(5, ending.message(5, tensor).integer(20, static_cast<int64_t>(attribute.type)));
      }
    }
    return encoded;
  }

  /// As the file has it where possible, since it may be of a type that brink lacks or widens.
  void add_constant(Encoder& graph, const std::string& name) const {
    const auto found = initializers_.find(name);
    if (found == initializers_.end() || lies_in_another_file(found->second->encoded)) {
      graph.message(5, encode_tensor({name, translator_.constant(name)}));
    } else {
      graph.text(found->second->is_sparse ? 15 : 5, found->second->encoded);
    }
  }

  Scope scope_;
  const GraphProto& graph_;
  const SourceGraph& source_;
  Translator& translator_;
  std::unordered_map<std::string_view, const InitializerProto*> initializers_;
};

}  // namespace

std::unique_ptr<Cutter> make_cutter(const Scope& scope, const GraphProto& graph, const SourceGraph& source,
                                    Translator& translator) {
  return std::make_unique<GraphCutter>(scope, graph, source, translator);
}

}  // namespace brink::formats::onnx
