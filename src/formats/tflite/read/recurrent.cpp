#include <algorithm>
#include <functional>
#include <limits>

#include "base/errors.h"
#include "formats/tflite/read/node_reader.h"
#include "graph/operators/control_flow.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/movement/reshape.h"
#include "ops/movement/split.h"
#include "ops/quantized/quantization.h"

// The cells are spelt out, not made into ops::Recurrent, because TFLite's converter has every LSTM clip its cell state.
// ONNX's LSTM cannot do that, nor project or normalise.
namespace brink::formats::tflite {
namespace {

using namespace ops;
using tf_ops::Call;
using U = Unary::Function;

/// Up to this many steps are written out one after another, which runs faster than a loop.
constexpr int64_t kMostUnrolledSteps = 128;

/// Replaces the states with the next ones, the first of which is the output. `weights` may hold absent values.
using Step = std::function<void(Builder& b, ValueId x, ValueIds& states, const ValueIds& weights)>;

ValueId times_weights(Builder& b, ValueId x, ValueId weights) {
  return b.emit(MatMul{.transpose_b = true}, {x, weights});
}
ValueId reversed(Builder& b, ValueId x) { return slice(b, x, 0, -1, std::numeric_limits<int64_t>::min(), -1); }
ValueId clipped(Builder& b, ValueId x, float limit) { return limit > 0 ? unary(b, U::clip, x, -limit, limit) : x; }

ValueId scan_in_loop(Builder& b, ValueId sequence, ValueIds& states, const ValueIds& weights, const Step& step) {
  Graph body;
  Builder inner(body, b.origins());
  const ValueId time = body.add_input("time", {ElementType::i64, Shape()});
  body.add_output("goes_on", body.add_input("went_on", {ElementType::boolean, Shape()}));
  ValueIds inputs{squeeze(b, size_of_axis(b, sequence, 0), {0}), {}};
  const auto pass_in = [&](ValueId value) {
    inputs.push_back(value);
    return body.add_input(format("argument{}", inputs.size()), b.fact(value).type);
  };
  ValueIds inner_states;
  ValueIds inner_weights;
  for (const ValueId state : states) inner_states.push_back(pass_in(state));
  for (const ValueId weight : weights) {
    const Tensor* constant = weight ? b.constant_value(weight) : nullptr;
    inner_weights.push_back(constant != nullptr ? inner.constant(*constant) : weight ? pass_in(weight) : weight);
  }
  step(inner, gather(inner, pass_in(sequence), time), inner_states, inner_weights);
  for (const ValueId state : inner_states) body.add_output(format("state{}", body.outputs().size()), state);
  body.add_output("output", inner_states[0]);

  const ValueIds results = b.emit_all(Loop{std::make_shared<const Graph>(std::move(body)), states.size()}, inputs);
  std::copy_n(results.begin(), states.size(), states.begin());
  return results.back();
}

/// Runs `step` along the first axis of `sequence`, and stacks its outputs.
ValueId scan(Builder& b, ValueId sequence, ValueIds& states, const ValueIds& weights, const Step& step) {
  const int64_t steps = b.shape(sequence)[0].known().value_or(0);
  if (steps < 1 || steps > kMostUnrolledSteps) return scan_in_loop(b, sequence, states, weights, step);
  ValueIds outputs;
  for (int64_t time = 0; time < steps; ++time) {
    step(b, squeeze(b, slice(b, sequence, 0, time, time + 1), {0}), states, weights);
    outputs.push_back(unsqueeze(b, states[0], {0}));
  }
  return concat(b, std::move(outputs), 0);
}

/// One direction of a layer: where its weights and states start among the inputs.
struct Direction {
  size_t weights;
  size_t states;
  /// 0 if the operator has no layer normalisation.
  size_t norms = 0;
};

/// x is [time, batch, features], and so is the result.
using Layer = ValueId (*)(Call& n, ValueId x, const Direction& direction);

ValueId rnn_layer(Call& n, ValueId x, const Direction& direction) {
  const size_t first = direction.weights;
  const ValueId driven = add(n.b, times_weights(n.b, x, n[first]), n[first + 2]);
  ValueIds states{n[direction.states]};
  const ValueId y =
      scan(n.b, driven, states, {n[first + 1]}, [&](Builder& b, ValueId now, ValueIds& h, const ValueIds& w) {
        h[0] = activated(b, add(b, now, times_weights(b, h[0], w[0])), n.integer("cell_activation", 0));
      });
  update_state(n.b, n[direction.states], states[0]);
  return y;
}

/// Where an LSTM's operands lie from its first weights on. Gates come in the order input, forget, cell, output.
enum LstmOperand : std::uint8_t {
  kInputWeights = 0,
  kRecurrentWeights = 4,
  kPeepholes = 8,  ///< The cell gate has none.
  kBiases = 11,
  kProjection = 15,
  kProjectionBias = 16,
  kNorms = 17,
};
enum Gate : std::uint8_t { kInputGate, kForgetGate, kCellGate, kOutputGate, kGates };

/// w[kRecurrentWeights] holds the weights of all gates. Without `first_gate` 0, the input gate is 1 - the forget gate.
void lstm_step(const Call& n, size_t first_gate, Builder& b, ValueId x, ValueIds& states, const ValueIds& w) {
  const ValueIds sums =
      b.emit_all(Split{-1, kGates - first_gate}, {add(b, x, times_weights(b, states[0], w[kRecurrentWeights]))});
  const int64_t activation = n.integer("cell_activation", 0);
  ValueId& cell = states[1];
  const auto gate = [&](size_t index) {
    ValueId sum = sums[index - first_gate];
    const ValueId peephole = index == kCellGate ? ValueId{} : w[kPeepholes + std::min<size_t>(index, 2)];
    if (peephole) sum = add(b, sum, mul(b, cell, peephole));
    if (w[kNorms + index]) sum = b.emit(LayerNorm{.epsilon = 1e-8F}, {sum, w[kNorms + index], w[kBiases + index]});
    return index == kCellGate ? activated(b, sum, activation) : unary(b, U::sigmoid, sum);
  };
  const ValueId forget = gate(kForgetGate);
  const ValueId admit = first_gate == kInputGate ? gate(kInputGate) : sub(b, scalar_like(b, forget, 1), forget);
  cell = clipped(b, add(b, mul(b, forget, cell), mul(b, admit, gate(kCellGate))), n.real("cell_clip", 0));
  ValueId output = mul(b, gate(kOutputGate), activated(b, cell, activation));
  if (w[kProjection]) {
    output = times_weights(b, output, w[kProjection]);
    if (w[kProjectionBias]) output = add(b, output, w[kProjectionBias]);
    output = clipped(b, output, n.real("projection_clip", 0));
  }
  states[0] = output;
}

ValueId lstm_layer(Call& n, ValueId x, const Direction& direction) {
  if (n.flag("basic_kernel") || n.flag("diagonal")) throw Unsupported("only the full form of LSTM is supported");
  const size_t first_gate = n.optional(direction.weights) ? kInputGate : kForgetGate;
  const auto all_gates = [&](size_t operand) {
    ValueIds parts;
    for (size_t gate = first_gate; gate < kGates; ++gate) parts.push_back(n[direction.weights + operand + gate]);
    return concat(n.b, std::move(parts), 0);
  };
  ValueIds weights(size_t{kNorms} + kGates);
  weights[kRecurrentWeights] = all_gates(kRecurrentWeights);
  for (size_t operand = kPeepholes; operand < kNorms; ++operand)
    weights[operand] = n.optional(direction.weights + operand);
  // Normalisation comes before the bias.
  const bool normalizes = direction.norms != 0 && n.optional(direction.norms + kForgetGate);
  for (size_t gate = first_gate; normalizes && gate < kGates; ++gate)
    weights[kNorms + gate] = n[direction.norms + gate];
  ValueId driven = times_weights(n.b, x, all_gates(kInputWeights));
  if (!normalizes) driven = add(n.b, driven, all_gates(kBiases));

  ValueIds states{n[direction.states], n[direction.states + 1]};
  const ValueId y = scan(n.b, driven, states, weights, [&](Builder& b, ValueId now, ValueIds& next, const ValueIds& w) {
    lstm_step(n, first_gate, b, now, next, w);
  });
  for (const size_t i : {0, 1}) update_state(n.b, n[direction.states + i], states[i]);
  return y;
}

/// To time first, and back.
ValueId reordered(Call& n, ValueId x) { return n.flag("time_major", true) ? x : transpose(n.b, x, {1, 0, 2}); }

ValueIds one_way(Call& n, Layer layer, const Direction& direction) {
  if (n.b.rank(n[0]) == 2) return {squeeze(n.b, layer(n, unsqueeze(n.b, n[0], {0}), direction), {0})};
  return {reordered(n, layer(n, reordered(n, n[0]), direction))};
}

ValueIds both_ways(Call& n, Layer layer, const Direction& forward, const Direction& backward, size_t auxiliary_input) {
  if (n.optional(auxiliary_input)) throw Unsupported("an auxiliary input is not supported");
  const ValueId x = reordered(n, n[0]);
  const ValueIds outputs{reordered(n, layer(n, x, forward)),
                         reordered(n, reversed(n.b, layer(n, reversed(n.b, x), backward)))};
  return n.flag("merge") ? ValueIds{concat(n.b, outputs, -1)} : outputs;
}

/// Each filter remembers its last few responses to the input, and weighs them over time.
ValueIds svdf(Call& n) {
  Builder& b = n.b;
  const Ints sizes = tf_ops::weight_sizes(b, n[2], 2);
  const int64_t rank = n.integer("rank", 0);
  if (rank < 1 || sizes[0] % rank != 0) throw InvalidModel("{} filters do not divide by the rank {}", sizes[0], rank);
  const ValueId older = slice(b, reshape(b, n[4], {-1, sizes[0], sizes[1]}), 2, 1, sizes[1]);
  const ValueId memory = concat(b, {older, unsqueeze(b, times_weights(b, n[0], n[1]), {2})}, 2);
  update_state(b, n[4], reshape(b, memory, shape_of(b, n[4])));
  const ValueId units = reshape(b, mul(b, memory, n[2]), {-1, sizes[0] / rank, rank * sizes[1]});
  const ValueId y = reduce(b, Reduce::Function::sum, units, {2}, false);
  return {n.optional(3) ? add(b, y, n[3]) : y};
}

constexpr tf_ops::Entry kRecurrentOps[] = {
    {"RNN UNIDIRECTIONAL_SEQUENCE_RNN", [](Call& n) { return one_way(n, rnn_layer, {1, 4}); }},
    {"LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", [](Call& n) { return one_way(n, lstm_layer, {1, 18, 20}); }},
    {"BIDIRECTIONAL_SEQUENCE_RNN", [](Call& n) { return both_ways(n, rnn_layer, {1, 4}, {5, 8}, 9); }},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", [](Call& n) { return both_ways(n, lstm_layer, {1, 35}, {18, 37}, 39); }},
    {"SVDF", svdf},
};

}  // namespace

tf_ops::Table recurrent_ops() { return kRecurrentOps; }

void update_state(Builder& b, ValueId variable, ValueId next) {
  // An operator that computes in floats sees a quantised state through its conversion.
  const Node* conversion = b.graph().producer(variable);
  if (const QuantizationPtr levels = conversion != nullptr ? quantization_of(b.graph(), *conversion) : nullptr) {
    variable = conversion->inputs[0];
    next = quantize(b, next, levels, b.element(variable));
  }
  for (const State& state : b.graph().states()) {
    if (state.read != variable) continue;
    if (state.write != variable) throw Unsupported("another operator updates its state too");
    b.graph().write_state(variable, next);
  }
}

}  // namespace brink::formats::tflite
