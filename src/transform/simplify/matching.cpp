#include "transform/simplify/matching.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace brink::simplification {
namespace {

bool keeps_shape(const Shape& x, const Tensor& constant) {
  if (!x.is_ranked()) return constant.rank() == 0;
  if (constant.rank() > x.rank()) return false;
  for (size_t axis = 0; axis < constant.rank(); ++axis) {
    const int64_t size = constant.shape()[axis];
    if (size != 1 && x[x.rank() - constant.rank() + axis] != size) return false;
  }
  return true;
}

}  // namespace

std::optional<WithConstant> with_constant(const Graph& graph, const Match<ops::Binary>& binary) {
  if (!binary) return std::nullopt;
  const bool first = graph.constant(binary.input(1)) == nullptr;
  const Tensor* constant = graph.constant(binary.input(first ? 0 : 1));
  const ValueId x = binary.input(first ? 1 : 0);
  if (constant == nullptr || !keeps_shape(graph.shape(x), *constant)) return std::nullopt;
  return WithConstant{binary.op->function, x, *constant, first};
}

std::optional<Affine> as_affine(const WithConstant& binary, double constant) {
  if (!std::isfinite(constant) || !is_float(binary.constant.type())) return std::nullopt;
  switch (binary.function) {
    case ops::Binary::Function::add:
      return Affine{1, constant};
    case ops::Binary::Function::sub:
      return binary.constant_first ? Affine{-1, constant} : Affine{1, -constant};
    case ops::Binary::Function::mul:
      return Affine{constant, 0};
    case ops::Binary::Function::div:
      return binary.constant_first || constant == 0 ? std::nullopt : std::optional(Affine{1 / constant, 0});
    default:
      return std::nullopt;
  }
}

bool is_ordinary_scale(double scale) { return std::abs(scale) >= 1e-9 && std::abs(scale) <= 1e9; }

void absorb_minor(Patch& patch, const Node& earlier) {
  Origins origins = patch.origins();
  for (const Origin& origin : earlier.origins) {
    if (std::find(origins.begin(), origins.end(), origin) == origins.end()) origins.push_back(origin);
  }
  patch.set_origins(std::move(origins));
}

bool is_all(const Tensor& tensor, double value) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (real_at(tensor, i) != value) return false;
  }
  return true;
}

bool moves_no_element(const Shape& shape, const Ints& permutation) {
  Ints moved = permutation;
  if (shape.is_ranked()) erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::is_sorted(moved.begin(), moved.end());
}

}  // namespace brink::simplification
