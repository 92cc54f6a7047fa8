// RNN, GRU and LSTM: one product for the inputs of all steps, and one kernel that then goes through the steps.
#include "ops/layers/recurrent.h"

#include <cmath>

#include "base/numbers.h"
#include "execute/gpu/bind/bind.h"

namespace brink::gpu {
namespace {

using ops::Recurrent;

static_assert(parameters::kLstm == static_cast<int>(Recurrent::Cell::lstm));

bool bind_cells(GpuBinder& binder, const Step& step, const Recurrent& op) {
  const int64_t steps = binder.shape(step.input(Recurrent::kX))[0];
  const int64_t samples = binder.shape(step.input(Recurrent::kX))[1];
  if (const ValueId lengths = step.input(Recurrent::kLengths)) {
    const Tensor* known = binder.constant(lengths);
    if (known == nullptr || to_integers(*known) != Ints(samples, steps)) return false;
  }
  const View x = binder.view(step.input(Recurrent::kX));
  const int64_t directions = op.directions();
  const int64_t columns = op.gates() * op.hidden_size;
  const auto dense = [&](const View& view) { return binder.packed(view, row_major(view.rank()), Packing::dense); };
  const auto or_zeros = [&](Recurrent::Input input, const Ints& shape) {
    return step.input(input) ? binder.view(step.input(input)) : binder.uploaded(Tensor(binder.real(), shape));
  };

  const View bias = or_zeros(Recurrent::kBias, {directions, 2 * columns});
  const View projected = binder.temporary(binder.real(), {directions, steps * samples, columns}, row_major(3));
  const View rows = binder.packed(binder.reshaped(x, {steps * samples, x.shape[2]}), row_major(2), Packing::rows);
  launch_matrix_product(
      binder, step, rows.broadcast_to({directions, steps * samples, x.shape[2]}),
      binder.view(step.input(Recurrent::kWeights)).transposed({0, 2, 1}),
      {{bias.sliced(1, 0, columns).reshaped({directions, 1, columns})->broadcast_to(projected.shape)}}, projected);

  const Ints state{directions, samples, op.hidden_size};
  const View recurrence = dense(binder.view(step.input(Recurrent::kRecurrence)).transposed({0, 2, 1}));
  const View recurrent_bias = step.input(Recurrent::kBias) ? dense(bias.sliced(1, columns, columns)) : bias;
  const View peepholes = dense(or_zeros(Recurrent::kPeepholes, {directions, 3 * op.hidden_size}));
  const View first_h = dense(or_zeros(Recurrent::kInitialH, state));
  const View first_c = dense(or_zeros(Recurrent::kInitialC, state));
  std::vector<View> results;
  for (const ValueId output : step.node().outputs) {
    results.push_back(binder.output(output, row_major(binder.shape(output).size()), Packing::dense));
  }
  const View scratch = binder.temporary(ElementType::f32, {2 + op.gates(), product(state)}, row_major(2));

  const bool resets_first = op.cell == Recurrent::Cell::gru && !op.linear_before_reset;
  binder.launch({"recurrent", format("CELL={} GATES={} RESETS_FIRST={}", static_cast<int>(op.cell), op.gates(),
                                     resets_first ? 1 : 0)},
                work_for(binder.machine(), directions * samples * binder.machine().group),
                {projected.address, recurrence.address, recurrent_bias.address, peepholes.address, first_h.address,
                 first_c.address, results[0].address, results[1].address, results.back().address, scratch.address},
                parameters::Recurrence{.steps = static_cast<int>(steps),
                                       .samples = static_cast<int>(samples),
                                       .hidden = static_cast<int>(op.hidden_size),
                                       .directions = static_cast<int>(directions),
                                       .reverse = op.direction == Recurrent::Direction::reverse,
                                       .input_forget = op.input_forget,
                                       .clip = op.clip.value_or(INFINITY),
                                       .projected = offset_in_buffer(projected),
                                       .recurrence = offset_in_buffer(recurrence),
                                       .bias = offset_in_buffer(recurrent_bias),
                                       .peepholes = offset_in_buffer(peepholes),
                                       .first_h = offset_in_buffer(first_h),
                                       .first_c = offset_in_buffer(first_c),
                                       .y = offset_in_buffer(results[0]),
                                       .last_h = offset_in_buffer(results[1]),
                                       .last_c = offset_in_buffer(results.back())});
  return true;
}

}  // namespace

bool bind_recurrent(GpuBinder& binder, const Step& step) { return bind_as(binder, step, bind_cells); }

}  // namespace brink::gpu
