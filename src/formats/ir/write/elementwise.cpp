#include <algorithm>
#include <cmath>
#include <limits>

#include "base/numbers.h"
#include "formats/ir/element_types.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/arithmetic.h"
#include "formats/ir/write/network_writer.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/where.h"

namespace brink::formats::ir {
namespace {

using namespace ops;
constexpr ElementType kBool = ElementType::boolean;

Wire unary_with_parameters(LayerList& w, const Unary& op, Wire x) {
  using enum Unary::Function;
  const auto number = [&](double value) { return w.scalar_like(x, value); };
  switch (op.function) {
    case round:
      return round_to_even(w, x);
    case reciprocal:
      return w.combine("Divide", number(1), x);
    case clip:
      return clamp(w, x, std::min(op.alpha, op.beta), op.beta);
    case leaky_relu:
      return w.add("PReLU", 1, {x, w.reshape(number(op.alpha), {1})});
    case hard_sigmoid:
      return w.add("HardSigmoid", 1, {x, number(op.alpha), number(op.beta)});
    case swish:
      return w.add("Swish", 4, op.alpha == 1 ? Wires{x} : Wires{x, number(op.alpha)});
    case gelu:
      return w.add("Gelu", 2, {x});
    case gelu_tanh:
      return w.add("Gelu", 7, {x}, {{"approximation_mode", "TANH"}});
    case elu:
      return w.add("Elu", 1, {x}, {{"alpha", op.alpha}});
    case celu: {
      const Wire scaled = w.combine("Divide", x, number(op.alpha));
      if (op.alpha > 0) return w.combine("Multiply", w.add("Elu", 1, {scaled}, {{"alpha", 1}}), number(op.alpha));
      const Wire below = w.combine("Subtract", w.add("Exp", 1, {scaled}), number(1));
      return w.select(w.combine("Less", x, number(0), kBool), w.combine("Multiply", below, number(op.alpha)), x);
    }
    case selu:
      return w.add("Selu", 1, {x, number(op.alpha), number(op.beta)});
    case thresholded_relu:
      return w.select(w.combine("Greater", x, number(op.alpha), kBool), x, number(0));
    case is_inf:
      return w.combine("Equal", w.add("Abs", 1, {x}), number(std::numeric_limits<double>::infinity()), kBool);
    default:
      throw Unsupported("IR has no such layer");
  }
}

Wires write_unary(NodeWriter& n, const Unary& op) {
  // Among other element-wise layers, OpenVINO's IsNaN and IsInf spoil the tensor that they test. Comparisons do not.
  if (op.function == Unary::Function::is_nan) return {n.w.combine("NotEqual", n[0], n[0], kBool)};
  // OpenVINO takes integers through f32 for ReLU, and cannot negate unsigned ones.
  if (LayerList& w = n.w; !is_float(n.in.element(0))) {
    if (op.function == Unary::Function::relu) return {w.combine("Maximum", n[0], w.scalar_like(n[0], 0))};
    if (op.function == Unary::Function::neg) {
      const Wire x = promoted(w, n[0]);
      return {demoted(w, w.combine("Subtract", w.scalar_like(x, 0), x), n.output().element)};
    }
    if (rounds_integers(op.function)) {
      const auto* layer = find_layer(kUnaryLayers, op.function);
      return {w.convert(w.add(layer->type, layer->opset, {w.convert(n[0], ElementType::f32)}), n.output().element)};
    }
  }
  if (op.function == Unary::Function::neg) return {n.w.add("Negative", 1, {kept_from_merging(n.w, n[0])})};
  if (LayerList& w = n.w; op.function == Unary::Function::softsign && !w.has_opset(9))
    return {w.combine("Divide", n[0], w.combine("Add", w.add("Abs", 1, {n[0]}), w.scalar_like(n[0], 1)))};
  if (const auto* layer = find_layer(kUnaryLayers, op.function))
    return {n.w.add(layer->type, layer->opset, {n[0]}, {}, n.output().element)};
  return {unary_with_parameters(n.w, op, n[0])};
}

Wire prelu(NodeWriter& n) {
  LayerList& w = n.w;
  const Wire x = n[0];
  if (!n.in.all_ranked() || n.in.rank(1) > n.in.rank(0) || !compatible(n.in.shape(0), n.output().shape)) {
    return w.select(w.combine("Less", x, w.scalar_like(x, 0), kBool), w.combine("Multiply", x, n[1]), x);
  }
  // IR may lay a plain list of slopes along the channels, not along the last axis.
  if (n.in.rank(1) != 1 || n.in.rank(0) < 3) return w.add("PReLU", 1, {x, n[1]});
  Ints sizes(n.in.rank(0), 1);
  sizes.back() = -1;
  return w.add("PReLU", 1, {x, w.reshape(n[1], sizes)});
}

template <class Test>
bool is_constant_with(const NodeWriter& n, size_t input, Test test) {
  if (n.in.constant(input) == nullptr) return false;
  const std::vector<double> values = to_reals(n.in[input]);
  return std::all_of(values.begin(), values.end(), test);
}

Wire plain_binary_layer(LayerList& w, Binary::Function function, Wire a, Wire b, ElementType result) {
  const auto* layer = find_layer(kBinaryLayers, function);
  if (layer == nullptr) throw Unsupported("IR has no such layer");
  return w.add(layer->type, layer->opset, {a, b}, {{"auto_broadcast", "numpy"}}, result);
}

Wire float_arithmetic(NodeWriter& n, Binary::Function function) {
  using enum Binary::Function;
  LayerList& w = n.w;
  const ElementType type = n.output().element;
  if (function == mod || function == fmod) {
    const ElementType wide = is_half(type) ? ElementType::f32 : type;
    const Wire a = w.convert(n[0], wide), b = w.convert(n[1], wide);
    return w.convert(float_remainder(w, a, b, function == mod), type);
  }
  Wire a = n[0], b = n[1];
  if (w.value(b)) a = kept_from_merging(w, a);
  if (w.value(a)) b = kept_from_merging(w, b);
  if (w.value(b).size() > 1) a = kept_from_reduction(w, a);
  if (w.value(a).size() > 1) b = kept_from_reduction(w, b);
  if (function != div) return plain_binary_layer(w, function, a, b, type);
  const bool must_be_exact =
      n.w.is_decisive(n.node.outputs[0]) && !is_half(type) && !has_exact_reciprocals(n.in.constant(1));
  return must_be_exact ? rounded_quotient(w, a, b) : w.combine("Divide", a, b);
}

/// The exponent may be of another type.
Wire power_of(NodeWriter& n) {
  LayerList& w = n.w;
  const ElementType type = n.output().element;
  const bool is_whole = !is_float(n.in.element(1)) ||
                        is_constant_with(n, 1, [](double x) { return x >= 0 && x <= INT32_MAX && x == std::floor(x); });
  if (!is_float(type) && is_whole) {
    const Wire base = promoted(w, n[0]);
    return demoted(w, integer_power(w, base, w.convert(n[1], w.element(base))), type);
  }
  const ElementType common = n.in.element(is_float(type) ? 0 : 1);
  const Wire base = w.convert(n[0], common), exponent = w.convert(n[1], common);
  return w.convert(w.combine("Power", base, exponent), type);
}

Wire integer_arithmetic(NodeWriter& n, Binary::Function function) {
  using enum Binary::Function;
  LayerList& w = n.w;
  const ElementType type = n.output().element;
  const Wire a = promoted(w, n[0]);
  const Wire b = promoted(w, n[1]);
  // Sizes are taken to be small, and OpenVINO can follow them only through a plain layer.
  const bool may_be_long = size_of(type) >= sizeof(std::int32_t) && !n.in.dims(0);
  if (may_be_long && (function == div || function == mod || function == fmod)) {
    const IntegerDivision division = long_division(w, a, b, function == mod);
    return function == div ? division.quotient : division.remainder;
  }
  return demoted(w, function == div ? short_quotient(w, a, b) : plain_binary_layer(w, function, a, b, w.element(a)),
                 type);
}

/// The processor takes the amount modulo 32, where all the bits should be gone.
Wire shifted(NodeWriter& n, Binary::Function function) {
  constexpr double kLongest = 31;
  LayerList& w = n.w;
  const auto by = [&](Wire amount) { return plain_binary_layer(w, function, n[0], amount, n.output().element); };
  if (is_constant_with(n, 1, [](double amount) { return amount >= 0 && amount <= kLongest; })) return by(n[1]);
  const Wire longest = w.scalar_like(n[1], kLongest);
  const Wire fits = w.combine("LogicalAnd", w.combine("GreaterEqual", n[1], w.scalar_like(n[1], 0), kBool),
                              w.combine("LessEqual", n[1], longest, kBool));
  if (function == Binary::Function::shift_right) return by(w.select(fits, n[1], longest));
  return w.select(fits, by(n[1]), w.scalar_like(n[0], 0));
}

/// How attention finds a row that is wholly masked. OpenVINO's maximum of such a row is the lowest finite float.
bool tests_for_masked_rows(const NodeWriter& n) {
  const Node* source = n.w.graph().producer(n.node.inputs[0]);
  const auto* reduction = source != nullptr ? source->op.as<Reduce>() : nullptr;
  return reduction != nullptr && reduction->function == Reduce::Function::max &&
         is_constant_with(n, 1, [](double x) { return std::isinf(x) && x < 0; });
}

Wires write_binary(NodeWriter& n, const Binary& op) {
  using enum Binary::Function;
  LayerList& w = n.w;
  const Binary::Function function = op.function;
  const ElementType type = n.output().element;
  if (function == prelu) return {ir::prelu(n)};
  if (function == equal && tests_for_masked_rows(n)) {
    const Tensor lowest = filled(n.in.element(1), n.in[1].shape(), std::numeric_limits<float>::lowest());
    return {w.combine("LessEqual", n[0], w.constant(lowest), kBool)};
  }
  // A bound beyond 32 bits bounds the same once it is cut down.
  const bool orders = function == min || function == max || (type == kBool && function != equal);
  for (size_t input = 0; input < 2 && !orders; ++input) n.require_32_bits(input);

  if (function == pow) return {power_of(n)};
  constexpr Binary::Function kArithmetic[] = {add, sub, mul, div, mod, fmod};
  if (std::ranges::count(kArithmetic, function) != 0)
    return {is_float(type) ? float_arithmetic(n, function) : integer_arithmetic(n, function)};
  if (function == shift_left || function == shift_right) return {shifted(n, function)};
  // OpenVINO 2021.4 takes the maximum of the negated operands, which bytes cannot hold.
  if (function == min && !w.has_opset(8))
    return {w.convert(w.combine("Minimum", promoted(w, n[0]), promoted(w, n[1])), type)};
  return {plain_binary_layer(w, function, n[0], n[1], type)};
}

Wires write_where(NodeWriter& n, const Where&) {
  // OpenVINO 2022.3 crashes on a condition that is the same everywhere.
  for (const size_t chosen : {1, 2}) {
    if (!n.w.target().is_old() || !is_constant_with(n, 0, [&](double x) { return (x != 0) == (chosen == 1); }))
      continue;
    if (n.in.shape(chosen) == n.output().shape) return {n[chosen]};
    if (n.output().shape.is_static()) return {n.w.repeat(n[chosen], n.w.integers(n.output().shape.sizes()))};
  }
  return {n.w.select(n[0], n[1], n[2])};
}

Wires write_cast(NodeWriter& n, const Cast& op) {
  const Tensor* constant = n.in.constant(0);
  if (constant != nullptr && constant->type() == ElementType::f16 && op.to == ElementType::f32)
    return {n.w.compressed(*constant)};
  const Graph& graph = n.w.graph();
  const Node* source = graph.producer(n.node.inputs[0]);
  if (is_half(n.in.element(0)) && op.to == ElementType::f32 && source != nullptr && source->op.is<Cast>() &&
      graph.element(source->inputs[0]) == op.to && graph.constant(source->inputs[0]) == nullptr) {
    return {rounded_to_half(n.w, n.w[source->inputs[0]], n.in.element(0))};
  }
  return {n.w.convert(n[0], op.to)};
}

}  // namespace

Wires write_elementwise(NodeWriter& n) { return write_with(n, write_unary, write_binary, write_where, write_cast); }

}  // namespace brink::formats::ir
