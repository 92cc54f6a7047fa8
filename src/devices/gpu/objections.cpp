#include "devices/gpu/objections.h"

#include "base/numbers.h"
#include "compile/size_flow.h"
#include "execute/gpu/bind/bind.h"
#include "graph/operators/custom.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/scatter.h"
#include "ops/indexing/top_k.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/split.h"
#include "ops/movement/tile.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/reduce.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/grid_sample.h"
#include "ops/vision/resize.h"

namespace brink::gpu {
namespace {

using Objection = std::optional<std::string>;

/// How the GPU takes one kind of operator. execute/gpu/bind has its kernels.
struct Support {
  /// The element types that it takes.
  enum class Types : std::uint8_t {
    /// Input 0 is f32, f16 or bf16.
    reals,
    /// Any but f64 and u64.
    numbers,
    any,
  };

  bool (*matches)(const Op&);
  Types types;
  /// For a node of the right types. May be null.
  Objection (*objection)(const Graph&, const Node&) = nullptr;
  /// What its size inputs are called, if the kernel needs their elements.
  const char* size_inputs = nullptr;
};

template <class T>
bool is(const Op& op) {
  return op.is<T>();
}

Objection no_kernel_on(ElementType type) { return format("the GPU has no kernel for it on {}", type); }

std::optional<int64_t> known_size(const Graph& graph, ValueId value, Axis axis) {
  const Shape& shape = graph.shape(value);
  return shape.is_ranked() ? shape[axis.in(shape.rank())].known() : std::nullopt;
}

std::optional<int64_t> known_count(const Graph& graph, ValueId value) {
  return graph.shape(value).is_static() ? std::optional(product(graph.shape(value).sizes())) : std::nullopt;
}

/// This goes through the whole graph, so it is asked last.
bool follows_from_sizes(const Graph& graph, ValueId value) {
  return SizeFlow(graph, {}, false).basis(value) == Basis::sizes;
}

Objection unary_objection(const Graph& graph, const Node& node) {
  using enum ops::Unary::Function;
  if (is_real(graph.element(node.inputs[0]))) return std::nullopt;
  for (const auto exact : {abs, neg, sign, relu, clip, logical_not, bitwise_not, is_nan, is_inf}) {
    if (node.op.as<ops::Unary>()->function == exact) return std::nullopt;
  }
  return no_kernel_on(graph.element(node.inputs[0]));
}

Objection binary_objection(const Graph& graph, const Node& node) {
  const ElementType type = graph.element(node.inputs[0]);
  return node.op.as<ops::Binary>()->function != ops::Binary::Function::pow || is_real(type) ? std::nullopt
                                                                                            : no_kernel_on(type);
}

template <class Linear>
Objection quantization_objection(const Graph& graph, const Node& node) {
  const bool has_blocks = node.op.as<Linear>()->block_size != 0 && known_count(graph, node.inputs[1]) != 1;
  return has_blocks ? Objection("the GPU has no kernel for scales by block") : std::nullopt;
}

template <class Windowed>
Objection window_objection(const Graph&, const Node& node) {
  const ops::Window& window = node.op.as<Windowed>()->window;
  if (window.rank() > parameters::kSpatialAxes)
    return format("the GPU takes up to 3 spatial axes, not {}", window.rank());
  // So that no position overflows the kernels' 32 bits.
  constexpr int64_t kFarthest = int64_t{1} << 24;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (std::max({window.span(axis), window.dilations[axis], window.strides[axis], std::abs(window.pads_before[axis]),
                  std::abs(window.pads_after[axis])}) > kFarthest) {
      return "the window is too large for the GPU";
    }
  }
  if (node.outputs.size() > 1) return "the GPU does not give the positions of the maxima";
  return std::nullopt;
}

Objection pad_objection(const Graph& graph, const Node& node) {
  const ElementType type = graph.element(node.inputs[0]);
  if (is_real(type) || node.op.as<ops::Pad>()->mode == ops::Pad::Mode::constant) return std::nullopt;
  return format("the GPU pads {} only with a constant", type);
}

Objection grid_sample_objection(const Graph& graph, const Node& node) {
  const Shape& images = graph.shape(node.inputs[0]);
  if (images.is_ranked() && images.rank() != 4) return "the GPU samples only images of two axes";
  if (node.op.as<ops::GridSample>()->mode == ops::GridSample::Mode::cubic) return "the GPU has no cubic sampling";
  const ElementType type = graph.element(node.inputs[1]);
  return is_real(type) ? std::nullopt : Objection(format("the GPU takes no grid of {}", type));
}

Objection arg_reduce_objection(const Graph& graph, const Node& node) {
  const ElementType type = graph.element(node.inputs[0]);
  return is_real(type) || size_of(type) == 1 ? std::nullopt : no_kernel_on(type);
}

Objection top_k_objection(const Graph& graph, const Node& node) {
  const Axis axis = node.op.as<ops::TopK>()->axis;
  const auto length = known_size(graph, node.inputs[0], axis);
  const auto count = known_size(graph, node.outputs[0], axis);
  if (!length || !count || *count == 0 || *length <= kMostComparisons / *count) return std::nullopt;
  return format("the GPU does not select as many as {} of {}", *count, *length);
}

Objection coordinates_objection(const Graph& graph, const Node& node) {
  const int64_t count = known_size(graph, node.inputs[1], -1).value_or(1);
  if (count >= 1 && count <= parameters::kAxes) return std::nullopt;
  return format("the GPU takes indices of 1 to {} coordinates, not {}", +parameters::kAxes, count);
}

template <class Scatter>
Objection scatter_objection(const Graph& graph, const Node& node) {
  if (node.op.as<Scatter>()->mode != ops::ScatterMode::replace) return "the GPU scatters only by replacing";
  return std::is_same_v<Scatter, ops::ScatterND> ? coordinates_objection(graph, node) : std::nullopt;
}

Objection recurrent_objection(const Graph& graph, const Node& node) {
  using ops::Recurrent;
  const auto& op = *node.op.as<Recurrent>();
  const size_t each = op.activations.size() / op.directions();
  for (size_t index = 0; index < op.activations.size(); ++index) {
    const bool is_gate = index % each == 0 && op.cell != Recurrent::Cell::rnn;
    if (op.activations[index].function != (is_gate ? ops::Unary::Function::sigmoid : ops::Unary::Function::tanh)) {
      return "the GPU has only the usual activations, sigmoid and tanh";
    }
  }
  const ValueId lengths = node.inputs.size() > Recurrent::kLengths ? node.inputs[Recurrent::kLengths] : ValueId{};
  if (!lengths) return std::nullopt;
  // Exporters spell out that every sequence is whole. Binding checks those that it cannot be told of here.
  const Tensor* known = graph.constant(lengths);
  const auto steps = known_size(graph, node.inputs[0], 0);
  const bool may_be_whole = known == nullptr ? follows_from_sizes(graph, lengths)
                                             : !steps || to_integers(*known) == Ints(known->size(), *steps);
  return may_be_whole ? std::nullopt : Objection("the GPU takes no sequence lengths");
}

Objection custom_objection(const Graph&, const Node& node) {
  if (node.op.as<ops::Custom>()->gpu) return std::nullopt;
  return format("no file given with {} has a GPU kernel for it", Remedy::gpu_layers);
}

const Support* support_for(const Op& op) {
  using enum Support::Types;
  using namespace ops;
  static constexpr Support kTable[] = {
      {is<Conv>, reals, window_objection<Conv>},
      {is<ConvTranspose>, reals, window_objection<ConvTranspose>},
      {is<MatMul>, reals},
      {is<MaxPool>, reals, window_objection<MaxPool>},
      {is<AveragePool>, reals, window_objection<AveragePool>},

      {is<Unary>, numbers, unary_objection},
      {is<Binary>, numbers, binary_objection},
      {is<Where>, any},
      {is<Cast>, numbers},
      {is<QuantizeLinear>, reals, quantization_objection<QuantizeLinear>},
      {is<DequantizeLinear>, numbers, quantization_objection<DequantizeLinear>},

      {only_reshapes, any},
      {is<Transpose>, any},
      {is<Expand>, any},
      {is<Slice>, any, nullptr, "bounds"},
      {is<Split>, any},
      {is<Concat>, any},
      {is<Tile>, any},
      {is<DepthToSpace>, any},
      {is<SpaceToDepth>, any},

      {is<Resize>, reals, nullptr, "scales, sizes and regions"},
      {is<Pad>, any, pad_objection, "pads"},
      {is<GridSample>, reals, grid_sample_objection},

      {is<Reduce>, reals, nullptr, "axes"},
      {is<Softmax>, reals},
      {is<CumSum>, reals, nullptr, "axes"},
      {is<LayerNorm>, reals},
      {is<GroupNorm>, reals},
      {is<LocalResponseNorm>, reals},
      {is<ArgReduce>, any, arg_reduce_objection},
      {is<TopK>, reals, top_k_objection},

      {is<Gather>, any},
      {is<GatherElements>, any},
      {is<GatherND>, any, coordinates_objection},
      {is<ScatterElements>, any, scatter_objection<ScatterElements>},
      {is<ScatterND>, any, scatter_objection<ScatterND>},

      {is<Recurrent>, reals, recurrent_objection},
      {is<Custom>, any, custom_objection},
  };
  const auto* found = std::ranges::find_if(kTable, [&](const Support& support) { return support.matches(op); });
  return found == std::end(kTable) ? nullptr : found;
}

template <class Test>
ValueId find_operand(const Node& node, const Test& test) {
  for (const ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (value && test(value)) return value;
    }
  }
  return {};
}

