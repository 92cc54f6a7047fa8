#pragma once

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "graph/operators/control_flow.h"
#include "ops/indexing/non_zero.h"
#include "support/tensors.h"

// Tiny graphs whose results can be worked out by hand, for the tests of plans and requests.
namespace brink::testing {

inline Tensor flag(bool value) { return filled(ElementType::boolean, {}, value ? 1 : 0); }
inline Tensor position(int64_t value) { return integer_list({value}); }

/// y = factor * x, in the node "scale".
inline Graph scaling(const Shape& shape, double factor) {
  Graph graph;
  graph.info.source_nodes = {{"scale", "Mul"}};
  Builder b(graph, graph.info.source_nodes);
  const ValueId x = graph.add_input("x", {ElementType::f32, shape});
  graph.add_output("y", ops::mul(b, x, ops::scalar_like(b, x, factor)));
  return graph;
}

/// total += x[at], and y = 2 * total. An index out of range fails after the state has been read.
inline Graph accumulator(const Dim& length) {
  Graph graph;
  Builder b(graph);
  const ValueId x = graph.add_input("x", {ElementType::f32, {length}});
  const ValueId at = graph.add_input("at", {ElementType::i64, {1}});
  const ValueId total = graph.add_state("total", floats({1}, {0}));
  const ValueId next = ops::add(b, total, ops::gather(b, x, at));
  graph.write_state(total, next);
  graph.add_output("y", ops::add(b, next, next));
  return graph;
}

/// y = 1 + (which ? 2 * -x : -x + -x + -x), in the nodes "negate", "choose", "scale" or "thrice", and "shift".
inline Graph branching(const Shape& shape) {
  Graph thrice;
  thrice.info.source_nodes = {{"thrice", "Sum"}};
  Builder inner(thrice, thrice.info.source_nodes);
  const ValueId part = thrice.add_input("x", {ElementType::f32, shape});
  thrice.add_output("y", ops::add(inner, ops::add(inner, part, part), part));

  Graph graph;
  graph.info.source_nodes = {{"negate", "Neg"}, {"choose", "If"}, {"shift", "Add"}};
  const auto builder = [&](size_t node) { return Builder(graph, {graph.info.source_nodes[node]}); };
  const ValueId x = graph.add_input("x", {ElementType::f32, shape});
  const ValueId which = graph.add_input("which", {ElementType::boolean, {}});
  Builder b = builder(0);
  const ValueId negated = ops::unary(b, ops::Unary::Function::neg, x);
  const ops::If choice{std::make_shared<const Graph>(scaling(shape, 2)), std::make_shared<const Graph>(thrice)};
  const ValueId chosen = builder(1).emit(choice, {which, negated});
  b = builder(2);
  graph.add_output("y", ops::add(b, chosen, ops::scalar_like(b, x, 1)));
  return graph;
}

/// The elements of x that are not zero, each less one, `rounds` times over.
inline Graph sieve(int64_t length, int rounds) {
  Graph graph;
  Builder b(graph);
  ValueId x = graph.add_input("x", {ElementType::f32, {length}});
  for (int round = 0; round < rounds; ++round) {
    const ValueId kept = ops::gather(b, x, ops::squeeze(b, b.emit(ops::NonZero{}, {x}), {0}));
    x = ops::sub(b, kept, ops::scalar_like(b, x, 1));
  }
  graph.add_output("y", x);
  return graph;
}

/// Multiplies x by the constant 3 `count` times in the node "loop". Gives the last value, and all of them.
inline Graph powers() {
  Graph body;
  Builder inner(body);
  body.add_input("i", {ElementType::i64, {}});
  body.add_output("more", body.add_input("go", {ElementType::boolean, {}}));
  const ValueId value = body.add_input("value", {ElementType::f32, {1}});
  const ValueId next = ops::mul(inner, value, body.add_input("factor", {ElementType::f32, {1}}));
  body.add_output("next", next);
  body.add_output("each", next);

  Graph graph;
  Builder b(graph, {{"loop", "Loop"}});
  const ValueId x = graph.add_input("x", {ElementType::f32, {1}});
  const ValueId count = graph.add_input("count", {ElementType::i64, {}});
  const ValueIds results =
      b.emit_all(ops::Loop{std::make_shared<const Graph>(body), 1}, {count, {}, x, b.constant(floats({1}, {3}))});
  graph.add_output("last", results.at(0));
  graph.add_output("all", results.at(1));
  return graph;
}

}  // namespace brink::testing
