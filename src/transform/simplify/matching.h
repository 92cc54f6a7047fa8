#pragma once

#include "graph/rewrite.h"
#include "ops/elementwise/binary.h"

// What several rules look for.
namespace brink::simplification {

/// The node on offer, if it is a T.
template <class T>
Match<T> current(const Patch& patch) {
  return {&patch.node(), patch.node().op.as<T>()};
}

/// Whether `match` is a Binary or Unary with that function.
template <class T>
bool computes(const Match<T>& match, typename T::Function function) {
  return match && match.op->function == function;
}

/// A Binary with one constant operand, whose result has the shape of the other.
struct WithConstant {
  ops::Binary::Function function;
  ValueId x;
  Tensor constant;
  bool constant_first;
};
std::optional<WithConstant> with_constant(const Graph& graph, const Match<ops::Binary>& binary);

struct Affine {
  double scale = 1;
  double shift = 0;
};
/// The Binary, for one element of its constant, as scale * x + shift, if it can be written so with finite numbers.
std::optional<Affine> as_affine(const WithConstant& binary, double constant);

/// Whether a factor is far enough from the ends of f32's range to change places with others.
bool is_ordinary_scale(double scale);

/// As Patch::absorb(), for a node that only prepared an operand: the node on offer stays first, and names the step.
void absorb_minor(Patch& patch, const Node& earlier);

bool is_all(const Tensor& tensor, double value);
/// Whether a Transpose leaves the elements of a tensor of that shape in their order.
bool moves_no_element(const Shape& shape, const Ints& permutation);

}  // namespace brink::simplification
