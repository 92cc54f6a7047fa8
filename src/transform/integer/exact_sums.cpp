// A product with exact i32 sums, for where there are no integer products. It is cut along its depth into runs so short
// that f32 rounds nothing, and their sums are added in i32. One that would take too many runs, or has groups to keep
// apart, is multiplied in i32.
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/quantized.h"
#include "transform/integer/bodies.h"
#include "transform/integer/integer.h"

namespace brink {
namespace {

/// A float holds every sum of this many products of bytes.
constexpr int64_t kExactRun = (1 << 24) / (255 * 255);

bool gives_exact_sums(const Op& op) {
  const auto* wrapper = op.as<ops::Quantized>();
  return wrapper != nullptr && wrapper->to == ElementType::i32;
}

/// The operand less its zero points.
ValueId centred_operand(Patch& patch, size_t index) {
  const ValueId x = patch.input(index);
  return ops::dequantize(patch, x, patch.node().op.as<ops::Quantized>()->inputs.at(index));
}

ValueIds sum_in_runs(Patch& patch) {
  constexpr int64_t kMostRuns = 64;
  if (!gives_exact_sums(patch.node().op)) return {};
  const Op& inner = ops::unwrapped(patch.node().op);
  const ValueId x = centred_operand(patch, 0);
  const ValueId weights = centred_operand(patch, 1);
  const auto as_i32 = [&](ValueId value) { return ops::cast(patch, value, ElementType::i32); };

  // The runs are of a matrix's rows, or of a convolution's input channels.
  const auto* conv = inner.as<ops::Conv>();
  const int64_t depth = patch.shape(weights)[conv != nullptr ? 1 : 0].value();
  const int64_t run = conv != nullptr ? kExactRun / product(conv->window.kernel) : kExactRun;
  if (depth <= run) return {as_i32(patch.emit(inner, {x, weights}))};
  if (depth > run * kMostRuns || (conv != nullptr && conv->groups != 1)) {
    return {patch.emit(inner, {as_i32(x), as_i32(weights)})};
  }
  ValueId total;
  for (int64_t start = 0; start < depth; start += run) {
    const ValueIds parts{ops::slice(patch, x, conv != nullptr ? 1 : -1, start, start + run),
                         ops::slice(patch, weights, conv != nullptr ? 1 : 0, start, start + run)};
    const ValueId sums = as_i32(patch.emit(inner, parts));
    total = total ? ops::add(patch, total, sums) : sums;
  }
  return {total};
}

}  // namespace

Graph expand_exact_sums(Graph graph) {
  if (!integer::contains(graph, gives_exact_sums)) return graph;
  const Rule rules[] = {sum_in_runs, [](Patch& patch) { return integer::map_bodies(patch, expand_exact_sums); }};
  return rewrite(std::move(graph), rules, {.most_rounds = 1});
}

}  // namespace brink