/// Binding has the elements of a size input if they follow from sizes, or if a shape waits for them.
bool has_size_inputs_at_binding(const Graph& graph, const Node& node) {
  for (size_t index = 0; index < node.inputs.size() && are_static(graph, node.outputs); ++index) {
    const ValueId input = node.inputs[index];
    if (input && node.op.is_size_input(index) && graph.constant(input) == nullptr && !follows_from_sizes(graph, input))
      return false;
  }
  return true;
}

std::optional<size_t> addends_of(FactTable facts, const Node& node) {
  const Op& op = node.op;
  if (op.is<ops::Conv>() || op.is<ops::ConvTranspose>()) {
    return parameters::kMostAddends - (node.inputs.size() > 2 && node.inputs[2] ? 1 : 0);
  }
  if (op.is<ops::MatMul>() || op.is<ops::MaxPool>() || op.is<ops::AveragePool>()) return parameters::kMostAddends;
  if (op.is<ops::LayerNorm>() || op.is<ops::GroupNorm>()) return 0;
  if (op.is<ops::Binary>() && is_real(facts.element(node.inputs[0])) && is_real(facts.element(node.outputs[0])))
    return 1;
  return std::nullopt;
}

/// The rare functions would make every kernel that they ended slow to build.
bool applies_activation(FactTable, const Node&, const Node& next) {
  const auto* unary = next.op.as<ops::Unary>();
  return unary != nullptr && Epilogue{.activation = *unary}.functions() < 2;
}

}  // namespace

