#include "transform/quantize/unrounded.h"

#include "graph/copier.h"
#include "graph/evaluate.h"
#include "graph/operators/build.h"
#include "graph/operators/nibbles.h"
#include "graph/operators/quantization.h"
#include "graph/rewrite.h"
#include "ops/movement/concat.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "transform/integer/bodies.h"
#include "transform/integer/fusion.h"
#include "transform/quantize/scheme.h"

namespace brink::quantizer {
namespace {

/// Copies a graph, and gives each integer tensor that stands for reals a twin that holds those reals.
class Unrounder {
 public:
  explicit Unrounder(const Graph& source) : source_(source), copier_(source, target_) {}

  Graph run() {
    copier_.copy_sources();
    for (const Node& node : source_.nodes()) {
      const ops::QuantizationPtr quantization = ops::quantization_of(source_, node);
      if (node.op.is<ops::DequantizeLinear>() && has_twin(node.inputs[0], quantization)) {
        copier_.bind(node.outputs[0], twins_.at(node.inputs[0]).reals);
        continue;
      }
      copier_.copy(node);
      if (node.op.is<ops::QuantizeLinear>() && quantization && source_.element(node.inputs[0]) == ElementType::f32) {
        add_twin(node.outputs[0], clamped(node, *quantization), quantization);
      } else if (!node.inputs.empty() && twins_.contains(node.inputs[0])) {
        move_twins(node);
      }
    }
    copier_.copy_sinks();
    return without_dead_code(target_);
  }

 private:
  struct Twin {
    ValueId reals;
    ops::QuantizationPtr quantization;
  };

  bool has_twin(ValueId integers, const ops::QuantizationPtr& quantization) const {
    return twins_.contains(integers) && ops::same_quantization(twins_.at(integers).quantization, quantization);
  }

  void add_twin(ValueId integers, ValueId reals, const ops::QuantizationPtr& quantization) {
    twins_[integers] = {reals, quantization};
    for (const SourceName& name : source_.value(integers).names) target_.add_name(reals, name);
  }

  /// A quantiser's range may be all that is left of a Relu.
  ValueId clamped(const Node& node, const Quantization& quantization) {
    const ValueId x = copier_(node.inputs[0]);
    if (quantization.scales.size() > 1) return x;
    const Range range =
        Format{source_.element(node.outputs[0]), quantization.scales[0], quantization.zero_points[0]}.range();
    const Node* producer = source_.producer(node.inputs[0]);
    Builder b(target_, producer != nullptr ? producer->origins : node.origins);
    return ops::unary(b, ops::Unary::Function::clip, x, static_cast<float>(range.low), static_cast<float>(range.high));
  }

  void move_twins(const Node& node) {
    const ops::QuantizationPtr quantization = twins_.at(node.inputs[0]).quantization;
    const bool joins = node.op.is<ops::Concat>();
    if (quantization->scales.size() > 1 || (!joins && !integer::only_selects(node.op))) return;
    ValueIds inputs = copier_(node.inputs);
    for (size_t i = 0; i < (joins ? inputs.size() : 1); ++i) {
      if (!has_twin(node.inputs[i], quantization)) return;
      inputs[i] = twins_.at(node.inputs[i]).reals;
    }
    if (node.op.is<ops::Pad>()) {
      Builder b(target_);
      inputs.resize(3);
      const ValueId level = inputs[2] ? inputs[2] : ops::scalar(b, source_.element(node.inputs[0]), 0);
      inputs[2] = ops::dequantize(b, level, quantization);
    }
    const ValueIds& outputs = target_.add_node(node.op, inputs, node.origins).outputs;
    for (size_t i = 0; i < outputs.size(); ++i) add_twin(node.outputs[i], outputs[i], quantization);
  }

  const Graph& source_;
  Graph target_;
  Copier copier_;
  std::map<ValueId, Twin> twins_;
};

}  // namespace

bool computes_in_integers(const Graph& fused) {
  return integer::contains(
      fused, [](const Op& op) { return op.is<ops::Quantized>() && !ops::unwrapped(op).is<ops::Identity>(); });
}

Graph with_float_weights(Graph graph) {
  const Rule rules[] = {[](Patch& patch) -> ValueIds {
    if (!patch.node().op.is<ops::DequantizeLinear>() || !patch.inputs().all_constant()) return {};
    std::vector<Tensor> inputs;
    for (const ValueId input : patch.node().inputs) inputs.push_back(*patch.constant_value(input));
    return {patch.constant(evaluate(patch.node(), inputs)[0])};
  }};
  return rewrite(ops::with_unpacked_nibbles(std::move(graph)), rules, {.most_rounds = 1});
}

Graph unrounded(const Graph& graph) { return with_float_weights(Unrounder(graph).run()); }

}  // namespace brink::quantizer
