#include "ops/movement/reshape.h"

#include <algorithm>

#include "base/errors.h"
#include "base/limits.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"

namespace brink::ops {
namespace {

void share_elements(const Inputs& in, Outputs& out) { out.set(0, in[0].reshaped(out.shape(0))); }

/// The axis of `to` that has the same size as an axis of `from`, and as many elements before it.
std::optional<size_t> matching_axis(const Shape& from, const Shape& to, size_t axis) {
  if (!from.is_ranked() || !to.is_ranked()) return std::nullopt;
  const Dim before = size_between(from, 0, axis);
  const Dim after = size_between(from, axis + 1, from.rank());
  const auto matches = [&](size_t i) {
    return to[i] == from[axis] && (size_between(to, 0, i) == before || size_between(to, i + 1, to.rank()) == after);
  };
  if (axis < to.rank() && matches(axis)) return axis;
  for (size_t i = 0; i < to.rank(); ++i) {
    if (matches(i)) return i;
  }
  return std::nullopt;
}

/// Whether a symbolic entry of a Reshape's list stands for itself, and can be neither -1 nor a 0 that copies.
bool is_literal(const Dim& entry, size_t axis, const Shape& x, bool zero_copies) {
  if (provably_at_most(zero_copies ? 1 : 0, entry)) return true;
  if (!x.is_ranked()) return false;
  if (zero_copies) return axis < x.rank() && x[axis] == entry;
  return std::find(x.dims().begin(), x.dims().end(), entry) != x.dims().end();
}

/// The axes that a Squeeze drops, if they can be known.
std::optional<AxisList> squeezed_axes(const Inputs& in) {
  const Shape& x = in.shape(0);
  if (in.has(1)) {
    const auto axes = in.integers(1);
    return axes ? std::optional(distinct_axes(*axes, x.rank())) : std::nullopt;
  }
  AxisList axes;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x[axis] == 1) {
      axes.push_back(axis);
    } else if (!provably_different(x[axis], 1)) {
      return std::nullopt;
    }
  }
  return axes;
}

/// In rising order.
std::optional<AxisList> inserted_axes(const Inputs& in) {
  const auto listed = in.integers(1);
  if (!listed) return std::nullopt;
  if (listed->size() > limits::kRank) throw InvalidModel("{} axes are listed, far too many", listed->size());
  AxisList axes = distinct_axes(*listed, in.rank(0) + listed->size());
  std::sort(axes.begin(), axes.end());
  return axes;
}

/// The size for a -1 where another size is 0. An axis that is copied cancels out, as an empty batch does in OpenVINO.
Dim rest_beside_empty_axes(const Shape& x, const Dims& target, bool zero_copies) {
  const auto is_copied = [&](size_t axis) { return zero_copies && axis < target.size() && target[axis] == 0; };
  Dim count = 1;
  Dim given = 1;
  for (size_t axis = 0; axis < x.rank(); ++axis) count = is_copied(axis) ? count : count * x[axis];
  for (size_t axis = 0; axis < target.size(); ++axis)
    given = is_copied(axis) || target[axis] == -1 ? given : given * target[axis];
  if (given == 0) throw InvalidModel("the -1 in {} could be any size", target);
  return floor_div(count, given);
}

}  // namespace

Shapes Identity::shapes(const Inputs& in) const { return {in.shape(0)}; }
std::optional<Dims> Identity::symbolic_value(const Inputs& in) const { return in.dims(0); }
std::optional<size_t> Identity::carried_axis(const Inputs&, size_t, size_t axis) const { return axis; }
void Identity::evaluate(const Inputs& in, Outputs& out) const { out.set(0, in[0]); }

