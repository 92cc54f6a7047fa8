#include "ops/indexing/gather.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"
#include "ops/indexing/indices.h"

namespace brink::ops {
namespace {

/// Calls copy(from, to, count) for each slice that a Gather takes from a tensor of that shape. No size may be 0.
template <class Copy>
void for_each_slice(const Gather& op, const Ints& shape, Ints indices, Copy copy) {
  const Lines lines(shape, op.axis.in(shape.size()));
  for (int64_t& index : indices) index = checked_index(index, lines.length);
  const int64_t batches = product(std::span(shape).first(op.batch_axes));
  const int64_t count = std::ssize(indices) / batches;
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    const int64_t* own = &indices[outer / (lines.outer / batches) * count];
    for (int64_t i = 0; i < count; ++i) {
      copy((outer * lines.length + own[i]) * lines.inner, (outer * count + i) * lines.inner, lines.inner);
    }
  }
}

void gather(const Tensor& x, const IndexedRuns& runs, Tensor& y) {
  for (int64_t i = 0; i < std::ssize(runs.offsets); ++i) {
    copy_elements(x, runs.offsets[i], y, i * runs.length, runs.length);
  }
}

}  // namespace

ElementTypes Gather::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes Gather::shapes(const Inputs& in) const {
  const Shape& x = in.shape(0);
  const size_t along = axis.in(x.rank());
  if (batch_axes > along) throw InvalidModel("axis {} is one of the {} batch axes", along, batch_axes);
  Dims dims = batch_dims(in, batch_axes);
  append_sizes(dims, x, batch_axes, along);
  append_sizes(dims, in.shape(1), batch_axes, in.rank(1));
  append_sizes(dims, x, along + 1, x.rank());
  Shapes result = one_shape(std::move(dims));
  require_elements_for(in, result[0]);
  return result;
}

std::optional<Dims> Gather::symbolic_value(const Inputs& in) const {
  const auto elements = in.dims(0);
  const auto listed = in.dims(1);
  const auto indices = elements && listed ? known_values(*listed) : std::nullopt;
  if (!indices) return std::nullopt;
  if (elements->empty() || indices->empty()) return Dims{};
  const Ints shape = in.shape(0).sizes();
  const int64_t size = shape[axis.in(shape.size())];
  const int64_t total =
      std::ssize(*elements) / size * std::ssize(*indices) / product(std::span(shape).first(batch_axes));
  if (total > kMostSymbolicElements) return std::nullopt;
  // evaluate() reports a bad index. With symbolic elements it is not called, so the walk below does.
  const auto is_outside = [&](int64_t index) { return index < -size || index >= size; };
  if (std::any_of(indices->begin(), indices->end(), is_outside) && all_known(*elements)) return std::nullopt;
  Dims result(total);
  for_each_slice(*this, shape, *indices, [&](int64_t from, int64_t to, int64_t count) {
    std::copy_n(elements->begin() + from, count, result.begin() + to);
  });
  return result;
}

std::optional<size_t> Gather::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  const size_t along = axis.in(in.rank(0));
  if (input == 1) return input_axis < batch_axes ? input_axis : along + input_axis - batch_axes;
  if (input_axis == along) return std::nullopt;
  return input_axis < along ? input_axis : input_axis + in.rank(1) - batch_axes - 1;
}

size_t Gather::permutable_inputs(const Inputs& in) const { return batch_axes == 0 && in.rank(1) == 1 ? 1 : 0; }

void Gather::permute_axes(AxisPermutation& permutation) { axis = permutation.moved(axis); }

std::string Gather::attributes() const { return AttributeText().axis(axis).add("batch_axes", batch_axes, 0).text(); }

void Gather::evaluate(const Inputs& in, Outputs& out) const {
  const Tensor& x = in[0];
  Tensor& y = out[0];
  for_each_slice(*this, x.shape(), to_integers(in[1]),
                 [&](int64_t from, int64_t to, int64_t count) { copy_elements(x, from, y, to, count); });
}

ElementTypes GatherElements::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes GatherElements::shapes(const Inputs& in) const {
  check_element_indices(in, axis);
  require_elements_for(in, in.shape(1));
  return {in.shape(1)};
}

std::string GatherElements::attributes() const { return AttributeText().axis(axis).text(); }

void GatherElements::evaluate(const Inputs& in, Outputs& out) const {
  gather(in[0], select_elements(in[0], in[1], axis), out[0]);
}

ElementTypes GatherND::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes GatherND::shapes(const Inputs& in) const {
  const Shape result = selected_shape(in, batch_axes);
  require_elements_for(in, result);
  return {result};
}

std::string GatherND::attributes() const { return AttributeText().add("batch_axes", batch_axes, 0).text(); }

void GatherND::evaluate(const Inputs& in, Outputs& out) const {
  gather(in[0], select_slices(in[0], in[1], batch_axes), out[0]);
}

}  // namespace brink::ops
