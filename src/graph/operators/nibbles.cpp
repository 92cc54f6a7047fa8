#include "graph/operators/nibbles.h"

#include <algorithm>

#include "graph/operators/control_flow.h"
#include "graph/rewrite.h"
#include "ops/quantized/unpack_nibbles.h"

namespace brink::ops {
namespace {

bool holds_nibbles(const Node& node) {
  return node.op.is<UnpackNibbles>() || std::ranges::any_of(bodies_of(node.op), [](const Graph* body) {
           return std::ranges::any_of(body->nodes(), holds_nibbles);
         });
}

ValueIds unpack_nibbles(Patch& patch) {
  const Node& node = patch.node();
  if (!holds_nibbles(node)) return {};
  if (node.op.is<UnpackNibbles>()) return {patch.constant(stored_levels(patch.graph(), patch.output())->unpacked())};
  return patch.emit_all(transform_bodies(node.op, with_unpacked_nibbles), node.inputs);
}

}  // namespace

std::optional<StoredLevels> stored_levels(const Graph& graph, ValueId value) {
  if (const Tensor* constant = graph.constant(value)) return StoredLevels{*constant};
  const Node* node = graph.producer(value);
  const auto* op = node != nullptr ? node->op.as<UnpackNibbles>() : nullptr;
  const Tensor* bytes = op != nullptr ? graph.constant(node->inputs[0]) : nullptr;
  return bytes != nullptr ? std::optional(StoredLevels{*bytes, op->nibbles}) : std::nullopt;
}

ValueId emit_levels(Builder& b, const StoredLevels& levels) {
  const ValueId stored = b.constant(levels.stored);
  return levels.nibbles ? b.emit(UnpackNibbles{*levels.nibbles}, {stored}) : stored;
}

StoredLevels in_nibbles(const Tensor& levels) {
  const auto coding = levels.type() == ElementType::i8 ? Nibbles::Coding::twos_complement : Nibbles::Coding::plain;
  return {packed_nibbles(levels), Nibbles{levels.shape(), coding}};
}

Graph with_unpacked_nibbles(Graph graph) {
  if (std::ranges::none_of(graph.nodes(), holds_nibbles)) return graph;
  const Rule rules[] = {unpack_nibbles};
  return rewrite(std::move(graph), rules, {.fold_constants = false, .most_rounds = 1});
}

}  // namespace brink::ops
