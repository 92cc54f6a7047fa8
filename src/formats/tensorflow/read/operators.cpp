#include "formats/tensorflow/read/operators.h"

#include "base/errors.h"
#include "formats/common/encoding/encoder.h"
#include "formats/tensorflow/read/node_reader.h"
#include "formats/tensorflow/reader.h"
#include "ops/indexing/gather.h"

namespace brink::formats::tensorflow {
namespace {

using tf_ops::Call;

constexpr tf_ops::Entry kPassingOps[] = {
    {"Identity RefIdentity StopGradient PreventGradient Snapshot DeepCopy "
     "PlaceholderWithDefault GuaranteeConst Print DebugIdentityV2 ReadVariableOp Exit",
     [](Call& n) { return ValueIds{n[0]}; }},
    {"IdentityN", [](Call& n) { return n.inputs; }},
    // It has no output, but a node that waits for it is in the same branch.
    {"NoOp", [](Call& n) { return ValueIds{ops::scalar(n.b, ElementType::boolean, 1)}; }},
};

/// A variable's handle stands for its value.
constexpr tf_ops::Entry kVariableOps[] = {
    {"ResourceGather",
     [](Call& n) {
       const int64_t batch_axes = n.integer("batch_dims", 0);
       if (batch_axes < 0) throw Unsupported("its batch_dims is negative");
       return n.b.emit_all(ops::Gather{batch_axes, static_cast<size_t>(batch_axes)}, {n[0], n[1]});
     }},
    {"ResourceGatherNd", [](Call& n) { return tf_ops::find_translation("GatherNd")(n); }},
    {"VariableShape", [](Call& n) { return tf_ops::find_translation("Shape")(n); }},
};

std::array<tf_ops::Table, 10> own_tables() {
  return {kPassingOps,   kVariableOps,     layer_ops(),  quantization_ops(), list_ops(),
          dropout_ops(), arithmetic_ops(), signal_ops(), decoder_ops(),      filtered_resize_ops()};
}

}  // namespace

tf_ops::Translation translation_for(std::string_view op) {
  for (const tf_ops::Table table : own_tables()) {
    if (const tf_ops::Translation translation = tf_ops::find_in(table, op)) return translation;
  }
  return tf_ops::find_translation(op);
}

ValueIds translate_operator(const NodeDef& node, Builder& b, BlockTranslator& blocks, ValueIds inputs, size_t outputs) {
  tf_ops::Translation translation = complex_translation(node);
  if (translation == nullptr) translation = translation_for(node.op);
  if (translation == nullptr) throw Unsupported(kNoSuchOperator);
  NodeReader call(node, b, blocks, std::move(inputs), outputs);
  return translation(call);
}

ValueIds translate_flex_node(const std::string& node, Call& call) {
  const std::string named = Encoder().text(1, "flex").bytes() + node;
  return translate_operator(parse_node(named), call.b, call.blocks, call.inputs, call.output_count);
}

std::vector<std::string> operator_names() {
  // These shape the graph, and have no translation.
  std::vector<std::string> names = split(
      "Assert CheckNumerics CheckNumericsV2 EnsureShape Const Placeholder PlaceholderV2 If StatelessIf Case "
      "StatelessCase While StatelessWhile PartitionedCall "
      "StatefulPartitionedCall Switch RefSwitch Merge RefMerge Enter NextIteration LoopCond",
      ' ');
  const auto add = [&](tf_ops::Table table) {
    for (std::string& name : tf_ops::names_in(table)) names.push_back(std::move(name));
  };
  for (const tf_ops::Table table : own_tables()) add(table);
  for (const tf_ops::Table table : tf_ops::common_tables()) add(table);
  add(complex_ops());
  return names;
}

}  // namespace brink::formats::tensorflow
