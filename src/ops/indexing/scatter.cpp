#include "ops/indexing/scatter.h"

#include <algorithm>

#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/indexing/indices.h"

namespace brink::ops {
namespace {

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

Tensor scatter(const Tensor& x, const IndexedRuns& runs, const Tensor& updates, ScatterMode mode) {
  const auto apply = is_float(x.type())      ? combine<double>
                     : is_unsigned(x.type()) ? combine<std::uint64_t>
                                             : combine<int64_t>;
  Tensor y = x.clone();
  int64_t from = 0;
  for (const int64_t offset : runs.offsets) {
    if (mode == ScatterMode::replace) {
      copy_elements(updates, from, y, offset, runs.length);
    } else {
      apply(mode, updates, from, y, offset, runs.length);
    }
    from += runs.length;
  }
  return y;
}

std::string mode_text(ScatterMode mode) {
  return AttributeText().choice("mode", mode, {"replace", "add", "mul", "min", "max"}).text();
}

}  // namespace

ElementTypes ScatterElements::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes ScatterElements::shapes(const Inputs& in) const {
  check_element_indices(in, axis);
  require_shape(in, 2, in.shape(1));
  return {in.shape(0)};
}

std::string ScatterElements::attributes() const { return AttributeText(mode_text(mode)).axis(axis).text(); }

void ScatterElements::evaluate(const Inputs& in, Outputs& out) const {
  out.set(0, scatter(in[0], select_elements(in[0], in[1], axis), in[2], mode));
}

ElementTypes ScatterND::element_types(const Inputs& in) const { return indexed_types(in); }

Shapes ScatterND::shapes(const Inputs& in) const {
  require_shape(in, 2, selected_shape(in, 0));
  return {in.shape(0)};
}

std::string ScatterND::attributes() const { return mode_text(mode); }

void ScatterND::evaluate(const Inputs& in, Outputs& out) const {
  out.set(0, scatter(in[0], select_slices(in[0], in[1], 0), in[2], mode));
}

bool replaces_elements(const Op& op) {
  const auto* elements = op.as<ScatterElements>();
  const auto* slices = op.as<ScatterND>();
  return (elements != nullptr && elements->mode == ScatterMode::replace) ||
         (slices != nullptr && slices->mode == ScatterMode::replace);
}

}  // namespace brink::ops
