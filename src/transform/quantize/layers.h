#pragma once

#include <functional>

#include "graph/graph.h"
#include "transform/quantize/scheme.h"

namespace brink::quantizer {

/// Nodes that an integer kernel runs as one, with nothing rounded between them.
struct Layer {
  enum class Kind : std::uint8_t {
    product,   ///< A convolution or a matrix product.
    sum,       ///< A sum or an average of activations, which rounding harms little.
    function,  ///< Anything else that has an integer kernel.
    movement,  ///< Only moves or selects elements, so its results keep their operand's format.
    source,    ///< Turns integers of 8 or 16 bits into floats, so it has its format already.
    other,
  };

  Kind kind = Kind::other;
  const Node* node = nullptr;
  /// The Add that gives a MatMul its bias, and the Relu or Clip that follows. Either may be null.
  const Node* bias_add = nullptr;
  const Node* activation = nullptr;
  /// The source nodes that it covers, the main one first.
  Origins origins = {};

  /// The inputs of `node` that its integer form reads as integers: activations and constants, but not these two.
  ValueIds operands = {};
  ValueId weights = {};
  ValueId bias = {};
  /// Its float results.
  ValueIds results = {};
  /// What they can be on any input.
  Range bounds = Range::everything();
  /// Why it should stay in float; empty if it need not.
  std::string obstacle = {};
};

/// The float work of a simplified graph, in order, without its bodies or its arithmetic on sizes.
/// The graph must outlive this.
class Layers {
 public:
  /// A node for which `may_join` is false is never made part of the layer before it.
  explicit Layers(const Graph& graph, const std::function<bool(const Graph&, const Node&)>& may_join = {});

  const Graph& graph() const { return *graph_; }
  size_t size() const { return layers_.size(); }
  const Layer& operator[](size_t index) const { return layers_[index]; }
  auto begin() const { return layers_.begin(); }
  auto end() const { return layers_.end(); }

  /// The layer that the node is part of.
  std::optional<size_t> of(const Node& node) const;
  std::optional<size_t> producer(ValueId value) const;
  /// The layers that have the value as an operand, once for each time.
  const std::vector<size_t>& readers(ValueId value) const { return readers_[value.index]; }
  /// The layer that alone reads the value, if no other node, output or state does.
  std::optional<size_t> sole_reader(ValueId value) const;
  /// Those that cover a source node or give a source tensor of that name, in which * stands for any text.
  /// Throws InvalidArgument if there are none.
  std::vector<size_t> named(const std::string& pattern) const;

 private:
  const Graph* graph_;
  std::vector<std::int32_t> uses_;
  std::vector<Layer> layers_;
  std::map<const Node*, size_t> by_node_;
  std::vector<std::vector<size_t>> readers_;
};

/// Whether a user's pattern, in which * stands for any text, means the name. Of a name that TFLite joined with
/// semicolons, the first part is enough.
bool means_name(std::string_view pattern, std::string_view name);
/// The format that a layer of kind `source` reads.
Format source_format(const Graph& graph, const Layer& layer);
/// `origins` with the convolution or matrix product first, if there is one.
Origins main_first(Origins origins);

}  // namespace brink::quantizer
