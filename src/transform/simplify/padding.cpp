#include "transform/simplify/padding.h"

#include "graph/operators/quantization.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/quantized/quantization.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/simplify/matching.h"
#include "transform/simplify/rules.h"

namespace brink::simplification {
namespace {

using ops::Window;

/// `window` with the Pad before it taken in, if that only adds `zero` around the spatial axes.
std::optional<Window> with_pad(const Graph& graph, const Window& window, const Node& pad, int64_t zero) {
  constexpr int64_t kWidestPad = 1 << 20;
  if (pad.op != Op(ops::Pad{ops::Pad::Mode::constant}) || window.ceil_mode) return std::nullopt;
  const Inputs in = graph.facts(pad.inputs);
  const bool adds_zero = in.has(2) ? in.constant(2) != nullptr && is_all(in[2], static_cast<double>(zero)) : zero == 0;
  if (!in.all_ranked() || !adds_zero) return std::nullopt;
  const auto pads = in.integers(1);
  auto result = window.with_given_pads(graph.shape(pad.outputs[0]));
  if (!pads || !result) return std::nullopt;
  for (size_t i = 0; i < pads->size(); ++i) {
    const size_t axis = i % in.rank(0);
    const int64_t amount = (*pads)[i];
    if (amount < 0 || amount > (axis < 2 ? 0 : kWidestPad)) return std::nullopt;
    if (axis >= 2) (i == axis ? result->pads_before : result->pads_after)[axis - 2] += amount;
  }
  return result;
}

}  // namespace

std::optional<Op> with_pad_taken_in(const Graph& graph, const Op& op, const Node& pad, int64_t zero) {
  if (const auto* conv = op.as<ops::Conv>()) {
    const auto window = with_pad(graph, conv->window, pad, zero);
    return window ? std::optional<Op>(ops::Conv{*window, conv->groups}) : std::nullopt;
  }
  const auto* pool = op.as<ops::AveragePool>();
  const auto window = pool != nullptr ? with_pad(graph, pool->window, pad, zero) : std::nullopt;
  if (!window) return std::nullopt;
  const Window own = pool->window.with_given_pads(graph.shape(pad.outputs[0])).value();
  for (size_t axis = 0; axis < own.rank(); ++axis) {
    // The Pad's zeros count towards the average, so any padding of the pool's own must too.
    if (!pool->count_padding && (own.pads_before[axis] != 0 || own.pads_after[axis] != 0)) return std::nullopt;
    // Other runtimes refuse a pool with a window that lies wholly in the padding.
    if (std::max(window->pads_before[axis], window->pads_after[axis]) >= own.kernel[axis]) return std::nullopt;
  }
  return ops::AveragePool{*window, true};
}

// Integers are padded with their zero point, and then dequantised.
ValueIds fold_pad_into_window(Patch& patch) {
  const auto conversion = patch.sole_producer<ops::DequantizeLinear>(patch.input(0));
  const auto quantization = conversion ? ops::quantization_of(patch.graph(), *conversion.node) : nullptr;
  const bool is_quantized = quantization && quantization->scales.size() == 1;
  const ValueId padded = is_quantized ? conversion.input(0) : patch.input(0);
  const auto pad = patch.producer<ops::Pad>(padded);
  const int64_t zero = is_quantized ? quantization->zero_points[0] : 0;
  const auto op = pad ? with_pad_taken_in(patch.graph(), patch.node().op, *pad.node, zero) : std::nullopt;
  if (!op) return {};

  const Origins own = patch.origins();
  ValueIds inputs = patch.node().inputs;
  inputs[0] = pad.input(0);
  if (is_quantized) {
    patch.set_origins(conversion.node->origins);
    inputs[0] = ops::dequantize(patch, inputs[0], quantization);
    patch.set_origins(own);
  }
  if (patch.uses(padded) == 1) absorb_minor(patch, *pad.node);
  return {patch.emit(*op, std::move(inputs))};
}

// PyTorch's causal convolutions pad both ends, and then trim one.
ValueIds fold_slice_into_conv(Patch& patch) {
  const auto conv = current<ops::Slice>(patch) ? patch.sole_producer<ops::Conv>(patch.input(0)) : Match<ops::Conv>{};
  if (!conv || !patch.inputs().all_ranked()) return {};
  const auto ranges = ops::Slice::ranges(patch.inputs());
  auto window = conv.op->window.with_given_pads(patch.shape(conv.input(0)));
  if (!ranges || !window) return {};
  for (size_t axis = 0; axis < ranges->size(); ++axis) {
    const auto& [start, count, step] = (*ranges)[axis];
    const auto front = start.known();
    const auto back = (patch.shape(patch.input(0))[axis] - start - count).known();
    if (step != 1 || count == 0 || !front || !back || (axis < 2 && *front + *back != 0)) return {};
    if (axis < 2) continue;
    const int64_t stride = window->strides[axis - 2];
    int64_t& before = window->pads_before[axis - 2];
    int64_t& after = window->pads_after[axis - 2];
    if (*front > before / stride || *back > after / stride) return {};
    before -= *front * stride;
    after -= *back * stride;
  }
  patch.absorb(*conv.node);
  return {patch.emit(ops::Conv{*window, conv.op->groups}, conv.node->inputs)};
}

}  // namespace brink::simplification