Shapes Reshape::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const auto target = integer_elements(in, 1);
  if (!target) return {Shape::unranked()};

  Dims dims = *target;
  AxisList open;
  Dim settled = 1;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dim& dim = dims[axis];
    if (dim.known().value_or(0) < -1 || (dim == -1 && std::count(target->begin(), target->end(), dim) > 1)) {
      throw InvalidModel("{} is not a shape to reshape to", *target);
    }
    if (dim == 0 && zero_copies) {
      dim = x.is_ranked() ? x[axis] : Dim::unknown();
    } else if (dim == -1 || (!dim.is_known() && !is_literal(dim, axis, x, zero_copies))) {
      open.push_back(axis);
      continue;
    }
    settled = settled * dim;
  }
  const auto left_open = [&] {
    for (const size_t axis : open) dims[axis] = dims[axis] == -1 ? Dim::unknown() : Dim::symbol(to_string(dims[axis]));
    return one_shape(dims);
  };
  if (!x.is_ranked() || open.size() > 1) return left_open();

  const Dim count = x.element_count();
  if (!open.empty()) {
    const bool takes_rest = (*target)[open[0]] == -1;
    if (takes_rest && settled == 0) {
      dims[open[0]] = rest_beside_empty_axes(x, *target, zero_copies);
      return {dims};
    }
    if (!takes_rest && !provably_at_most(1, settled)) return left_open();
    dims[open[0]] = floor_div(count, settled);
    if (!count.is_known() || !settled.is_known()) return {dims};
    settled = settled * dims[open[0]];
  }
  if (provably_different(settled, count)) {
    throw InvalidModel("a tensor of shape {} cannot be reshaped to {}", x, *target);
  }
  return one_shape(std::move(dims));
}

std::optional<Dims> Reshape::symbolic_value(const Inputs& in) const { return in.dims(0); }

std::optional<size_t> Reshape::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  return input == 0 ? matching_axis(in.shape(0), shapes(in)[0], axis) : std::nullopt;
}

std::string Reshape::attributes() const { return AttributeText().flag("zero_copies", zero_copies).text(); }

void Reshape::evaluate(const Inputs& in, Outputs& out) const { share_elements(in, out); }

Shapes Flatten::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  if (!x.is_ranked()) return {Shape::unknown(2)};
  const size_t split = axis == static_cast<int64_t>(x.rank()) ? x.rank() : Axis(axis).in(x.rank());
  return {Shape{size_between(x, 0, split), size_between(x, split, x.rank())}};
}

std::optional<Dims> Flatten::symbolic_value(const Inputs& in) const { return in.dims(0); }

std::optional<size_t> Flatten::carried_axis(const Inputs& in, size_t, size_t input_axis) const {
  return matching_axis(in.shape(0), shapes(in)[0], input_axis);
}

std::string Flatten::attributes() const { return AttributeText().axis(axis, 1).text(); }

void Flatten::evaluate(const Inputs& in, Outputs& out) const { share_elements(in, out); }

Shapes Squeeze::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const auto listed = in.has(1) ? integer_elements(in, 1) : std::nullopt;
  const auto axes = squeezed_axes(in);
  if (!axes)
    return {listed && listed->size() <= x.rank() ? Shape::unknown(x.rank() - listed->size()) : Shape::unranked()};
  Dims dims;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (std::find(axes->begin(), axes->end(), axis) == axes->end()) {
      dims.push_back(x[axis]);
    } else if (provably_different(x[axis], 1)) {
      throw InvalidModel("axis {} of the shape {} cannot be squeezed, since its size is not 1", axis, x);
    }
  }
  return one_shape(std::move(dims));
}

std::optional<Dims> Squeeze::symbolic_value(const Inputs& in) const { return in.dims(0); }

std::optional<size_t> Squeeze::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const auto axes = squeezed_axes(in);
  if (input != 0 || !axes || std::find(axes->begin(), axes->end(), axis) != axes->end()) return std::nullopt;
  return axis - std::count_if(axes->begin(), axes->end(), [&](size_t dropped) { return dropped < axis; });
}

void Squeeze::evaluate(const Inputs& in, Outputs& out) const { share_elements(in, out); }

Shapes Unsqueeze::shapes(const Inputs& in) const {
  const auto listed = integer_elements(in, 1);
  const auto axes = inserted_axes(in);
  if (!axes) return {listed ? Shape::unknown(in.rank(0) + listed->size()) : Shape::unranked()};
  Dims dims = in.shape(0).dims();
  for (const size_t axis : *axes) dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  return one_shape(std::move(dims));
}

std::optional<Dims> Unsqueeze::symbolic_value(const Inputs& in) const { return in.dims(0); }

std::optional<size_t> Unsqueeze::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const auto axes = inserted_axes(in);
  if (input != 0 || !axes) return std::nullopt;
  for (const size_t inserted : *axes) axis += inserted <= axis ? 1 : 0;
  return axis;
}

void Unsqueeze::evaluate(const Inputs& in, Outputs& out) const { share_elements(in, out); }

}  // namespace brink::ops
