#include "ops/movement/slice.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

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

/// `starts` is what integer_elements() gives for that input.
std::optional<AxisList> sliced_axes(const Inputs& in, const std::optional<Dims>& starts) {
  require_integer(in, kAxes);
  if (!in.has(kAxes) && !starts) return std::nullopt;
  const auto axes = in.has(kAxes) ? in.integers(kAxes) : first_integers(starts->size());
  return axes ? std::optional(distinct_axes(*axes, in.rank(kSliced))) : std::nullopt;
}

std::optional<AxisList> sliced_axes(const Inputs& in) { return sliced_axes(in, integer_elements(in, kStarts)); }

/// The strides and the offset that read a Slice's result from its dense input. No size may be 0.
std::pair<Ints, int64_t> sliced_view(const Slice::Ranges& ranges, const Ints& shape) {
  Ints strides = row_major_strides(shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    offset += ranges[axis].start.value() * strides[axis];
    strides[axis] *= ranges[axis].count == 1 ? 1 : ranges[axis].step;
  }
  return {std::move(strides), offset};
}

}  // namespace

std::optional<Slice::Ranges> Slice::ranges(const Inputs& in) {
  const auto starts = integer_elements(in, kStarts);
  const auto axes = sliced_axes(in, starts);
  const auto ends = integer_elements(in, kEnds);
  require_integer(in, kSteps);
  if (!axes || !starts || !ends) return std::nullopt;
  const auto steps = in.has(kSteps) ? in.integers(kSteps) : Ints(axes->size(), 1);
  if (!steps) return std::nullopt;
  if (starts->size() != axes->size() || ends->size() != axes->size() || steps->size() != axes->size()) {
    throw InvalidModel("a slice has {} starts, {} ends and {} steps for {} axes", starts->size(), ends->size(),
                       steps->size(), axes->size());
  }
  if (!in.has_value(kStarts) || !in.has_value(kEnds)) return std::nullopt;

  Ranges result;
  for (const Dim& size : in.shape(kSliced).dims()) result.push_back({0, size, 1});
  for (size_t i = 0; i < axes->size(); ++i) {
    Range& range = result[(*axes)[i]];
    range = range_of(range.count, (*starts)[i], (*ends)[i], (*steps)[i]);
  }
  return result;
}

Shapes Slice::shapes(const Inputs& in) const {
  Dims dims;
  if (const auto known = ranges(in)) {
    for (const Range& range : *known) dims.push_back(range.count);
  } else if (const auto axes = sliced_axes(in)) {
    dims = in.shape(kSliced).dims();
    for (const size_t axis : *axes) dims[axis] = Dim::unknown();
  } else {
    return {Shape::unknown(in.rank(kSliced))};
  }
  return one_shape(std::move(dims));
}

std::optional<Dims> Slice::symbolic_value(const Inputs& in) const {
  const auto elements = in.dims(kSliced);
  const auto known = elements ? ranges(in) : std::nullopt;
  if (!known) return std::nullopt;
  Ints counts;
  for (const Range& range : *known) {
    if (range.count == 0) return Dims{};
    if (!range.start.is_known() || !range.count.is_known()) return std::nullopt;
    counts.push_back(range.count.value());
  }
  const auto [strides, offset] = sliced_view(*known, in.shape(kSliced).sizes());
  return strided_elements(*elements, counts, strides, offset);
}

std::optional<size_t> Slice::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  if (input != kSliced) return std::nullopt;
  if (const auto known = ranges(in)) {
    const Range& range = known->at(axis);
    return axis_if(range.start == 0 && range.step == 1 && range.count == in.shape(kSliced)[axis], axis);
  }
  const auto axes = sliced_axes(in);
  return axis_if(axes && std::find(axes->begin(), axes->end(), axis) == axes->end(), axis);
}

size_t Slice::permutable_inputs(const Inputs& in) const {
  return is_constant_or_absent(in, kAxes) && is_list_or_absent(in, kStarts) ? 1 : 0;
}

void Slice::permute_axes(AxisPermutation& permutation) const {
  const Inputs& in = permutation.inputs();
  if (in.has(kAxes)) return permutation.move_axes(kAxes);
  permutation.supply_axes(kAxes, first_integers(in.shape(kStarts)[0].value()));
}

void Slice::evaluate(const Inputs& in, Outputs& out) const {
  const auto [strides, offset] = sliced_view(ranges(in).value(), in[kSliced].shape());
  out.set(0, strided_copy(in[kSliced], out.shape(0), strides, offset));
}

}  // namespace brink::ops