std::optional<std::string> kernel_objection(const Graph& graph, const Node& node) {
  // Such weights are dequantised as the model is compiled.
  if (node.op.is<ops::DequantizeLinear>() && graph.facts(node.inputs).all_constant()) return std::nullopt;
  const Support* support = support_for(node.op);
  if (support == nullptr) return "the GPU has no kernel for this operator";

  ValueId mistyped;
  if (support->types == Support::Types::reals && !is_real(graph.element(node.inputs[0]))) mistyped = node.inputs[0];
  if (support->types == Support::Types::numbers) {
    mistyped = find_operand(node, [&](ValueId value) {
      return graph.element(value) == ElementType::f64 || graph.element(value) == ElementType::u64;
    });
  }
  if (mistyped) return no_kernel_on(graph.element(mistyped));
  if (find_operand(node, [&](ValueId value) { return known_count(graph, value) > kMostElements; })) {
    return "the GPU takes tensors of fewer than 2^31 elements";
  }
  if (!node.op.is<ops::Custom>()) {
    const FactTable facts = graph;
    if (std::ranges::all_of(node.outputs, [&](ValueId output) { return facts.is_empty(output); })) return std::nullopt;
    if (known_count(graph, node.inputs[0]) == 0 && !node.op.is<ops::Concat>())
      return "the GPU takes no empty input here";
  }
  if (support->size_inputs != nullptr && !has_size_inputs_at_binding(graph, node)) {
    return format("the GPU takes only constant {}", support->size_inputs);
  }
  return support->objection != nullptr ? support->objection(graph, node) : std::nullopt;
}

bool needs_int64(const Graph& graph, const Node& node) {
  if (node.op.is<ops::Custom>()) return false;
  if (is<ops::Gather>(node.op) || is<ops::GatherElements>(node.op) || is<ops::GatherND>(node.op) ||
      is<ops::ScatterElements>(node.op) || is<ops::ScatterND>(node.op)) {
    return true;
  }
  const auto is_computed_number = [&](ValueId value) {
    return value && graph.constant(value) == nullptr && graph.element(value) != ElementType::f32;
  };
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (!node.op.is_size_input(index) && is_computed_number(node.inputs[index])) return true;
  }
  return std::ranges::any_of(node.outputs, is_computed_number);
}

Fusion kernel_fusion() { return {.addends = addends_of, .applies = applies_activation, .broadcasts_addends = true}; }

}  // namespace brink::gpu
