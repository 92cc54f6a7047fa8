#include "ops/core/shape.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"

namespace brink {
namespace {

/// For a `b` that is neither `a` nor 1.
std::optional<Dim> broadcast_dim(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (a.is_known() && b.is_known()) return std::nullopt;
  if (a.is_known() || b.is_known()) return a.is_known() ? a : b;
  if (provably_different(a, 1)) return a;
  if (provably_different(b, 1)) return b;
  // Either may be 1. A shared name is still the best label for the result.
  return to_string(a) == to_string(b) ? Dim::symbol(to_string(a)) : Dim::unknown();
}

}  // namespace

Shape Shape::unranked() {
  Shape shape;
  shape.ranked_ = false;
  return shape;
}

Shape Shape::unknown(size_t rank) {
  if (rank > limits::kRank) throw Unsupported("rank {} is past the limit of {}", rank, limits::kRank);
  Dims dims;
  while (dims.size() < rank) dims.push_back(Dim::unknown());
  return dims;
}

bool Shape::is_static() const {
  return ranked_ && std::all_of(dims_.begin(), dims_.end(), [](const Dim& dim) { return dim.is_known(); });
}

void Shape::refuse_unranked() {
  throw Unsupported("a tensor's rank must be known here\n  hint: give the model's input shapes with {}",
                    Remedy::input_shape);
}

void Shape::refuse_axis(size_t axis) const { throw InvalidModel("the shape {} has no axis {}", *this, axis); }

Dim Shape::element_count() const {
  int64_t known = 1;
  const Dim* next = dims().begin();
  for (; next != dims_.end() && next->is_known(); ++next) known = checked_multiply(known, next->value());
  Dim count = known;
  for (; next != dims_.end(); ++next) count = count * *next;
  return count;
}

Ints Shape::sizes() const {
  Ints sizes;
  sizes.reserve(rank());
  for (const Dim& dim : dims_) sizes.push_back(dim.value());
  return sizes;
}

std::string to_string(const Shape& shape) { return shape.is_ranked() ? format("{}", shape.dims()) : "[...]"; }

bool compatible(const Shape& a, const Shape& b) {
  if (!a.is_ranked() || !b.is_ranked()) return true;
  return std::equal(a.dims().begin(), a.dims().end(), b.dims().begin(), b.dims().end(),
                    [](const Dim& x, const Dim& y) { return !provably_different(x, y); });
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.is_ranked() || !b.is_ranked()) return Shape::unranked();
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Dims dims = (a.rank() < b.rank() ? b : a).dims();
  const size_t lead = dims.size() - shorter.rank();
  for (size_t axis = 0; axis < shorter.rank(); ++axis) {
    if (shorter[axis] == dims[lead + axis] || shorter[axis] == 1) continue;
    const auto dim = broadcast_dim(dims[lead + axis], shorter[axis]);
    if (!dim) throw InvalidModel("the shapes {} and {} do not broadcast", a, b);
    dims[lead + axis] = *dim;
  }
  return dims;
}

size_t Axis::in(size_t rank) const {
  const auto count = static_cast<int64_t>(rank);
  if (index_ < -count || index_ >= count) throw InvalidModel("axis {} is outside a tensor of rank {}", index_, rank);
  return static_cast<size_t>(index_ < 0 ? index_ + count : index_);
}

}  // namespace brink
