// The operators that cut or extend axes: those of slice.h, concat.h and pad.h.
#include "ops/movement/slice.h"
#include "base/numbers.h"

#include "base/errors.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"

namespace brink::ops {
namespace {

enum SliceInput : std::uint8_t { kSliced, kStarts, kEnds, kAxes, kSteps };

/// A slice's bound counted from the front, and held between `low` and `high`, where high is the size or one less.
Dim clamped_bound(const Dim& bound, const Dim& size, int64_t low, const Dim& high) {
  if (size.is_known() && bound.is_known()) {
    const int64_t position = bound.value() < 0 ? bound.value() + size.value() : bound.value();
    return std::min(std::max(position, low), high.value());
  }
  // A size is never negative, even where its expression cannot show that.
  const bool backwards = high != size;
  if (bound == 0 && !backwards) return 0;
  if (bound == size || (bound == -1 && backwards) || provably_at_most(kSymbolicSizeBound, bound)) return high;
  if (provably_at_most(0, bound)) return min_dim(bound, high);
  if (bound.known().value_or(0) <= -kSymbolicSizeBound) return backwards ? min_dim(low, high) : low;
  if (!provably_at_most(bound, -1)) return unknown_integer();
  const Dim position = max_dim(bound + size, low);
  return backwards ? min_dim(position, high) : position;
}

Slice::Range range_of(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) throw InvalidModel("a slice has the step 0");
  constexpr int64_t kLongestStep = int64_t{1} << 60;  // Past any axis, and safe to negate.
  step = std::clamp(step, -kLongestStep, kLongestStep);
  const Dim high = step > 0 ? size : size - 1;
  const Dim first = clamped_bound(start, size, 0, high);
  const bool to_front = step < 0 && !size.is_known() && end.known().value_or(0) <= -kSymbolicSizeBound;
  const Dim last = to_front ? -1 : clamped_bound(end, size, step > 0 ? 0 : -1, high);
  Dim distance = step > 0 ? last - first : first - last;
  if (distance != size) distance = max_dim(distance, 0);
  return {first, ceil_div(distance, Dim(std::abs(step))), step};
}

std::optional<std::vector<size_t>> sliced_axes(const Inputs& in) {
  const auto starts = integer_elements(in, kStarts);
  require_integer(in, kAxes);
  if (!in.has(kAxes) && !starts) return std::nullopt;
  const auto axes = in.has(kAxes) ? in.integers(kAxes) : first_integers(starts->size());
  return axes ? std::optional(distinct_axes(*axes, in.rank(kSliced))) : std::nullopt;
}

/// The amounts before each axis and then after each, if their number is known.
std::optional<Dims> pad_amounts(const Inputs& in) {
  auto pads = integer_elements(in, 1);
  if (pads && pads->size() != 2 * in.rank(0)) {
    throw InvalidModel("the shape {} takes {} pads, but there are {}", in.shape(0), 2 * in.rank(0), pads->size());
  }
  return pads;
}

/// The position that stands in for one outside an axis, or -1 for the constant.
int64_t mirrored(Pad::Mode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (mode == Pad::Mode::constant) return -1;
  if (size == 0) throw InvalidModel("an empty axis has no elements to pad it with");
  if (mode == Pad::Mode::edge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == Pad::Mode::wrap ? size : mode == Pad::Mode::reflect ? 2 * size - 2 : 2 * size;
  const int64_t phase = position - floor_div(position, period) * period;
  return phase < size ? phase : period - phase - (mode == Pad::Mode::symmetric ? 1 : 0);
}

}  // namespace

std::optional<std::vector<Slice::Range>> Slice::ranges(const Inputs& in) {
  const auto axes = sliced_axes(in);
  const auto starts = integer_elements(in, kStarts);
  const auto ends = integer_elements(in, kEnds);
  require_integer(in, kSteps);
  if (!axes || !starts || !ends) return std::nullopt;
  const auto steps = in.has(kSteps) ? in.integers(kSteps) : Ints(axes->size(), 1);
  if (!steps) return std::nullopt;
  if (starts->size() != axes->size() || ends->size() != axes->size() || steps->size() != axes->size()) {
    throw InvalidModel("a slice has {} starts, {} ends and {} steps for {} axes", starts->size(), ends->size(),
                       steps->size(), axes->size());
  }
  if (!in.dims(kStarts) || !in.dims(kEnds)) return std::nullopt;

  std::vector<Range> result;
  for (const Dim& size : in.shape(kSliced).dims()) result.push_back({0, size, 1});
  for (size_t i = 0; i < axes->size(); ++i) {
    Range& range = result[(*axes)[i]];
    range = range_of(range.count, (*starts)[i], (*ends)[i], (*steps)[i]);
  }
  return result;
}

Shapes Slice::shapes(const Inputs& in) const {
  Dims dims = in.shape(kSliced).dims();
  if (const auto known = ranges(in)) {
    for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = (*known)[axis].count;
  } else if (const auto axes = sliced_axes(in)) {
    for (const size_t axis : *axes) dims[axis] = Dim::unknown();
  } else {
    return {Shape::unknown(dims.size())};
  }
  return {dims};
}

std::optional<Dims> Slice::symbolic_value(const Inputs& in) const { return moved_elements(*this, in); }

std::optional<size_t> Slice::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  if (input != kSliced) return std::nullopt;
  if (const auto known = ranges(in)) {
    const Range& range = known->at(axis);
    return axis_if(range.start == 0 && range.step == 1 && range.count == in.shape(kSliced)[axis], axis);
  }
  const auto axes = sliced_axes(in);
  return axis_if(axes && std::find(axes->begin(), axes->end(), axis) == axes->end(), axis);
}

