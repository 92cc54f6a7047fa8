#include "ops/movement/concat.h"

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/core/symbolic.h"

namespace brink::ops {

ElementTypes Concat::element_types(const Inputs& in) const {
  for (size_t i = 1; i < in.size(); ++i) common_type(in, {i, 0});
  return {in.element(0)};
}

Shapes Concat::shapes(const Inputs& in) const {
  Dims dims = in.shape(0).dims();
  const size_t along = axis.in(dims.size());
  for (size_t i = 1; i < in.size(); ++i) {
    const Dims& part = in.shape(i).dims();
    bool fits = part.size() == dims.size();
    for (size_t a = 0; fits && a < dims.size(); ++a) {
      fits = a == along || !provably_different(dims[a], part[a]);
      if (a != along && !dims[a].is_known() && part[a].is_known()) dims[a] = part[a];
    }
    if (!fits)
      throw InvalidModel("the shapes {} and {} cannot be joined along axis {}", in.shape(0), in.shape(i), along);
    dims[along] = dims[along] + part[along];
  }
  return one_shape(std::move(dims));
}

std::optional<Dims> Concat::symbolic_value(const Inputs& in) const {
  if (is_float(in.element(0))) return std::nullopt;
  size_t known_parts = 0;
  int64_t total = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    if (!is_short(in.shape(i))) return std::nullopt;
    known_parts += in.has_value(i) ? 1 : 0;
    total += in.shape(i).element_count().value();
  }
  // A new unknown can stand for a size, but not for a truth.
  const size_t needed = in.element(0) == ElementType::boolean ? in.size() : 1;
  if (known_parts < needed || total > kMostSymbolicElements) return std::nullopt;
  Dims result(total);
  if (total == 0) return result;
  const int64_t rows = size_between(in.shape(0), 0, axis.in(in.rank(0))).value();
  int64_t start = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    const auto part = in.has_value(i) ? in.dims(i) : integer_elements(in, i);
    const int64_t run = std::ssize(*part) / rows;
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(part->begin() + row * run, run, result.begin() + row * (total / rows) + start);
    }
    start += run;
  }
  return result;
}

std::optional<size_t> Concat::carried_axis(const Inputs& in, size_t input, size_t input_axis) const {
  return axis_if(in.size() == 1 || input_axis != axis.in(in.rank(input)), input_axis);
}

size_t Concat::permutable_inputs(const Inputs& in) const { return in.size(); }

void Concat::permute_axes(AxisPermutation& permutation) { axis = permutation.moved(axis); }

std::string Concat::attributes() const { return AttributeText().axis(axis).text(); }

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

}  // namespace brink::ops
