#include <algorithm>
#include <limits>

#include "formats/ir/read/node_reader.h"
#include "formats/ir/spellings.h"
#include "ops/layers/matmul.h"
#include "ops/movement/expand.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"

// Matrix products, attention, recurrent layers and CTC decoding.
namespace brink::formats::ir {
namespace {

using namespace ops;
using B = Binary::Function;
using Cell = Recurrent::Cell;

ValueId matrix_product(NodeReader& n) {
  Builder& b = n.b;
  const ValueId left = n.data.flag("transpose_a") ? transpose_matrices(b, n[0]) : n[0];
  const bool is_vector = b.shape(n[1]).is_ranked() && b.rank(n[1]) == 1;
  return b.emit(MatMul{n.data.flag("transpose_b") && !is_vector}, {left, n[1]});
}

ValueId attention(NodeReader& n) {
  Builder& b = n.b;
  const ValueId query = n[0], key = n[1];
  if (n.has(5)) throw Unsupported("brink has no attention sinks");
  const ValueId scaled =
      n.has(4) ? mul(b, query, n[4])
               : div(b, query, unary(b, Unary::Function::sqrt, cast(b, size_of_axis(b, query, -1), b.element(query))));
  ValueId scores = b.emit(MatMul{true}, {scaled, key});

  ValueId mask = n.has(3) ? n[3] : ValueId{};
  if (n.data.flag("causal")) {
    const ValueId rows = unsqueeze(b, count_up(b, size_of_axis(b, query, -2)), {1});
    mask = binary(b, B::greater_or_equal, rows, count_up(b, size_of_axis(b, key, -2)));
  }
  if (mask && b.element(mask) == ElementType::boolean) {
    mask = where(b, mask, scalar_like(b, query, 0), scalar_like(b, query, std::numeric_limits<float>::lowest()));
  }
  if (mask) scores = add(b, scores, mask);
  return b.emit(MatMul{}, {b.emit(Softmax{-1}, {scores}), n[2]});
}

/// What an Expand repeats, or else `x` itself.
ValueId before_expansion(const Builder& b, ValueId x) {
  const Node* node = b.graph().producer(x);
  return node != nullptr && node->op.is<Expand>() ? node->inputs[0] : x;
}

/// IR has no optional inputs here, so it spells out what a device is faster without.
bool is_all(const Builder& b, ValueId x, const Dim& value) {
  x = before_expansion(b, x);
  if (const Tensor* constant = b.constant_value(x); constant != nullptr && value.is_known()) {
    const std::vector<double> numbers = to_reals(*constant);
    return std::all_of(numbers.begin(), numbers.end(),
                       [&](double number) { return number == static_cast<double>(value.value()); });
  }
  const auto dims = b.fact(x).dims();
  return dims && std::all_of(dims->begin(), dims->end(), [&](const Dim& dim) { return dim == value; });
}

Recurrent recurrent_of(const NodeReader& n, Cell cell) {
  using enum Unary::Function;
  Recurrent op{.cell = cell,
               .direction = n.data.choice("direction", kDirections, "forward"),
               .hidden_size = n.data.integer("hidden_size"),
               .linear_before_reset = n.data.flag("linear_before_reset")};
  if (const float clip = n.data.real("clip", 0); clip > 0 && clip < std::numeric_limits<float>::max()) op.clip = clip;

  std::vector<Unary> usual = {{sigmoid}, {tanh}, {tanh}};
  if (cell == Cell::gru) usual.pop_back();
  if (cell == Cell::rnn) usual = {{tanh}};
  std::vector<Unary> given = usual;
  const std::vector<std::string> names = n.data.words("activations");
  for (size_t i = 0; i < std::min(names.size(), given.size()); ++i) {
    given[i] = {Attributes{{"activations", names[i]}}.choice("activations", kGateActivations)};
  }
  for (int64_t i = 0; given != usual && i < op.directions(); ++i)
    op.activations.insert(op.activations.end(), given.begin(), given.end());
  return op;
}

/// Takes blocks of `hidden_size` rows along axis 1, in the given order.
ValueId take_gates(Builder& b, const Recurrent& op, ValueId x, const Ints& gates) {
  if (is_identity_permutation(gates) && std::ssize(gates) == op.gates()) return x;
  ValueIds blocks;
  for (const int64_t gate : gates) {
    blocks.push_back(
        slice(b, x, 1, checked_multiply(gate, op.hidden_size), checked_multiply(gate + 1, op.hidden_size)));
  }
  return concat(b, blocks, 1);
}

/// W, R and the bias as Recurrent takes them, from IR's, which have an axis for the direction already.
ValueIds recurrent_weights(Builder& b, const Recurrent& op, ValueId w, ValueId r, ValueId bias) {
  // IR's LSTM gates are f i c o.
  const Ints order = op.cell == Cell::lstm ? Ints{1, 3, 0, 2} : first_integers(op.gates());
  ValueIds weights{take_gates(b, op, w, order), take_gates(b, op, r, order), {}};
  if (!bias) return weights;
  // IR sums the two biases, except for the part that a GRU's reset gate scales.
  const bool has_fourth = op.cell == Cell::gru && op.linear_before_reset;
  const int64_t zeros = checked_multiply(op.hidden_size, has_fourth ? 2 : op.gates());
  const ValueId gap = fill(b, scalar_like(b, bias, 0), integers(b, {op.directions(), zeros}));
  weights[2] =
      has_fourth
          ? concat(b,
                   {take_gates(b, op, bias, {0, 1}), take_gates(b, op, bias, {2}), gap, take_gates(b, op, bias, {3})},
                   1)
          : concat(b, {take_gates(b, op, bias, order), gap}, 1);
  return weights;
}

/// IR puts the batch first, and Recurrent puts it after time and direction.
template <Cell kCell>
ValueIds recurrent_sequence(NodeReader& n) {
  Builder& b = n.b;
  const Recurrent op = recurrent_of(n, kCell);
  const size_t lengths_at = kCell == Cell::lstm ? 3 : 2;
  if (n.has(lengths_at + 4)) throw Unsupported("brink does not read the peepholes of the withdrawn first version");
  const ValueId x = transpose(b, n[0], {1, 0, 2});
  ValueIds inputs = recurrent_weights(b, op, n[lengths_at + 1], n[lengths_at + 2], n[lengths_at + 3]);
  inputs.insert(inputs.begin(), x);
  inputs.push_back(is_all(b, n[lengths_at], b.shape(x)[0]) ? ValueId{} : cast(b, n[lengths_at], ElementType::i32));
  for (size_t i = 1; i < lengths_at; ++i)
    inputs.push_back(is_all(b, n[i], 0) ? ValueId{} : transpose(b, n[i], {1, 0, 2}));

  ValueIds outputs = b.emit_all(op, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = transpose(b, outputs[i], i == 0 ? Ints{2, 1, 0, 3} : Ints{1, 0, 2});
  return outputs;
}

/// A sequence of one step.
template <Cell kCell>
ValueIds recurrent_cell(NodeReader& n) {
  Builder& b = n.b;
  const Recurrent op = recurrent_of(n, kCell);
  const size_t weights_at = kCell == Cell::lstm ? 3 : 2;
  if (n.data.word("weights_format", "fico") != "fico") n.data.refuse("weights_format");
  if (n.data.flag("input_forget")) n.data.refuse("input_forget");
  if (n.has(weights_at + 3) && !is_all(b, n[weights_at + 3], 0)) throw Unsupported("brink does not read its peepholes");
  const auto lifted = [&](size_t input) { return unsqueeze(b, n[input], {0}); };
  ValueIds inputs = recurrent_weights(b, op, lifted(weights_at), lifted(weights_at + 1),
                                      n.has(weights_at + 2) ? lifted(weights_at + 2) : ValueId{});
  inputs.insert(inputs.begin(), lifted(0));
  inputs.emplace_back();
  for (size_t i = 1; i < weights_at; ++i) inputs.push_back(lifted(i));

  ValueIds outputs = b.emit_all(op, inputs);
  outputs.erase(outputs.begin());
  for (ValueId& output : outputs) output = squeeze(b, output, {0});
  return outputs;
}

/// The best class at each step of [N, T, classes], less blanks and repeats, moved to the front and padded with -1; and
/// how many there are.
ValueIds decode_greedily(Builder& b, ValueId scores, ValueId lengths, ValueId blank, bool merges_repeats) {
  const ValueId best = b.emit(ArgReduce{true, 2, false}, {scores});
  const ValueId steps = size_of_axis(b, best, 1);
  const ValueId nothing = scalar_like(b, best, -1);
  const ValueId previous = b.emit(Pad{}, {best, integers(b, {0, 1, 0, 0}), nothing});
  ValueId dropped =
      binary(b, B::greater_or_equal, count_up(b, steps), unsqueeze(b, cast(b, lengths, ElementType::i64), {1}));
  dropped = binary(b, B::logical_or, dropped, binary(b, B::equal, best, blank));
  if (merges_repeats)
    dropped = binary(b, B::logical_or, dropped, binary(b, B::equal, best, slice(b, previous, 1, 0, -1)));

  // What is dropped goes to a spare last column.
  const ValueId kept = cast(b, unary(b, Unary::Function::logical_not, dropped), ElementType::i64);
  const ValueId targets = where(b, dropped, steps, b.emit(CumSum{.exclusive = true}, {kept, scalar_like(b, best, 1)}));
  const ValueId packed = b.emit(ScatterElements{1}, {fill(b, nothing, shape_of(b, previous)), targets, best});
  return {slice(b, packed, 1, 0, -1), reduce(b, Reduce::Function::sum, kept, {1}, false)};
}

ValueId last_class(NodeReader& n) { return sub(n.b, size_of_axis(n.b, n[0], 2), integers(n.b, {1})); }

ValueId ctc_decoder(NodeReader& n) {
  Builder& b = n.b;
  // A sequence ends at the first zero of its mask.
  const ValueId zeros = cast(b, binary(b, B::equal, n[1], scalar_like(b, n[1], 0)), ElementType::i64);
  const ValueId running =
      binary(b, B::equal, b.emit(CumSum{}, {zeros, scalar_like(b, zeros, 0)}), scalar_like(b, zeros, 0));
  const ValueId lengths = reduce(b, Reduce::Function::sum, cast(b, running, ElementType::i64), {0}, false);
  const ValueIds decoded = decode_greedily(b, transpose(b, n[0], {1, 0, 2}), lengths, last_class(n),
                                           n.data.flag("ctc_merge_repeated", true));
  return unsqueeze(b, cast(b, decoded[0], b.element(n[0])), {2, 3});
}

ValueIds ctc_decoder_with_lengths(NodeReader& n) {
  const ValueIds decoded =
      decode_greedily(n.b, n[0], n[1], n.has(2) ? n.list(2) : last_class(n), n.data.flag("merge_repeated", true));
  return {cast(n.b, decoded[0], n.element("classes_index_type", "i32")),
          cast(n.b, decoded[1], n.element("sequence_length_type", "i32"))};
}

}  // namespace

Translations sequence_translations() {
  return {
      {"CTCGreedyDecoder", ctc_decoder},
      {"CTCGreedyDecoderSeqLen", ctc_decoder_with_lengths},
      {"Einsum", [](NodeReader& n) { return einsum(n.b, n.data.text("equation"), n.inputs); }},
      {"GRUCell", recurrent_cell<Cell::gru>},
      {"GRUSequence", recurrent_sequence<Cell::gru>},
      {"LSTMCell", recurrent_cell<Cell::lstm>},
      {"LSTMSequence", recurrent_sequence<Cell::lstm>},
      {"MatMul", matrix_product},
      {"ReverseSequence",
       [](NodeReader& n) {
         return reverse_sequence(n.b, n[0], n[1], n.data.integer("batch_axis"), n.data.integer("seq_axis"));
       }},
      {"RNNCell", recurrent_cell<Cell::rnn>},
      {"RNNSequence", recurrent_sequence<Cell::rnn>},
      {"ScaledDotProductAttention", attention},
  };
}

}  // namespace brink::formats::ir
