#include "plan/probe.h"

#include "base/numbers.h"
#include "ops/quantized/quantize_linear.h"

namespace brink {

Probe probe_of(const Graph& graph, ValueId value, std::optional<size_t> step) {
  return {graph.element(value), graph.shape(value).sizes(), quantization_of(graph, value), graph.value(value).names,
          step};
}

std::shared_ptr<const Quantization> quantization_of(const Graph& graph, ValueId value) {
  const TensorType& type = graph.fact(value).type;
  if (is_float(type.element)) return nullptr;
  if (type.quantization) return type.quantization;

  const Node* node = graph.producer(value);
  const auto* quantize = node != nullptr ? node->op.as<ops::QuantizeLinear>() : nullptr;
  if (quantize == nullptr || quantize->block_size != 0) return nullptr;
  const Tensor* scales = graph.constant(node->inputs[1]);
  const Tensor* zero_points = node->inputs.size() > 2 ? graph.constant(node->inputs[2]) : nullptr;
  if (scales == nullptr || (node->inputs.size() > 2 && zero_points == nullptr)) return nullptr;
  if (scales->size() != 1 && !type.shape.is_ranked()) return nullptr;

  auto result = std::make_shared<Quantization>();
  for (const double scale : to_reals(*scales)) result->scales.push_back(static_cast<float>(scale));
  result->zero_points = zero_points != nullptr ? to_integers(*zero_points) : Ints(result->scales.size());
  if (scales->size() != 1) result->axis = quantize->axis.in(type.shape.rank());
  return result;
}

}  // namespace brink
