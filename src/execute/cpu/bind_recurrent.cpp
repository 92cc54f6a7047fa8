#include "base/threads/cancellation.h"
#include "execute/cpu/bind.h"
#include "execute/cpu/narrow_weights.h"
#include "execute/cpu/products.h"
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
bool has_kernel(FactTable facts, const Step& step, const Recurrent& op) {
  using Function = ops::Unary::Function;
  if (op.clip || op.input_forget || step.input(Recurrent::kPeepholes)) return false;
  const size_t per_direction = op.activations.size() / op.directions();
  for (size_t i = 0; i < op.activations.size(); ++i) {
    const bool is_gate = op.cell != Cell::rnn && i % per_direction == 0;
    if (op.activations[i].function != (is_gate ? Function::sigmoid : Function::tanh)) return false;
  }
  const ValueId lengths = step.input(Recurrent::kLengths);
  return !lengths || facts.element(lengths) == ElementType::i32;
}

/// The matrices of one direction.
enum class Part : std::uint8_t { input, recurrence, candidate };
constexpr size_t kParts = 3;

bool resets_first(const Recurrent& op) { return op.cell == Cell::gru && !op.linear_before_reset; }

/// From the weights [directions, gates * H, depth] of that part. A GRU that resets first has those of its candidate
/// apart from those of z and r.
Matrices gate_matrices(const Recurrent& op, int64_t direction, Part part, const View& weights, const View& biases) {
  const int64_t all = op.gates() * op.hidden_size;
  const int64_t split = resets_first(op) ? 2 * op.hidden_size : all;
  const Range columns = part == Part::input        ? Range{0, all}
                        : part == Part::recurrence ? Range{0, split}
                                                   : Range{split, all};
  const View source = weights.sliced(0, direction, 1).sliced(1, columns.begin, columns.size());
  const int64_t first_bias = (part == Part::input ? 0 : all) + columns.begin;
  return {.source = source,
          .offsets = strided_offsets(source.shape[2], source.strides[2]),
          .columns = columns.size(),
          .column_step = source.strides[1],
          .bias = biases.address ? biases.sliced(0, direction, 1).sliced(1, first_bias, columns.size()) : View()};
}

ValueId weights_of(const Step& step, Part part) {
  return step.input(part == Part::input ? Recurrent::kWeights : Recurrent::kRecurrence);
}

struct PackedPart {
  Address address;
  std::optional<kernels::NarrowMatrix> narrow = {};
};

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
  PackedPart recurrence;
  /// For a GRU that resets first, the weights of the candidate. `recurrence` then has those of z and r alone.
  PackedPart candidate_recurrence;
  Address first_hidden;
  Address cell_state;
  /// Rows of the gates, and of the reset hidden state.
  Address scratch;
  Address y;
  int64_t y_step;
  Address last_hidden;
  /// Without an address if all the sequences have their full length.
  Address lengths;
  const Node* node;

  void multiply(const Frame& frame, int64_t rows, const float* hidden, const PackedPart& weights, int64_t columns,
                const float* added, float* output, int64_t output_step) const {
    const kernels::Gemm gemm{.input = {hidden, size},
                             .offsets = offsets.data(),
                             .depth = size,
                             .run = size,
                             .weights = frame.at(weights.address),
                             .columns = columns,
                             .output = {output, output_step},
                             .residual = {added, gates * size},
                             .width = rows};
    const Range panels{0, kernels::Panels(isa, columns).count()};
    weights.narrow ? kernels::narrow_gemm(*weights.narrow, gemm, {0, rows}, panels)
                   : kernels::gemm(isa, gemm, {0, rows}, panels);
  }

  void step_gru(const Frame& frame, int64_t rows, const float* inputs, const float* hidden, float* next) const {
    float* sums = frame.at(scratch);
    multiply(frame, rows, hidden, recurrence, (reset_after ? 3 : 2) * size, nullptr, sums, 3 * size);
    if (!reset_after) {
      float* reset = sums + rows * 3 * size;
      kernels::gru_reset(isa, {inputs, sums, hidden, reset, rows, size});
      multiply(frame, rows, reset, candidate_recurrence, size, nullptr, sums + 2 * size, 3 * size);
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
        multiply(frame, rows, hidden, recurrence, 4 * size, inputs, frame.at(scratch), 4 * size);
        kernels::lstm_cell(isa, frame.at(scratch), frame.at(cell_state) + first, next, rows, size);
      } else {
        multiply(frame, rows, hidden, recurrence, size, inputs, next, size);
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
        throw InvalidModel("{}: a sequence of {} steps has the length {}", describe(*node), steps, count);
      while (same.end < batch && length[same.end] == count) ++same.end;
      walk(frame, same, count);
      if (count > 0) continue;
      std::fill_n(frame.at(last_hidden) + same.begin * size, same.size() * size, 0.0F);
      if (cell == Cell::lstm) std::fill_n(frame.at(cell_state) + same.begin * size, same.size() * size, 0.0F);
    }
  }
};

}  // namespace

