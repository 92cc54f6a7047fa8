#pragma once

#include <functional>

#include "graph/graph.h"

namespace brink::ops {

// A body has no state and captures nothing: what it needs from outside is a constant of its own, or an input.
using Body = std::shared_ptr<const Graph>;

/// Whether the operator does, or a node in one of its bodies.
bool draws_random_numbers(const Op& op);
bool draws_random_numbers(const Graph& graph);

/// (condition, arguments...). Both bodies take all the arguments, and give the node's outputs.
struct If {
  static constexpr std::string_view kName = "If";
  static constexpr bool kTakesUnranked = true;
  Body then_body;
  Body else_body;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  bool is_foldable() const { return !draws_random_numbers(*then_body) && !draws_random_numbers(*else_body); }
  Bodies bodies() const { return {then_body, else_body}; }
  void set_bodies(const Bodies& all) { *this = {all.at(0), all.at(1)}; }
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const If&) const = default;
};

/// Repeats while the iteration count is below the limit and the condition holds.
///   inputs:        limit?, condition?, carried..., invariants...
///   body inputs:   iteration (i64 scalar), condition (bool), carried..., invariants...
///   body outputs:  condition, carried..., scanned...
///   outputs:       carried..., scanned... (each stacked along a new first axis)
/// Without a condition input, the body's condition is ignored.
struct Loop {
  static constexpr std::string_view kName = "Loop";
  static constexpr bool kTakesUnranked = true;
  Body body;
  size_t carried = 0;

  /// Runs the loop with `run_body` in place of the body's reference evaluation.
  std::vector<Tensor> run(std::span<const Tensor> inputs,
                          const std::function<std::vector<Tensor>(std::span<const Tensor>)>& run_body) const;

  ElementTypes element_types(const Inputs& in) const;
  Shapes shapes(const Inputs& in) const;
  Dim flops(const Inputs& in, const Shapes& out) const;
  bool is_foldable() const { return !draws_random_numbers(*body); }
  Bodies bodies() const { return {body}; }
  void set_bodies(const Bodies& all) { body = all.at(0); }
  std::string attributes() const;
  void evaluate(const Inputs& in, Outputs& out) const;
  bool operator==(const Loop&) const = default;
};

/// A Loop's body, specialised on what holds in every iteration given the node's inputs.
Graph steady_body(const Loop& op, const Inputs& in);

/// Op::bodies(), which live as long as the operator.
std::vector<const Graph*> bodies_of(const Op& op);
/// The operator with `pass` run on each of its bodies.
Op transform_bodies(const Op& op, const std::function<Graph(const Graph&)>& pass);

}  // namespace brink::ops
