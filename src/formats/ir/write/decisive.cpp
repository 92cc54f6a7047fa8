#include "formats/ir/write/decisive.h"

#include <algorithm>

#include "graph/operators/control_flow.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/indexing/unique.h"
#include "ops/layers/pool.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/reduce.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/resize.h"

namespace brink::formats::ir {
namespace {

template <class Family>
bool is_one_of(const Node& node, std::initializer_list<typename Family::Function> functions) {
  const auto* op = node.op.as<Family>();
  return op != nullptr && std::find(functions.begin(), functions.end(), op->function) != functions.end();
}

template <class... Operators>
bool is_any_operator(const Node& node) {
  return (node.op.is<Operators>() || ...);
}

template <class Sampler>
bool picks_nearest(const Node& node) {
  const auto* op = node.op.as<Sampler>();
  return op != nullptr && op->mode == Sampler::Mode::nearest;
}

bool decides(const Node& node) {
  using enum ops::Binary::Function;
  using U = ops::Unary::Function;
  if (const auto* cast = node.op.as<ops::Cast>()) return !is_float(cast->to);
  return is_one_of<ops::Unary>(node, {U::floor, U::ceil, U::round}) ||
         is_one_of<ops::Binary>(node, {equal, less, less_or_equal, greater, greater_or_equal, mod, fmod}) ||
         std::ranges::any_of(ops::bodies_of(node.op),
                             [](const auto& body) { return std::ranges::any_of(body->nodes(), decides); });
}

bool moves_or_selects(const Node& node) {
  using namespace ops;
  return only_reshapes(node.op) || picks_nearest<Resize>(node) || picks_nearest<GridSample>(node) ||
         is_one_of<Reduce>(node, {Reduce::Function::min, Reduce::Function::max}) ||
         is_any_operator<Identity, Transpose, Concat, Split, Slice, Expand, Tile, Pad, DepthToSpace, SpaceToDepth,
                         Gather, GatherElements, GatherND, ScatterElements, ScatterND, Where, MaxPool, TopK, Unique, If,
                         Loop>(node);
}

/// Whether an exact operand can give an exact result.
bool hands_on(const Node& node) {
  using enum ops::Binary::Function;
  using U = ops::Unary::Function;
  return moves_or_selects(node) || is_any_operator<ops::Cast, ops::CumSum>(node) ||
         is_one_of<ops::Reduce>(node, {ops::Reduce::Function::sum}) ||
         is_one_of<ops::Unary>(node, {U::abs, U::neg, U::relu, U::leaky_relu, U::thresholded_relu, U::clip}) ||
         is_one_of<ops::Binary>(node, {add, sub, mul, div, min, max, prelu});
}

}  // namespace

bool needs_exact_operands(const Node& node, const std::vector<bool>& decisive) {
  const auto is_decisive = [&](ValueId output) { return decisive[output.index]; };
  return decides(node) || (hands_on(node) && std::ranges::any_of(node.outputs, is_decisive));
}

std::vector<bool> decisive_values(const Graph& graph, bool outputs_are_decisive) {
  std::vector<bool> decisive(graph.value_count());
  for (const Port& output : graph.outputs()) decisive[output.value.index] = outputs_are_decisive;
  // A state hands its value on to the next run, so the walk is repeated while it reaches more of them.
  for (bool has_grown = true; has_grown;) {
    for (size_t i = graph.nodes().size(); i-- > 0;) {
      const Node& node = graph.nodes()[i];
      if (!needs_exact_operands(node, decisive)) continue;
      for (const ValueId input : node.inputs) {
        if (input) decisive[input.index] = true;
      }
    }
    has_grown = false;
    for (const State& state : graph.states()) {
      if (!decisive[state.read.index] || decisive[state.write.index]) continue;
      decisive[state.write.index] = true;
      has_grown = true;
    }
  }
  return decisive;
}

}  // namespace brink::formats::ir
