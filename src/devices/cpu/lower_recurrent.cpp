#include "base/threads/cancellation.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/products.h"
#include "kernels/cells.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/pack.h"
#include "ops/layers/recurrent.h"

namespace brink::cpu {
namespace {

using ops::Recurrent;
using Cell = Recurrent::Cell;

/// The usual cells.
bool has_kernel(const Lowering& l, const Fused& group, const Recurrent& op) {
  using Function = ops::Unary::Function;
  if (op.clip || op.input_forget || group.input(Recurrent::kPeepholes)) return false;
  const size_t per_direction = op.activations.size() / op.directions();
  for (size_t i = 0; i < op.activations.size(); ++i) {
    const bool is_gate = op.cell != Cell::rnn && i % per_direction == 0;
    if (op.activations[i].function != (is_gate ? Function::sigmoid : Function::tanh)) return false;
  }
  const ValueId lengths = group.input(Recurrent::kLengths);
  return !lengths || l.graph().element(lengths) == ElementType::i32;
}

/// Some of the gates of one direction's weights, [gates * H, depth], with their biases.
View pack_gates(Lowering& l, const View& weights, const View& biases, Range columns) {
  const View source = weights.sliced(1, columns.begin, columns.size());
  return pack_matrices(l, {.source = source,
                           .offsets = strided_offsets(source.shape[2], source.strides[2]),
                           .columns = columns.size(),
                           .column_step = source.strides[1],
                           .bias = biases.address ? biases.sliced(1, columns.begin, columns.size()) : View()});
}

/// One direction's walk along time. Every array is dense, with a row for each sequence.
struct Walk {
  kernels::Isa isa;
  Cell cell;
  bool reset_after;
  bool backwards;
  int64_t steps;
  int64_t batch;
  int64_t size;
  int64_t gates;
  OffsetTable offsets;
  /// [steps, batch, gates * size]: the input's share of the gates.
  Address from_input;
  Address recurrence;
  /// For a GRU that resets first, the weights of the candidate. `recurrence` then has those of z and r alone.
  Address candidate_recurrence;
  Address first_hidden;
  Address cell_state;
  /// Rows of the gates, and of the reset hidden state.
  Address scratch;
  Address y;
  int64_t y_step;
  Address last_hidden;
  /// Without an address if all the sequences have their full length.
  Address lengths;
  std::string name;

  void multiply(int64_t rows, const float* hidden, const float* weights, int64_t columns, const float* added,
                float* output, int64_t output_step) const {
    const kernels::Gemm gemm{.input = {hidden, size},
                             .offsets = offsets.data(),
                             .depth = size,
                             .run = size,
                             .weights = weights,
                             .columns = columns,
                             .output = {output, output_step},
                             .residual = {added, gates * size},
                             .width = rows};
    kernels::gemm(isa, gemm, {0, rows}, {0, kernels::Panels(isa, columns).count()});
  }

  void step_gru(const Frame& frame, int64_t rows, const float* inputs, const float* hidden, float* next) const {
    float* sums = frame.at(scratch);
    multiply(rows, hidden, frame.at(recurrence), (reset_after ? 3 : 2) * size, nullptr, sums, 3 * size);
    if (!reset_after) {
      float* reset = sums + rows * 3 * size;
      kernels::gru_reset(isa, {inputs, sums, hidden, reset, rows, size});
      multiply(rows, reset, frame.at(candidate_recurrence), size, nullptr, sums + 2 * size, 3 * size);
    }
    kernels::gru_cell(isa, {inputs, sums, hidden, next, rows, size}, reset_after);
  }

  /// Sequences of one length go together.
  void walk(const Frame& frame, Range sequences, int64_t length) const {
    const int64_t rows = sequences.size();
    const int64_t first = sequences.begin * size;
    const float* hidden = frame.at(first_hidden) + first;
    for (int64_t i = 0; i < length; ++i) {
      if (i % 64 == 63) throw_if_cancelled();
      const int64_t time = backwards ? length - 1 - i : i;
      const float* inputs = frame.at(from_input) + (time * batch * size + first) * gates;
      float* next = frame.at(y) + time * y_step + first;
      if (cell == Cell::gru) {
        step_gru(frame, rows, inputs, hidden, next);
      } else if (cell == Cell::lstm) {
        multiply(rows, hidden, frame.at(recurrence), 4 * size, inputs, frame.at(scratch), 4 * size);
        kernels::lstm_cell(isa, frame.at(scratch), frame.at(cell_state) + first, next, rows, size);
      } else {
        multiply(rows, hidden, frame.at(recurrence), size, inputs, next, size);
        kernels::activate(isa, {kernels::Activation::Kind::tanh}, next, 0, next, 0, 1, rows * size);
      }
      hidden = next;
    }
    std::copy_n(hidden, rows * size, frame.at(last_hidden) + first);
    for (int64_t time = length; time < steps; ++time)
      std::fill_n(frame.at(y) + time * y_step + first, rows * size, 0.0F);
  }

