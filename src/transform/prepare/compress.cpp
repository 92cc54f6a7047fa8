#include "transform/prepare/compress.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "base/numbers.h"
#include "base/text.h"
#include "graph/copier.h"
#include "graph/operators/control_flow.h"
#include "ops/elementwise/cast.h"
#include "ops/quantized/quantize_linear.h"

namespace brink {
namespace {

/// Constants this short are parameters, not weights: Resize's scales, a Range's limits, thresholds, epsilons. Rounding
/// them can change a shape or divide by zero, and would save no space.
constexpr int64_t kLongestParameter = 16;
constexpr float kSmallestNormalF16 = 1.0F / 16384;

float largest_finite_magnitude(const Tensor& tensor) {
  float largest = 0;
  for (const float value : tensor.values<float>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

/// By value index. A rounded scale would move the whole grid of a quantised tensor.
std::vector<bool> quantization_scales(const Graph& graph) {
  std::vector<bool> is_scale(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ops::QuantizeLinear>() || node.op.is<ops::DequantizeLinear>()) is_scale[node.inputs[1].index] = true;
  }
  return is_scale;
}

class Compressor {
 public:
  Graph compress(const Graph& graph) {
    Graph result;
    Copier copier(graph, result);
    copier.copy_sources();
    const std::vector<bool> is_scale = quantization_scales(graph);
    for (const Node& node : graph.nodes()) {
      for (const ValueId input : node.inputs) {
        if (!input || copier.is_bound(input)) continue;
        const Tensor& constant = *graph.constant(input);
        if (constant.type() != ElementType::f32 || is_scale[input.index] || !accepts(graph, input, node)) {
          copier(input);
          continue;
        }
        const ValueId halves = result.add_constant(converted(constant, ElementType::f16));
        copier.bind(input, result.add_node(ops::Cast{ElementType::f32}, {halves}).outputs[0]);
      }
      copier.copy({ops::transform_bodies(node.op, [&](const Graph& body) { return compress(body); }), node.inputs,
                   node.outputs, node.origins});
    }
    copier.copy_sinks();
    return result;
  }

  std::vector<std::string> kept_in_f32;

 private:
  bool accepts(const Graph& graph, ValueId value, const Node& reader) {
    const Tensor& constant = *graph.constant(value);
    const float largest = largest_finite_magnitude(constant);
    const bool is_weights = constant.size() > kLongestParameter;
    const bool overflows = largest > kLargestF16;
    const bool vanishes = is_weights && largest > 0 && largest < kSmallestNormalF16;
    if (!overflows && !vanishes) return is_weights;

    const auto& names = graph.value(value).names;
    kept_in_f32.push_back(format("{} of {}, whose largest value, {:g}, {} in f16",
                                 names.empty() ? "a constant" : "constant '" + names.front().name + "'",
                                 describe(reader), largest, overflows ? "would overflow" : "would lose precision"));
    return false;
  }
};

}  // namespace

Compressed compress_to_f16(const Graph& graph) {
  Compressor compressor;
  Graph result = compressor.compress(graph);
  return {std::move(result), std::move(compressor.kept_in_f32)};
}

}  // namespace brink
