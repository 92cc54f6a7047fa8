#include "devices/vpu/support.h"

#include <algorithm>

#include "base/text.h"
#include "compile/graph_steps.h"
#include "graph/operators/custom.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"
#include "ops/movement/slice.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"
#include "ops/reduction/reduce.h"
#include "ops/vision/resize.h"

namespace brink::vpu {
namespace {

using Reason = std::optional<std::string>;

// By the dialect's names. Some stand for a MYRIAD layer of another name: Neg, Sqrt and Reciprocal are its Power, and
// the two norms its MVN. The Swishes are products of what it has.
constexpr std::string_view kArithmetic =
    " Conv ConvTranspose MatMul MaxPool AveragePool ReduceMean ReduceMax BatchNorm LayerNorm GroupNorm "
    "LocalResponseNorm"
    " Relu LeakyRelu PRelu Clip Elu Sigmoid Tanh Swish HardSwish Abs Sign Log Neg Sqrt Reciprocal Softmax"
    " Add Sub Mul Div Max Min Pow Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor Not"
    " Resize ArgMax LSTM RNN DetectionOutput ";
/// These take integers too.
constexpr std::string_view kMovements =
    " Identity Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Pad Tile Expand Gather Where Cast ";

bool is_in(std::string_view list, const Node& node) {
  return list.find(format(" {} ", node.op.name())) != std::string_view::npos;
}

/// simplify() makes a HardSigmoid of an Add, a Clip and a Div, each of which is on the list.
bool is_listed(const Node& node) {
  return !node.op.is<ops::Custom>() && (is_in(kArithmetic, node) || is_in(kMovements, node) ||
                                        (node.op.name() == "HardSigmoid" && node.origins.size() > 1));
}

/// A quantised layer is spread over several nodes: a DequantizeLinear, perhaps a Pad, the operator, a bias and an
/// activation. Turning down all of them lets the next device run the layer whole, in integers.
bool is_part_of_quantized_layer(const Graph& graph, const Node& node) {
  constexpr int kMostNodes = 5;
  const Node* part = &node;
  for (int i = 0; i < kMostNodes && part != nullptr && !part->inputs.empty() && part->inputs[0]; ++i) {
    const ValueId operand = part->inputs[0];
    if (graph.constant(operand) != nullptr) return false;
    if (part->op.is<ops::DequantizeLinear>() || part->op.is<ops::QuantizeLinear>() || part->op.is<ops::Quantized>() ||
        quantization_of(graph, operand)) {
      return true;
    }
    part = graph.producer(operand);
  }
  return false;
}

Reason type_objection(const Graph& graph, const Node& node) {
  for (const ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (value && (graph.element(value) == ElementType::f64 || graph.element(value) == ElementType::bf16)) {
        return format("it has no type {}", graph.element(value));
      }
    }
  }
  const ElementType operand = graph.element(node.inputs.front());
  if (is_in(kMovements, node) || is_float(operand) || operand == ElementType::boolean) return std::nullopt;
  return format("it computes only in FP16, not in {}", operand);
}

const ops::Window* window_of(const Op& op) {
  if (const auto* conv = op.as<ops::Conv>()) return &conv->window;
  if (const auto* conv = op.as<ops::ConvTranspose>()) return &conv->window;
  if (const auto* pool = op.as<ops::MaxPool>()) return &pool->window;
  if (const auto* pool = op.as<ops::AveragePool>()) return &pool->window;
  return nullptr;
}

/// Global pooling is a reduction in the dialect, over height and width wherever the channels are.
Reason reduction_objection(const Inputs& in) {
  const auto axes = in.all_ranked() ? ops::Reduce::reduced_axes(in) : std::nullopt;
  if (!axes && !in.shape(0).is_static()) return std::nullopt;
  if (axes == std::vector{false, false, true, true} || axes == std::vector{false, true, true, false})
    return std::nullopt;
  return "it reduces only the height and width of a 4-D tensor, as global pooling";
}

Reason slice_objection(const Inputs& in) {
  const auto steps = in.has(4) ? in.integers(4) : std::nullopt;
  if (!steps || std::all_of(steps->begin(), steps->end(), [](int64_t step) { return step == 1; })) return std::nullopt;
  return "it slices only with a step of 1";
}

Reason limit_objection(const Graph& graph, const Node& node) {
  const Inputs in = graph.facts(node.inputs);
  if (const ops::Window* window = window_of(node.op); window != nullptr && window->rank() > 2) {
    return "it has no 3-D layers";
  }
  if (const auto* pool = node.op.as<ops::MaxPool>(); pool != nullptr && pool->indices != ops::MaxPool::Indices::none) {
    return "its pooling gives no indices";
  }
  if (const auto* resize = node.op.as<ops::Resize>(); resize != nullptr && resize->mode == ops::Resize::Mode::cubic) {
    return "it resizes only to the nearest or linearly";
  }
  if (node.op.is<ops::Pad>() && in.shape(0).is_ranked() && in.rank(0) != 4) return "it pads only 4-D tensors";
  if (node.op.is<ops::Reduce>()) return reduction_objection(in);
  if (node.op.is<ops::Slice>()) return slice_objection(in);
  return std::nullopt;
}

}  // namespace

std::optional<std::string> objection(const Graph& graph, const Node& node) {
  // It only unpacks a weight.
  if (node.op.is<ops::DequantizeLinear>() && graph.facts(node.inputs).all_constant()) return std::nullopt;
  if (is_part_of_quantized_layer(graph, node)) return "it runs no quantised layers";
  if (!is_listed(node)) return format("{} is not among its operators", node.op.name());
  if (auto reason = type_objection(graph, node)) return reason;
  return limit_objection(graph, node);
}

}  // namespace brink::vpu