  void operator()(const Frame& frame) const {
    if (!lengths) return walk(frame, {0, batch}, steps);
    const auto* length = frame.at<std::int32_t>(lengths);
    for (Range same; same.begin < batch; same.begin = same.end) {
      const int64_t count = length[same.begin];
      if (count < 0 || count > steps)
        throw InvalidModel("{}: a sequence of {} steps has the length {}", name, steps, count);
      while (same.end < batch && length[same.end] == count) ++same.end;
      walk(frame, same, count);
      if (count > 0) continue;
      std::fill_n(frame.at(last_hidden) + same.begin * size, same.size() * size, 0.0F);
      if (cell == Cell::lstm) std::fill_n(frame.at(cell_state) + same.begin * size, same.size() * size, 0.0F);
    }
  }
};

}  // namespace

bool lower_recurrent(Lowering& l, const Fused& group) {
  const Node& node = *group.node;
  const auto* op = node.op.as<Recurrent>();
  if (op == nullptr || !has_float_work(l.graph(), node) || !has_kernel(l, group, *op)) return false;

  const View x = l.view(group.input(Recurrent::kX));
  const int64_t steps = x.shape[0];
  const int64_t batch = x.shape[1];
  const int64_t size = op->hidden_size;
  const int64_t columns = op->gates() * size;
  const auto initial = [&](size_t input) {
    return group.input(input) ? l.view(group.input(input), row_major(3), Packing::dense)
                              : l.constant(Tensor(ElementType::f32, {op->directions(), batch, size}));
  };
  const View first_hidden = initial(Recurrent::kInitialH);
  const View biases = l.view(group.input(Recurrent::kBias), row_major(2), Packing::dense);
  const View y = l.output(node.outputs[0], row_major(4), Packing::dense);
  const int64_t y_step = op->directions() * batch * size;
  View cell_state;
  if (op->cell == Cell::lstm) {
    const View first_cell = initial(Recurrent::kInitialC);
    cell_state = l.output(node.outputs[2], row_major(3), Packing::dense);
    l.copy(first_cell, cell_state);
  }
  const View last_hidden = l.output(node.outputs[1], row_major(3), Packing::dense);
  const View lengths = l.view(group.input(Recurrent::kLengths), {0}, Packing::dense);

  for (int64_t direction = 0; direction < op->directions(); ++direction) {
    const auto own = [&](Recurrent::Input input) { return l.view(group.input(input)).sliced(0, direction, 1); };
    const auto own_biases = [&](int64_t half) {
      return biases.address ? biases.sliced(0, direction, 1).sliced(1, half * columns, columns) : View();
    };
    const View from_input = l.scratch(steps * batch * columns);
    emit_product(l, "gemm",
                 {.input = x.address,
                  .offsets = strided_offsets(x.shape[2], x.strides[2]),
                  .weights = pack_gates(l, own(Recurrent::kWeights), own_biases(0), {0, columns}).address,
                  .columns = columns,
                  .output = from_input.address,
                  .loops = {{steps, {x.strides[0], batch * columns}}, {batch, {x.strides[1], columns}}}});

    const bool resets_first = op->cell == Cell::gru && !op->linear_before_reset;
    const auto recurrence = [&](Range some) {
      return pack_gates(l, own(Recurrent::kRecurrence), own_biases(1), some).address;
    };
    const Walk walk{.isa = l.isa(),
                    .cell = op->cell,
                    .reset_after = op->linear_before_reset,
                    .backwards = direction == 1 || op->direction == Recurrent::Direction::reverse,
                    .steps = steps,
                    .batch = batch,
                    .size = size,
                    .gates = op->gates(),
                    .offsets = strided_offsets(size, 1),
                    .from_input = from_input.address,
                    .recurrence = recurrence({0, resets_first ? 2 * size : columns}),
                    .candidate_recurrence = resets_first ? recurrence({2 * size, columns}) : Address(),
                    .first_hidden = first_hidden.at(direction * batch * size),
                    .cell_state = cell_state.at(direction * batch * size),
                    .scratch = l.scratch(batch * (columns + size)).address,
                    .y = y.at(direction * batch * size),
                    .y_step = y_step,
                    .last_hidden = last_hidden.at(direction * batch * size),
                    .lengths = lengths.address,
                    .name = describe(node)};
    l.emit(l.tuned(lower_case(op->name())),
           {walk.from_input, walk.recurrence, walk.candidate_recurrence, walk.first_hidden, walk.cell_state,
            walk.scratch, walk.y, walk.last_hidden, walk.lengths},
           walk);
  }
  return true;
}

}  // namespace brink::cpu
