#include "formats/ir/old/layer_reader.h"
#include "formats/ir/read/translator.h"
#include "ops/movement/pad.h"

namespace brink::formats::ir::old {
namespace {

using namespace ops;

bool is_of_family(const Layer& layer, std::string_view family) { return lower_case(layer.type).starts_with(family); }
size_t state_count(const Layer& layer) { return is_of_family(layer, "lstm") ? 2 : 1; }

ValueIds own_weights(NodeReader& n, size_t rank) {
  const Ints x = input_sizes(n);
  if (x.size() != rank) throw InvalidModel("its input is {}, but it needs {} axes", x, rank);
  return cell_weights(n.b, n.network.weights(), n.layer, x.back());
}

ValueIds one_step(NodeReader& n) {
  ValueIds inputs;
  for (size_t i = 0; i <= state_count(n.layer); ++i) inputs.push_back(n[i]);
  for (const ValueId weights : own_weights(n, 2)) inputs.push_back(weights);
  return read_as(n, n.layer.type, inputs);
}

/// It runs one way, so nothing has an axis for the direction. States that are left out start at zero.
ValueIds all_steps(NodeReader& n) {
  constexpr Spelling<std::string_view> kWays[] = {{"forward", "forward"}, {"backward", "reverse"}};
  constexpr Spelling<bool> kTimeFirst[] = {{"0", true}, {"1", false}};
  Builder& b = n.b;
  const ValueIds weights = own_weights(n, 3);
  const Ints batch_first = n.data.choice("axis", kTimeFirst, "1") ? Ints{1, 0, 2} : Ints{0, 1, 2};
  const ValueId x = transpose(b, n[0], batch_first);
  const ValueId batch = size_of_axis(b, x, 0);
  ValueIds inputs{x};
  for (size_t i = 1; i <= state_count(n.layer); ++i) {
    const ValueId sizes = joined_lists(b, {batch, integers(b, {1, n.data.integer("hidden_size")})});
    inputs.push_back(n.has(i) ? unsqueeze(b, n[i], {1}) : fill(b, scalar_like(b, x, 0), sizes));
  }
  inputs.push_back(fill(b, size_of_axis(b, x, 1), batch));
  for (const ValueId part : weights) inputs.push_back(unsqueeze(b, part, {0}));

  ValueIds outputs = read_as(n, n.layer.type, inputs, {{"direction", n.data.choice("direction", kWays, "forward")}});
  for (ValueId& output : outputs) output = squeeze(b, output, {1});
  outputs[0] = transpose(b, outputs[0], batch_first);
  return outputs;
}

/// Caffe marks the first step of a sequence with 0, so only a later one ends it.
ValueIds decode_steps(NodeReader& n) {
  Builder& b = n.b;
  const ValueId later = slice(b, n[1], 0, 1, INT64_MAX);
  const ValueId mask = b.emit(Pad{}, {later, integers(b, {1, 0, 0, 0}), scalar_like(b, later, 1)});
  return read_as(n, "CTCGreedyDecoder", {n[0], mask});
}

}  // namespace

ValueIds cell_weights(Builder& b, const WeightsReader& weights, const Layer& cell, int64_t input_size) {
  const int64_t hidden = cell.data.integer("hidden_size");
  const int64_t gates = is_of_family(cell, "lstm") ? 4 : is_of_family(cell, "gru") ? 3 : 1;
  // Each row has the weights of the input, and then those of the state.
  const ValueId both = read_blob(b, weights, blob_of(cell, "weights"),
                                 {checked_multiply(gates, hidden), checked_add(input_size, hidden)});
  const Ints rows{(gates == 3 && cell.data.flag("linear_before_reset") ? 4 : gates) * hidden};
  return {slice(b, both, 1, 0, input_size), slice(b, both, 1, input_size, INT64_MAX),
          find_blob(cell, "biases") != nullptr ? read_blob(b, weights, blob_of(cell, "biases"), rows)
                                               : b.constant(filled(ElementType::f32, rows, 0))};
}

Translations recurrent_translations() {
  return {{"CTCGreedyDecoder", decode_steps}, {"GRUCell", one_step}, {"GRUSequence", all_steps}, {"LSTMCell", one_step},
          {"LSTMSequence", all_steps},        {"RNNCell", one_step}, {"RNNSequence", all_steps}};
}

}  // namespace brink::formats::ir::old
