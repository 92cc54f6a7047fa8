#include "base/errors.h"
#include "formats/common/tf_ops/audio.h"
#include "formats/tensorflow/read/node_reader.h"
#include "ops/layers/matmul.h"
#include "ops/movement/split.h"

// The fused operators of speech models, such as Speech Commands and DeepSpeech.
namespace brink::formats::tensorflow {
namespace {

using namespace ops;
using tf_ops::Call;
using U = Unary::Function;

constexpr int64_t kMostSteps = 1024;

/// The inputs from the first state on. The weights' rows are for x and then for h.
enum BlockInput : std::uint8_t {
  kFirstCell,
  kFirstH,
  kWeights,
  kInputPeephole,
  kForgetPeephole,
  kOutputPeephole,
  kBias
};
enum BlockOutput : std::uint8_t { kCell = 1, kH = 6, kOutputs };

/// `in` starts at the states. `driven` is what x and the bias give the gates.
ValueIds block_step(Call& n, const ValueIds& in, ValueId driven, ValueId recurrence) {
  Builder& b = n.b;
  const bool is_v2 = NodeReader::node_of(n).op.ends_with("V2");
  const ValueIds sums = b.emit_all(Split{-1, 4}, {add(b, driven, b.emit(MatMul{}, {in[kFirstH], recurrence}))});
  const auto gate = [&](ValueId sum, ValueId cell, BlockInput peephole) {
    return unary(b, U::sigmoid, n.flag("use_peephole") ? add(b, sum, mul(b, cell, in[peephole])) : sum);
  };
  const ValueId forget_bias = scalar_like(b, driven, is_v2 ? 0 : n.real("forget_bias", 1));
  const ValueId admit = gate(sums[0], in[kFirstCell], kInputPeephole);
  const ValueId forget = gate(add(b, sums[is_v2 ? 1 : 2], forget_bias), in[kFirstCell], kForgetPeephole);
  const ValueId candidate = unary(b, U::tanh, sums[is_v2 ? 2 : 1]);
  ValueId cell = add(b, mul(b, candidate, admit), mul(b, in[kFirstCell], forget));
  if (const float limit = n.real("cell_clip", is_v2 ? 0 : 3); limit > 0) cell = unary(b, U::clip, cell, -limit, limit);
  const ValueId emit = gate(sums[3], cell, kOutputPeephole);
  const ValueId squashed = unary(b, U::tanh, cell);
  return {admit, cell, forget, emit, candidate, squashed, mul(b, squashed, emit)};
}

/// x is [time, batch, features]. The steps are written out, since the cell's state is a result at each of them.
ValueIds block_sequence(Call& n, ValueId x, size_t first_state) {
  Builder& b = n.b;
  ValueIds in;
  for (size_t i = 0; i <= kBias; ++i) in.push_back(n[first_state + i]);
  if (b.rank(x) != 3) throw InvalidModel("its input is {}", b.shape(x));
  const int64_t steps = b.shape(x)[0].value();
  if (steps < 1 || steps > kMostSteps)
    throw Unsupported("its {} steps are outside the limits of 1 to {}", steps, kMostSteps);
  const int64_t cells = tf_ops::weight_sizes(b, in[kWeights], 2)[1] / 4;
  const ValueId driven = add(b, b.emit(MatMul{}, {x, slice(b, in[kWeights], 0, 0, -cells)}), in[kBias]);
  const ValueId recurrence = slice(b, in[kWeights], 0, -cells, INT64_MAX);

  std::vector<ValueIds> histories(kOutputs);
  for (int64_t time = 0; time < steps; ++time) {
    const ValueIds step = block_step(n, in, squeeze(b, slice(b, driven, 0, time, time + 1), {0}), recurrence);
    in[kFirstCell] = step[kCell];
    in[kFirstH] = step[kH];
    for (size_t i = 0; i < kOutputs; ++i) histories[i].push_back(unsqueeze(b, step[i], {0}));
  }
  ValueIds outputs;
  for (const ValueIds& history : histories) outputs.push_back(concat(b, history, 0));
  return outputs;
}

ValueIds block_lstm(Call& n) {
  Builder& b = n.b;
  ValueIds outputs = block_sequence(n, n[1], 2);
  const ValueId is_used = binary(b, Binary::Function::less, count_along(b, extent(b, n[1], 0), 0, 3), n[0]);
  for (ValueId& y : outputs) y = where(b, is_used, y, scalar_like(b, y, 0));
  return outputs;
}

ValueIds block_cell(Call& n) {
  ValueIds outputs = block_sequence(n, unsqueeze(n.b, n[0], {0}), 1);
  for (ValueId& y : outputs) y = squeeze(n.b, y, {0});
  return outputs;
}

ValueIds spectrogram(Call& n) {
  return {tf_ops::audio_spectrogram(n.b, n[0], n.integer("window_size", 0), n.integer("stride", 0),
                                    n.flag("magnitude_squared"))};
}

ValueIds cepstrum(Call& n) {
  return {tf_ops::mel_cepstrum(n.b, n[0], n[1],
                               {n.real("lower_frequency_limit", 20), n.real("upper_frequency_limit", 4000),
                                n.integer("filterbank_channel_count", 40), n.integer("dct_coefficient_count", 13)})};
}

constexpr tf_ops::Entry kSpeechOps[] = {
    {"AudioSpectrogram", spectrogram},
    {"Mfcc", cepstrum},
    {"BlockLSTM BlockLSTMV2", block_lstm},
    {"LSTMBlockCell", block_cell},
};

}  // namespace

tf_ops::Table signal_ops() { return kSpeechOps; }

}  // namespace brink::formats::tensorflow
