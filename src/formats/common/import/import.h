#pragma once

#include <functional>

#include "graph/builder.h"

namespace brink::ops {
struct Custom;
class CustomCatalog;
struct SourceOperator;
}  // namespace brink::ops

// What every reader shares: a reader describes its file's graph by names, and translates one node at a time.
namespace brink::formats {

class Cutter;
class Offloader;

/// An input that the user chose, reshaped, retyped or froze.
struct InputChoice {
  /// A model input, or an inner tensor to cut at. The Model Optimizer's "name:port" and "port:name" work too.
  std::string name;
  std::optional<Shape> shape = {};
  std::optional<ElementType> element = {};
  /// Makes it a constant with these elements.
  std::optional<std::vector<double>> frozen = {};
};

struct ReadOptions {
  /// These come first among the model's inputs, in this order. One without a name means the model's only input.
  std::vector<InputChoice> inputs = {};
  /// If not empty, exactly these tensors are the outputs.
  std::vector<std::string> outputs = {};
  /// The user's code, which comes before brink's own operators. May be null.
  const ops::CustomCatalog* custom = nullptr;
  /// Null unless the user allows offloading.
  Offloader* offloader = nullptr;
  bool is_body = false;
  /// For the formats that hold several graphs. Empty for the usual one.
  std::string signature = {};
  std::vector<std::string> tags = {};

  /// Those that hold in subgraphs and functions too.
  ReadOptions for_body() const { return {.custom = custom, .offloader = offloader, .is_body = true}; }
};

struct SourceNode {
  Origin origin;
  /// Tensor names, the ones that its subgraphs capture included. An empty name is an operand that was left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct SourceGraph {
  std::string name;
  std::vector<std::pair<std::string, TensorType>> inputs;
  /// In any order.
  std::vector<SourceNode> nodes;
  /// Each output's name, and the tensor that it is.
  std::vector<std::pair<std::string, std::string>> outputs;
  /// The names that Translator::constant() knows.
  std::vector<std::string> constants;
  /// Nodes that are imported though no output depends on them, such as those that write state.
  std::vector<size_t> effects;
};

/// What a translator's Unsupported starts with when it does not know the operator at all. Such a node is always
/// reported; any other failure after a node whose type was guessed may be the guess's fault, and is not.
inline constexpr std::string_view kNoSuchOperator = "brink has no such operator";

/// The part of a reader that knows the format.
class Translator {
 public:
  virtual ~Translator() = default;

  /// Emits the work of nodes[index] and returns its outputs. Throwing Unsupported makes it an opaque node.
  /// An output may be none, as on a branch that never runs, and then reaches its readers as none.
  virtual ValueIds translate(size_t index, Builder& builder, const ValueIds& inputs) = 0;
  /// A stored tensor. Asked for once, and only if it is needed.
  virtual Tensor constant(const std::string& name) = 0;
  /// The type that the file declares for an inner tensor, for cuts and for the outputs of opaque nodes.
  virtual std::optional<TensorType> declared_type(const std::string& name) const = 0;

  /// nodes[index] in the words of its file. Null for a node that the reader made up.
  virtual std::shared_ptr<const ops::SourceOperator> source_operator(size_t /*index*/) { return nullptr; }
  /// What translate() does, for a node that `op` takes over.
  virtual ValueIds emit_custom(size_t index, Builder& builder, const ops::Custom& op, const ValueIds& inputs);
  /// Null for a format that has no framework to offload to.
  virtual std::unique_ptr<Cutter> cutter();
};

/// Imports the nodes that the outputs need, in dependency order and without recursion, with names and origins. Makes
/// the cuts that `options` asks for, and suggests near names for one that does not exist. Unsupported nodes become
/// opaque; any other error names its node.
Graph import_graph(const SourceGraph& source, Translator& translator, const ReadOptions& options = {});

}  // namespace brink::formats
