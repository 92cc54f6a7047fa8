// Turns QDQ into integer operators by rules that each remove a little float work, until none applies. DequantizeLinear
// sinks past operators that only select elements (moves.cpp). A product of dequantised operands becomes a Quantized
// with a float result, and takes in the scales, shifts and clips after it (products.cpp). Each QuantizeLinear then
// absorbs the work before it (results.cpp). What no rule takes stays in float, and is still right.
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/integer/bodies.h"
#include "transform/integer/fusion.h"
#include "transform/integer/integer.h"

namespace brink {
namespace {

bool has_to_do_with_integers(const Op& op) { return op.is<ops::DequantizeLinear>() || op.is<ops::Quantized>(); }

/// Never replaces anything. It puts a conversion's scale in the type of its integers, and the names of dequantised
/// values on their integers, where they outlive the conversion.
ValueIds note_quantization(Patch& patch) {
  const ops::QuantizationPtr quantization = ops::quantization_of(patch.graph(), patch.node());
  if (!quantization) return {};
  const ValueId integers = patch.node().op.is<ops::QuantizeLinear>() ? patch.output() : patch.input(0);
  if (!patch.fact(integers).type.quantization) patch.graph().set_quantization(integers, quantization);
  if (integers != patch.output() && ops::same_quantization(patch.fact(integers).type.quantization, quantization)) {
    for (const SourceName& name : patch.graph().value(patch.output()).names) patch.graph().add_name(integers, name);
  }
  return {};
}

/// Devices have kernels for one scale. An activation that still has one for each channel takes them in float.
ValueIds scale_after_dequantizing(Patch& patch) {
  const auto x =
      patch.node().outputs.empty() ? integer::Dequantized{} : integer::dequantized_from(patch.graph(), patch.output());
  if (!x || x.is_per_tensor() || patch.constant_value(x.integers) != nullptr ||
      !ops::has_one_zero_point(*x.quantization))
    return {};
  const ValueId steps = ops::dequantize(patch, x.integers, ops::per_tensor(1, x.quantization->zero_points[0]));
  return {ops::mul(patch, steps, integer::broadcast_scales(patch, *x.quantization, patch.rank(steps)))};
}

}  // namespace

Graph fuse_quantized(Graph graph, const integer::MayFuse& may_fuse) {
  using namespace integer;
  if (!contains(graph, has_to_do_with_integers)) return graph;
  const MayFuse is_allowed = [&](const Graph& whole, const Node& node) { return !may_fuse || may_fuse(whole, node); };
  const auto if_allowed = [&](const Rule& rule) -> Rule {
    return [&, rule](Patch& patch) { return is_allowed(patch.graph(), patch.node()) ? rule(patch) : ValueIds{}; };
  };
  const Rule in_bodies[] = {[&](Patch& patch) {
    return map_bodies(patch, [&](Graph body) { return fuse_quantized(std::move(body), may_fuse); });
  }};
  const Rule rules[] = {note_quantization,
                        if_allowed(sink_dequantize),
                        if_allowed(fuse_product),
                        if_allowed(fuse_affine_after_product),
                        if_allowed(fuse_clip_after_product),
                        fuse_pad,
                        if_allowed([&](Patch& patch) { return fuse_quantize(patch, is_allowed); })};
  const Rule last[] = {if_allowed(scale_after_dequantizing)};
  graph = rewrite(std::move(graph), in_bodies, {.most_rounds = 1});
  graph = rewrite(std::move(graph), rules);
  return rewrite(std::move(graph), last, {.most_rounds = 1});
}

}  // namespace brink
