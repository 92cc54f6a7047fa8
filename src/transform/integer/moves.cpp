#include <algorithm>

#include "base/numbers.h"
#include "graph/operators/quantization.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/movement/shape_of.h"
#include "transform/integer/fusion.h"

namespace brink::integer {
namespace {

constexpr size_t kPadValue = 2;

/// The level that stands for exactly what the Pad on offer fills with; none if there is no such level.
ValueId exact_fill(Patch& patch, const Dequantized& x) {
  const Tensor real =
      patch.input(kPadValue) ? known_reals(patch.graph(), patch.input(kPadValue)) : Tensor(ElementType::f32, {});
  if (!real || !x.is_per_tensor()) return {};
  const Tensor level = ops::quantized(real, *x.quantization, patch.element(x.integers));
  return real_at(ops::dequantized(level, *x.quantization), 0) == real_at(real, 0) ? patch.constant(level) : ValueId{};
}

/// The quantisation of what the node on offer makes of x; null if it mixes positions that have different scales.
ops::QuantizationPtr moved_quantization(const Patch& patch, const Dequantized& x) {
  if (x.is_per_tensor()) return x.quantization;
  if (!patch.inputs().all_ranked()) return nullptr;
  const auto axis = patch.node().op.carried_axis(patch.inputs(), 0, x.quantization->axis);
  if (!axis) return nullptr;
  Quantization moved = *x.quantization;
  moved.axis = *axis;
  return std::make_shared<const Quantization>(std::move(moved));
}

/// Emits the node on offer on integers, and dequantises its results.
ValueIds emit_on_integers(Patch& patch, ValueIds inputs, const ops::QuantizationPtr& quantization, Origins origins) {
  ValueIds outputs = patch.emit_all(patch.node().op, std::move(inputs));
  patch.set_origins(std::move(origins));
  for (ValueId& output : outputs) {
    patch.graph().set_quantization(output, quantization);
    output = ops::dequantize(patch, output, quantization);
  }
  return outputs;
}

ValueIds concatenate_integers(Patch& patch, const Dequantized& first) {
  ValueIds parts;
  Origins origins;
  for (const ValueId input : patch.node().inputs) {
    const Dequantized part = activation_from(patch.graph(), input);
    if (!part || !ops::same_quantization(part.quantization, first.quantization) ||
        patch.element(part.integers) != patch.element(first.integers)) {
      return {};
    }
    parts.push_back(part.integers);
    origins = joined(std::move(origins), part.node->origins);
  }
  return emit_on_integers(patch, std::move(parts), first.quantization, std::move(origins));
}

}  // namespace

bool only_selects(const Op& op) { return op.quantization_role().kind == QuantizationRole::Kind::selection; }

ValueIds sink_dequantize(Patch& patch) {
  const Op& op = patch.node().op;
  const Dequantized x = dequantized_from(patch.graph(), patch.input(0));
  if (!x) return {};
  if (op.is<ops::Concat>()) return concatenate_integers(patch, x);

  ValueIds inputs = patch.node().inputs;
  inputs[0] = x.integers;
  const bool keeps_order = x.is_per_tensor() && is_short_integer(patch.element(x.integers));
  if (op.is<ops::ShapeOf>() || (op.quantization_role().reads_only_order && keeps_order))
    return patch.emit_all(op, std::move(inputs));
  const ops::QuantizationPtr quantization = only_selects(op) ? moved_quantization(patch, x) : nullptr;
  if (!quantization) return {};
  if (const auto* pad = op.as<ops::Pad>()) {
    inputs.resize(kPadValue);
    if (pad->mode == ops::Pad::Mode::constant && !inputs.emplace_back(exact_fill(patch, x))) return {};
  }
  return emit_on_integers(patch, std::move(inputs), quantization, x.node->origins);
}

}  // namespace brink::integer
