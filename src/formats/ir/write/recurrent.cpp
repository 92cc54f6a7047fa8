#include <algorithm>
#include <limits>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/ir/spellings.h"
#include "formats/ir/write/network_writer.h"

namespace brink::formats::ir {
namespace {

using ops::Recurrent;
using Cell = Recurrent::Cell;

/// IR has one list for both directions.
std::string activations(const Recurrent& op) {
  if (op.activations.empty())
    return op.cell == Cell::lstm ? "sigmoid,tanh,tanh" : op.cell == Cell::gru ? "sigmoid,tanh" : "tanh";
  const size_t count = op.activations.size() / op.directions();
  std::vector<std::string> names;
  for (size_t i = 0; i < op.activations.size(); ++i) {
    const auto name = spelling_of(op.activations[i].function, kGateActivations);
    if (!name) throw Unsupported("IR's gates take sigmoid, tanh or ReLU, not {}", op.activations[i].name());
    if (i < count) names.emplace_back(*name);
    if (names[i % count] != *name) throw Unsupported("IR has the same activations in both directions");
  }
  return join(names, ",");
}

void check_expressible(const NodeWriter& n, const Recurrent& op) {
  if (op.input_forget) throw Unsupported("IR's LSTM cannot couple its input and forget gates");
  if (!n.has(Recurrent::kPeepholes)) return;
  const Tensor* peepholes = n.in.constant(Recurrent::kPeepholes);
  if (peepholes == nullptr || to_reals(*peepholes) != std::vector<double>(peepholes->size())) {
    throw Unsupported("IR's LSTM has no peepholes");
  }
}

/// The blocks of `hidden_size` rows along axis 1 that `gates` lists, counting from block `first`.
Wire take_gates(LayerList& w, const Recurrent& op, Wire x, const Ints& gates, int64_t first = 0) {
  Ints rows;
  for (const int64_t gate : gates) {
    for (int64_t row = 0; row < op.hidden_size; ++row) rows.push_back((first + gate) * op.hidden_size + row);
  }
  return w.take(x, rows, 1);
}

/// IR sums the two biases, except for the part that a GRU's reset gate scales.
Wire bias(NodeWriter& n, const Recurrent& op, const Ints& order) {
  LayerList& w = n.w;
  const bool has_fourth = op.cell == Cell::gru && op.linear_before_reset;
  if (!n.has(Recurrent::kBias)) {
    return w.constant(Tensor(n.in.element(0), {op.directions(), (has_fourth ? 4 : op.gates()) * op.hidden_size}));
  }
  const Wire both = n[Recurrent::kBias];
  const Ints summed = has_fourth ? Ints{0, 1} : order;
  const Wire sum = w.combine("Add", take_gates(w, op, both, summed), take_gates(w, op, both, summed, op.gates()));
  return has_fourth ? w.concat({sum, take_gates(w, op, both, {2, 5})}, 1) : sum;
}

/// Where sizes are open, OpenVINO's fast kernel ignores the lengths. It cannot clip, so a bound that clips nothing
/// makes OpenVINO run the layer as a loop, which honours them.
float clip_of(const NodeWriter& n, const Recurrent& op) {
  const bool needs_loop = n.has(Recurrent::kLengths) && !n.in.shape(Recurrent::kX).is_static();
  if (needs_loop && n.w.target().is_old()) {
    throw Unsupported("OpenVINO {} honours its lengths only with fixed sizes, which {} gives", n.w.target().release,
                      Remedy::input_shape);
  }
  return op.clip.value_or(needs_loop ? std::numeric_limits<float>::max() : 0);
}

/// IR puts the batch first, and has no optional inputs.
Wires write_sequence(NodeWriter& n, const Recurrent& op) {
  check_expressible(n, op);
  LayerList& w = n.w;
  const bool is_lstm = op.cell == Cell::lstm;
  const Wire batch = n.size(Recurrent::kX, 1);
  const auto initial = [&](size_t input) {
    if (n.has(input)) return w.transpose(n[input], {1, 0, 2});
    return w.repeat(w.scalar_like(n[0], 0), w.concat({batch, w.integers({op.directions(), op.hidden_size})}, 0));
  };
  Wires inputs{w.transpose(n[Recurrent::kX], {1, 0, 2}), initial(Recurrent::kInitialH)};
  if (is_lstm) inputs.push_back(initial(Recurrent::kInitialC));
  inputs.push_back(n.has(Recurrent::kLengths) ? n[Recurrent::kLengths] : w.repeat(n.size(Recurrent::kX, 0), batch));
  // IR's LSTM gates are f i c o.
  const Ints order = is_lstm ? Ints{2, 0, 3, 1} : first_integers(op.gates());
  for (const size_t weights : {Recurrent::kWeights, Recurrent::kRecurrence}) {
    inputs.push_back(is_lstm ? take_gates(w, op, n[weights], order) : n[weights]);
  }
  inputs.push_back(bias(n, op, order));

  Attributes data{{"direction", *spelling_of(op.direction, kDirections)},
                  {"hidden_size", op.hidden_size},
                  {"activations", activations(op)},
                  {"activations_alpha", ""},
                  {"activations_beta", ""},
                  {"clip", clip_of(n, op)}};
  if (op.cell == Cell::gru) data.add({"linear_before_reset", op.linear_before_reset});
  Wires outputs =
      w.add_all(format("{}Sequence", op.name()), 5, inputs, data, ElementTypes(is_lstm ? 3 : 2, n.in.element(0)));
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = w.transpose(outputs[i], i == 0 ? Ints{2, 1, 0, 3} : Ints{1, 0, 2});
  return outputs;
}

}  // namespace

Wires write_recurrent(NodeWriter& n) { return write_with(n, write_sequence); }

}  // namespace brink::formats::ir
