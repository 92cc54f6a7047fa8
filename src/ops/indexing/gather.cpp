// The operators of gather.h and their inverses in scatter.h.
#include "ops/indexing/gather.h"

#include <utility>

#include "base/errors.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/indexing/scatter.h"

namespace brink::ops {
namespace {

void append(Dims& dims, const Dims& more) { dims.insert(dims.end(), more.begin(), more.end()); }

ElementTypes indexed_types(const Inputs& in) {
  require_integer(in, 1);
  return {common_type(in, {0, 2})};
}

/// The leading axes that the data and the indices share.
Dims batch_dims(const Inputs& in, size_t batch_axes) {
  Dims dims;
  for (size_t axis = 0; axis < batch_axes; ++axis) {
    dims.push_back(agreed(in.shape(0)[axis], in.shape(1)[axis], "the batch sizes of the data and the indices"));
  }
  return dims;
}

void check_element_indices(const Inputs& in, Axis axis) {
  require_rank(in, 1, in.rank(0));
  const size_t along = axis.in(in.rank(0));
  for (size_t a = 0; a < in.rank(0); ++a) {
    if (a != along && provably_at_most(in.shape(0)[a] + 1, in.shape(1)[a])) {
      throw InvalidModel("indices of shape {} reach outside data of shape {}", in.shape(1), in.shape(0));
    }
  }
}

/// The shape of the slices that coordinates select, all together.
Shape selected_shape(const Inputs& in, size_t batch_axes) {
  require_rank_from(in, 1, 1);
  const Shape& x = in.shape(0);
  const Shape& indices = in.shape(1);
  const auto depth = indices.dims().back().known();
  if (batch_axes >= indices.rank() || batch_axes + depth.value_or(0) > x.rank()) {
    throw InvalidModel("indices of shape {} do not fit data of shape {} with {} batch axes", indices, x, batch_axes);
  }
  if (!depth) return Shape::unranked();
  Dims dims = batch_dims(in, batch_axes);
  append(dims, dims_between(indices, batch_axes, indices.rank() - 1));
  append(dims, dims_between(x, batch_axes + *depth, x.rank()));
  return dims;
}

/// Runs of `length` elements of the data, one for each index or coordinate.
struct Selection {
  Ints offsets;
  int64_t length = 1;
};

Selection select_elements(const Tensor& x, const Tensor& indices, Axis axis) {
  const size_t along = axis.in(x.rank());
  Ints strides = row_major_strides(x.shape());
  const int64_t step = std::exchange(strides[along], 0);
  Ints offsets = to_integers(indices);
  Ints position(x.rank());
  for (int64_t& offset : offsets) {
    offset = offset_of(position, strides) + checked_index(offset, x.shape()[along]) * step;
    brink::advance(position, indices.shape());
  }
  return {std::move(offsets)};
}

Selection select_slices(const Tensor& x, const Tensor& indices, size_t batch_axes) {
  const Ints coordinates = to_integers(indices);
  const Ints strides = row_major_strides(x.shape());
  const int64_t depth = indices.shape().back();
  const int64_t count = product(std::span(indices.shape()).first(indices.rank() - 1));
  const int64_t batches = product(std::span(x.shape()).first(batch_axes));
  Selection selection{{}, product(std::span(x.shape()).subspan(batch_axes + depth))};
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = i / (count / batches) * (x.size() / batches);
    for (int64_t k = 0; k < depth; ++k) {
      offset += checked_index(coordinates[i * depth + k], x.shape()[batch_axes + k]) * strides[batch_axes + k];
    }
    selection.offsets.push_back(offset);
  }
  return selection;
}

void gather(const Tensor& x, const Selection& selection, Tensor& y) {
  for (int64_t i = 0; i < std::ssize(selection.offsets); ++i) {
    copy_elements(x, selection.offsets[i], y, i * selection.length, selection.length);
  }
}

template <class Wide>
Wide combined(ScatterMode mode, Wide old, Wide update) {
  using Wrapping = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, Wide>;
  if (mode == ScatterMode::add) return static_cast<Wrapping>(old) + static_cast<Wrapping>(update);
  if (mode == ScatterMode::mul) return static_cast<Wrapping>(old) * static_cast<Wrapping>(update);
  return mode == ScatterMode::min ? std::min(old, update) : std::max(old, update);
}

template <class Wide>
void combine(ScatterMode mode, const Tensor& updates, int64_t from, Tensor& y, int64_t to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    Wide old{};
    Wide update{};
    load(y, to + i, &old, 1);
    load(updates, from + i, &update, 1);
    const Wide result = combined(mode, old, update);
    store(y, to + i, &result, 1);
  }
}

