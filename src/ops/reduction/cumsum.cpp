#include "ops/reduction/cumsum.h"

#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

template <class Wide>
void running_totals(const CumSum& op, const Tensor& x, size_t axis, Tensor& y) {
  map_lines<Wide>(x, axis, y, [&](std::vector<Wide>& values) {
    Wide total{};
    for (size_t i = 0; i < values.size(); ++i) {
      Wide& value = values[op.reverse ? values.size() - 1 - i : i];
      const Wide before = total;
      total += value;
      value = op.exclusive ? before : total;
    }
  });
}

std::optional<size_t> summed_axis(const Inputs& in) {
  require_integer(in, 1);
  require_single(in, 1);
  const auto axis = in.integers(1);
  return axis ? std::optional(Axis(axis->front()).in(in.rank(0))) : std::nullopt;
}

}  // namespace

Shapes CumSum::shapes(const Inputs& in) const {
  summed_axis(in);
  return {in.shape(0)};
}

std::optional<size_t> CumSum::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  return axis_if(input == 0 && summed_axis(in).value_or(axis) != axis, axis);
}

Dim CumSum::flops(const Inputs&, const Shapes& out) const { return out[0].element_count(); }

size_t CumSum::permutable_inputs(const Inputs& in) const { return is_constant_or_absent(in, 1) ? 1 : 0; }

void CumSum::permute_axes(AxisPermutation& permutation) const { permutation.move_axes(1); }

std::string CumSum::attributes() const {
  return AttributeText().flag("exclusive", exclusive).flag("reverse", reverse).text();
}

void CumSum::evaluate(const Inputs& in, Outputs& out) const {
  (is_float(in.element(0)) ? running_totals<double> : running_totals<std::uint64_t>)(*this, in[0],
                                                                                     summed_axis(in).value(), out[0]);
}

}  // namespace brink::ops