void Slice::evaluate(const Inputs& in, Outputs& out) const {
  const std::vector<Range> known = ranges(in).value();
  Ints strides = row_major_strides(in[kSliced].shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < known.size(); ++axis) {
    offset += known[axis].start.value() * strides[axis];
    strides[axis] *= known[axis].count == 1 ? 1 : known[axis].step;
  }
  out.set(0, strided_copy(in[kSliced], out.shape(0), strides, offset));
}

ElementTypes Concat::element_types(const Inputs& in) const {
  for (size_t i = 1; i < in.size(); ++i) common_type(in, {i, 0});
  return {in.element(0)};
}

Shapes Concat::shapes(const Inputs& in) const {
  Dims dims = in.shape(0).dims();
  const size_t along = axis.in(dims.size());
  for (size_t i = 1; i < in.size(); ++i) {
    const Shape& part = in.shape(i);
    if (part.rank() != dims.size() || !compatible(with_size(part, along, dims[along]), dims)) {
      throw InvalidModel("the shapes {} and {} cannot be joined along axis {}", in.shape(0), part, along);
    }
    for (size_t a = 0; a < dims.size(); ++a)
      dims[a] = a == along ? dims[a] + part[a] : agreed(dims[a], part[a], "sizes");
  }
  return {dims};
}

std::optional<Dims> Concat::symbolic_value(const Inputs& in) const {
  if (in.element(0) == ElementType::boolean || shapes(in)[0].element_count().value() > kMostSymbolicElements) {
    return std::nullopt;
  }
  Dims all;
  std::vector<Tensor> positions;
  bool informative = false;
  for (size_t i = 0; i < in.size(); ++i) {
    const auto part = integer_elements(in, i);
    if (!part) return std::nullopt;
    informative = informative || in.dims(i);
    Ints own = first_integers(part->size());
    for (int64_t& position : own) position += std::ssize(all);
    positions.push_back(from_integers(ElementType::i64, in.shape(i).sizes(), own));
    all.insert(all.end(), part->begin(), part->end());
  }
  if (!informative) return std::nullopt;
  return permuted(all, to_integers(Op(*this).evaluate(positions)[0]));
}

std::optional<size_t> Concat::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  return axis_if(in.size() == 1 || input_axis != axis.in(in.rank(input)), input_axis);
}