PreparedWeights prepare_recurrent(Preparer& preparer, const Step& step) {
  const auto* op = step.node().op.as<Recurrent>();
  const ValueId biases = step.input(Recurrent::kBias);
  if (op == nullptr || !has_float_work(preparer.block, step.node()) ||
      FactTable(preparer.block).is_empty(weights_of(step, Part::input)) || !has_kernel(preparer.block, step, *op) ||
      !preparer.are_constant({weights_of(step, Part::input), weights_of(step, Part::recurrence), biases})) {
    return {};
  }
  PreparedWeights prepared;
  const Shape& x = preparer.block.fact(step.input(Recurrent::kX)).type.shape;
  for (int64_t direction = 0; direction < op->directions(); ++direction) {
    for (const Part part : {Part::input, Part::recurrence, Part::candidate}) {
      if (part == Part::candidate && !resets_first(*op)) {
        prepared.matrices.emplace_back();
        continue;
      }
      const Dim rows = !x.is_static() ? Dim(1) : part == Part::input ? x[0] * x[1] : x[1];
      add_matrices(preparer,
                   gate_matrices(*op, direction, part, preparer.view(weights_of(step, part)), preparer.view(biases)),
                   preparer.keeps_narrow(rows.value()), prepared);
    }
  }
  for (const Part part : {Part::input, Part::recurrence}) preparer.release(weights_of(step, part));
  return prepared;
}

bool bind_recurrent(CpuBinder& binder, const Step& step) {
  const Node& node = step.node();
  const auto* op = node.op.as<Recurrent>();
  if (op == nullptr) return false;
  // Once the weights are packed, this must take an empty sequence too.
  if (binder.prepared() == nullptr && !(has_float_work(binder, node) && has_kernel(binder, step, *op))) return false;

  const View x = binder.view(step.input(Recurrent::kX));
  const int64_t steps = x.shape[0];
  const int64_t batch = x.shape[1];
  const int64_t size = op->hidden_size;
  const int64_t columns = op->gates() * size;
  const auto initial = [&](size_t input) {
    return step.input(input) ? binder.view(step.input(input), row_major(3), Packing::dense)
                             : binder.filled(ElementType::f32, {op->directions(), batch, size}, 0);
  };
  const View first_hidden = initial(Recurrent::kInitialH);
  const View biases = binder.view(step.input(Recurrent::kBias), row_major(2), Packing::dense);
  const View y = binder.output(node.outputs[0], row_major(4), Packing::dense);
  const int64_t y_step = op->directions() * batch * size;
  View cell_state;
  if (op->cell == Cell::lstm) {
    const View first_cell = initial(Recurrent::kInitialC);
    cell_state = binder.output(node.outputs[2], row_major(3), Packing::dense);
    binder.copy(first_cell, cell_state);
  }
  const View last_hidden = binder.output(node.outputs[1], row_major(3), Packing::dense);
  const View lengths = binder.view(step.input(Recurrent::kLengths), {0}, Packing::dense);

  for (int64_t direction = 0; direction < op->directions(); ++direction) {
    const auto packed = [&](Part part) -> PackedPart {
      if (const PreparedWeights* prepared = binder.prepared()) {
        const size_t index = direction * kParts + static_cast<size_t>(part);
        return {binder.weights(prepared->matrices[index]), prepared->narrow_form(index)};
      }
      return {binder.pack_in_each_run(
          packing_of(binder.isa(), gate_matrices(*op, direction, part, binder.view(weights_of(step, part)), biases)))};
    };
    const View from_input = binder.scratch(steps * batch * columns);
    if (steps > 0) {
      const PackedPart weights = packed(Part::input);
      emit_product(binder, "gemm",
                   {.input = x.address,
                    .offsets = strided_offsets(x.shape[2], x.strides[2]),
                    .weights = weights.address,
                    .columns = columns,
                    .output = from_input.address,
                    .loops = {{steps, {x.strides[0], batch * columns}}, {batch, {x.strides[1], columns}}},
                    .narrow = weights.narrow});
    }

    const Walk walk{.isa = binder.isa(),
                    .cell = op->cell,
                    .reset_after = op->linear_before_reset,
                    .backwards = direction == 1 || op->direction == Recurrent::Direction::reverse,
                    .steps = steps,
                    .batch = batch,
                    .size = size,
                    .gates = op->gates(),
                    .offsets = strided_offsets(size, 1),
                    .from_input = from_input.address,
                    .recurrence = packed(Part::recurrence),
                    .candidate_recurrence = resets_first(*op) ? packed(Part::candidate) : PackedPart(),
                    .first_hidden = first_hidden.at(direction * batch * size),
                    .cell_state = cell_state.at(direction * batch * size),
                    .scratch = binder.scratch(batch * (columns + size)).address,
                    .y = y.at(direction * batch * size),
                    .y_step = y_step,
                    .last_hidden = last_hidden.at(direction * batch * size),
                    .lengths = lengths.address,
                    .node = &node};
    binder.emit(binder.tuned(Label(lower_case(op->name()), narrow_suffix(walk.recurrence.narrow))),
                {walk.from_input, walk.recurrence.address, walk.candidate_recurrence.address, walk.first_hidden,
                 walk.cell_state, walk.scratch, walk.y, walk.last_hidden, walk.lengths},
                walk);
  }
  charge_for_weights(binder);
  return true;
}

}  // namespace brink::cpu
