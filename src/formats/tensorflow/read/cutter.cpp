#include "formats/tensorflow/read/cutter.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/encoding/encoder.h"

namespace brink::formats::tensorflow {
namespace {

/// Whether it wires control flow, or works on something that lives in a session.
bool needs_its_graph(std::string_view op) {
  constexpr std::string_view kOps[] = {"Switch",        "Merge",    "Enter",     "Exit",
                                       "NextIteration", "LoopCond", "NoOp",      "Placeholder",
                                       "PlaceholderV2", "Variable", "VariableV2"};
  if (op.starts_with("Ref")) op.remove_prefix(3);
  return std::ranges::find(kOps, op) != std::end(kOps) || op == "VarHandleOp" || op.ends_with("VariableOp") ||
         op.starts_with("Resource") || op == "VariableShape" || op.starts_with("TensorArray");
}

/// Writes the nodes of one piece as a GraphDef, which the framework's process completes.
class PieceWriter {
 public:
  PieceWriter(const CutterSource& source, const Cut& cut) : source_(source), cut_(cut) {
    for (size_t i = 0; i < cut.inputs.size(); ++i) inputs_[cut.inputs[i]] = i;
  }

  std::string write() const {
    Encoder graph;
    for (const std::string& name : cut_.constants) graph.message(1, encode(*source_.by_name.at(name)));
    for (const size_t index : cut_.nodes) {
      if (!source_.nodes[index]->is_inlined) graph.message(1, encode(*source_.nodes[index]));
    }
    for (size_t i = 0; i < cut_.outputs.size(); ++i) {
      const std::string edge = spelling_of(parse_edge(cut_.outputs[i]));
      graph.message(1, Encoder().text(1, format("brink/output_{}", i)).text(2, "Identity").text(3, edge));
    }
    return graph.message(4, Encoder().integer(1, source_.producer_version)).bytes();
  }

 private:
  /// "brink/input_2", "node:1", or as a function has it, "node:idx:0".
  std::string spelling_of(Edge edge) const {
    while (!inputs_.contains(edge.name())) {
      const NodeDef& node = *source_.by_name.at(edge.node);
      if (node.is_inlined) {
        edge = node.inputs.at(edge.port);
      } else if (edge.port < node.output_names.size() && !node.output_names[edge.port].empty()) {
        return format("{}:{}", edge.node, node.output_names[edge.port]);
      } else {
        return format("{}:{}", edge.node, edge.port);
      }
    }
    return format("brink/input_{}", inputs_.at(edge.name()));
  }

  /// Without its device and its control inputs, and without notes such as _output_shapes, which a reshape outdates.
  Encoder encode(const NodeDef& node) const {
    Encoder encoded;
    encoded.text(1, node.name).text(2, node.op);
    for (const Edge& input : node.inputs) encoded.text(3, spelling_of(input));
    for (const auto& [key, value] : node.attributes) {
      if (!key.starts_with('_')) encoded.message(5, Encoder().text(1, key).text(2, value.encoded()));
    }
    return encoded;
  }

  const CutterSource& source_;
  const Cut& cut_;
  std::unordered_map<std::string, size_t> inputs_;
};

class NodeCutter final : public Cutter {
 public:
  explicit NodeCutter(const CutterSource& source) : source_(source) {}

  const Framework& framework() const override { return kTensorFlow; }

  Role role(size_t node) const override {
    const std::string& op = source_.nodes[node]->op;
    return op == "Const" ? Role::constant : needs_its_graph(op) ? Role::fixed : Role::movable;
  }

  /// The others are variables, or the arguments of a function.
  bool can_copy(const std::string& constant) const override {
    return source_.by_name.contains(constant) && source_.by_name.at(constant)->op == "Const";
  }

  Excerpt excerpt(const Cut& cut) override { return {PieceWriter(source_, cut).write(), source_.encoded_library}; }

  bool has_dead_branches() const override { return true; }
  void enter(const SourceNode& piece, const Graph& graph) override { source_.branches.enter(piece, graph); }

 private:
  CutterSource source_;
};

}  // namespace

std::unique_ptr<Cutter> make_cutter(const CutterSource& source) { return std::make_unique<NodeCutter>(source); }

}  // namespace brink::formats::tensorflow