Tensor scatter(const Tensor& x, const Selection& selection, const Tensor& updates, ScatterMode mode) {
  const auto apply = is_float(x.type())      ? combine<double>
                     : is_unsigned(x.type()) ? combine<std::uint64_t>
                                             : combine<int64_t>;
  Tensor y = x.clone();
  int64_t from = 0;
  for (const int64_t offset : selection.offsets) {
    if (mode == ScatterMode::replace) {
      copy_elements(updates, from, y, offset, selection.length);
    } else {
      apply(mode, updates, from, y, offset, selection.length);
    }
    from += selection.length;
  }
  return y;
}

}  // namespace

ElementTypes Gather::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes Gather::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const size_t along = axis.in(x.rank());
  if (batch_axes > along) throw InvalidModel("axis {} is one of the {} batch axes", along, batch_axes);
  Dims dims = batch_dims(in, batch_axes);
  append(dims, dims_between(x, batch_axes, along));
  append(dims, dims_between(in.shape(1), batch_axes, in.rank(1)));
  append(dims, dims_between(x, along + 1, x.rank()));
  return {dims};
}

std::optional<Dims> Gather::symbolic_value(const Inputs& in) const { return moved_elements(*this, in); }

std::optional<size_t> Gather::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  const size_t along = axis.in(in.rank(0));
  if (input == 1) return input_axis < batch_axes ? input_axis : along + input_axis - batch_axes;
  if (input_axis == along) return std::nullopt;
  return input_axis < along ? input_axis : input_axis + in.rank(1) - batch_axes - 1;
}

void Gather::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor& x = in[0];
  const Lines lines(x.shape(), axis.in(x.rank()));
  Ints indices = to_integers(in[1]);
  for (int64_t& index : indices) index = checked_index(index, lines.length);
  const int64_t batches = product(std::span(x.shape()).first(batch_axes));
  const int64_t count = std::ssize(indices) / batches;
  Tensor& y = out[0];
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    const int64_t* own = &indices[outer / (lines.outer / batches) * count];
    for (int64_t i = 0; i < count; ++i) {
      copy_elements(x, (outer * lines.length + own[i]) * lines.inner, y, (outer * count + i) * lines.inner,
                    lines.inner);
    }
  }
}

ElementTypes GatherElements::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes GatherElements::shapes(const Inputs& in) const {
  check_element_indices(in, axis);
  return {in.shape(1)};
}

void GatherElements::evaluate(const Inputs& in, Outputs& out) const {
  gather(in[0], select_elements(in[0], in[1], axis), out[0]);
}

ElementTypes GatherND::element_types(const Inputs& in) const { return indexed_types(in); }
Shapes GatherND::shapes(const Inputs& in) const { return {selected_shape(in, batch_axes)}; }

void GatherND::evaluate(const Inputs& in, Outputs& out) const {
  gather(in[0], select_slices(in[0], in[1], batch_axes), out[0]);
}

ElementTypes ScatterElements::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes ScatterElements::shapes(const Inputs& in) const {
  check_element_indices(in, axis);
  require_shape(in, 2, in.shape(1));
  return {in.shape(0)};
}

void ScatterElements::evaluate(const Inputs& in, Outputs& out) const {
  out.set(0, scatter(in[0], select_elements(in[0], in[1], axis), in[2], mode));
}

ElementTypes ScatterND::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes ScatterND::shapes(const Inputs& in) const {
  require_shape(in, 2, selected_shape(in, 0));
  return {in.shape(0)};
}

void ScatterND::evaluate(const Inputs& in, Outputs& out) const {
  out.set(0, scatter(in[0], select_slices(in[0], in[1], 0), in[2], mode));
}

}  // namespace brink::ops