void Concat::evaluate(const Inputs& in, Outputs& out) const {
  Tensor& y = out[0];
  const Lines lines(y.shape(), axis.in(y.rank()));
  int64_t start = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    const int64_t run = in[i].size() / lines.outer;
    for (int64_t outer = 0; outer < lines.outer; ++outer) {
      copy_elements(in[i], outer * run, y, outer * lines.length * lines.inner + start, run);
    }
    start += run;
  }
}

ElementTypes Split::element_types(const Inputs& in) const {
  constexpr size_t kMostParts = 1 << 16;
  if (count == 0 || count > kMostParts) throw InvalidModel("a tensor cannot be split into {} parts", count);
  require_integer(in, 1);
  return ElementTypes(count, in.element(0));
}

Shapes Split::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const size_t along = axis.in(x.rank());
  const auto parts = static_cast<int64_t>(count);
  Dims sizes;
  if (!in.has(1)) {
    sizes.assign(count, ceil_div(x[along], Dim(parts)));
    sizes.back() = x[along] - sizes[0] * (parts - 1);
  } else if (const auto constant = in.integers(1)) {
    sizes.assign(constant->begin(), constant->end());
  } else if (const auto symbolic = in.dims(1)) {
    sizes = *symbolic;
  } else {
    while (sizes.size() < count) sizes.push_back(Dim::unknown());
  }
  Dim total;
  Shapes result;
  for (const Dim& size : sizes) {
    total = total + size;
    result.push_back(with_size(x, along, size));
  }
  if (sizes.size() != count || provably_different(total, x[along])) {
    throw InvalidModel("axis {} of the shape {} cannot be split into {} parts of sizes {}", along, x, count, sizes);
  }
  return result;
}

std::optional<size_t> Split::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  return axis_if(input == 0 && (count == 1 || input_axis != axis.in(in.rank(0))), input_axis);
}

void Split::evaluate(const Inputs& in, Outputs& out) const {
  const size_t along = axis.in(in.rank(0));
  const Ints strides = row_major_strides(in[0].shape());
  int64_t start = 0;
  for (size_t i = 0; i < count; ++i) {
    out.set(i, strided_copy(in[0], out.shape(i), strides, start * strides[along]));
    start += out.shape(i)[along];
  }
}

ElementTypes Pad::element_types(const Inputs& in) const { return {common_type(in, {0, 2})}; }

Shapes Pad::shapes(const Inputs& in) const {
  require_single(in, 2);
  const auto pads = pad_amounts(in);
  if (!pads || !in.dims(1)) return {Shape::unknown(in.rank(0))};
  Dims dims = in.shape(0).dims();
  for (size_t axis = 0; axis < dims.size(); ++axis)
    dims[axis] = dims[axis] + (*pads)[axis] + (*pads)[dims.size() + axis];
  return {dims};
}

std::optional<size_t> Pad::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const auto pads = pad_amounts(in);
  return axis_if(input == 0 && pads && (*pads)[axis] == 0 && (*pads)[in.rank(0) + axis] == 0, axis);
}

void Pad::evaluate(const Inputs& in, Outputs& out) const {
  const Ints pads = to_integers(in[1]);
  const Ints shape = out.shape(0);
  Tensor y = in[0];
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = pads[axis];
    const int64_t after = pads[shape.size() + axis];
    if (before == 0 && after == 0) continue;
    // Cropping comes first, so what it removes is never mirrored.
    const int64_t size = y.shape()[axis];
    const int64_t cropped = -std::clamp<int64_t>(before, -size, 0);
    const int64_t kept = std::max<int64_t>(size - cropped + std::clamp<int64_t>(after, -size, 0), 0);
    Ints indices(shape[axis]);
    for (int64_t i = 0; i < shape[axis]; ++i) {
      const int64_t index = mirrored(mode, i - std::max<int64_t>(before, 0), kept);
      indices[i] = index < 0 ? index : index + cropped;
    }
    y = take_along(y, axis, indices, in.has(2) ? in[2] : Tensor());
  }
  out.set(0, std::move(y));
}

}  // namespace brink::ops
