#include "ops/reduction/softmax.h"

#include <cmath>

#include "ops/core/attribute_text.h"
#include "ops/core/axis_permutation.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/reduction/log_sum_exp.h"

namespace brink::ops {

ElementTypes Softmax::element_types(const Inputs& in) const { return {float_type(in)}; }

Shapes Softmax::shapes(const Inputs& in) const {
  axis.in(in.rank(0));
  return {in.shape(0)};
}

std::optional<size_t> Softmax::carried_axis(const Inputs& in, size_t, size_t input_axis) const {
  return axis_if(input_axis != axis.in(in.rank(0)), input_axis);
}

// A comparison, a subtraction, an exponential, an addition and a division.
Dim Softmax::flops(const Inputs&, const Shapes& out) const { return out[0].element_count() * 5; }

void Softmax::permute_axes(AxisPermutation& permutation) { axis = permutation.moved(axis); }

QuantizationRole Softmax::quantization_role() const {
  // A logarithm has no bounds, so it is fused where a model has rounded it, and is not rounded otherwise.
  if (log) return {.operands = 1};
  return {.kind = QuantizationRole::Kind::function, .operands = 1, .lowest = 0, .highest = 1};
}

std::string Softmax::attributes() const { return AttributeText().axis(axis, -1).text(); }

void Softmax::evaluate(const Inputs& in, Outputs& out) const {
  map_lines<double>(in[0], axis.in(in.rank(0)), out[0], [&](std::vector<double>& values) {
    const double largest = largest_of(values);
    const double total = log_sum_exp(values, largest);
    for (double& value : values) value = log ? value - largest - total : std::exp(value - largest - total);
  });
}

}  // namespace brink::ops
