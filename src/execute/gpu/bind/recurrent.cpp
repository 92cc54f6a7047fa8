// RNN, GRU and LSTM: one product for the inputs of all steps, and one kernel that then goes through the steps.
#include "ops/layers/recurrent.h"

#include <cmath>

#include "base/numbers.h"
#include "devices/gpu/lower/recipe.h"

namespace brink::gpu {
namespace {

using ops::Recurrent;

static_assert(parameters::kLstm == static_cast<int>(Recurrent::Cell::lstm));

Objection recurrent_objection(const Graph& graph, const Node& node) {
  const auto& op = *node.op.as<Recurrent>();
  const size_t each = op.activations.size() / op.directions();
  for (size_t index = 0; index < op.activations.size(); ++index) {
    const bool is_gate = index % each == 0 && op.cell != Recurrent::Cell::rnn;
    if (op.activations[index].function != (is_gate ? ops::Unary::Function::sigmoid : ops::Unary::Function::tanh)) {
      return "the GPU has only the usual activations, sigmoid and tanh";
    }
  }
  if (const ValueId lengths = Fused{{&node}}.input(Recurrent::kLengths)) {
    const Ints x = graph.shape(node.inputs[0]).sizes();
    const Tensor* known = graph.constant(lengths);
    if (known == nullptr || to_integers(*known) != Ints(x[1], x[0])) return "the GPU takes no sequence lengths";
  }
  return std::nullopt;
}

void lower_recurrent(Lowering& l, const Fused& group) {
  const auto& op = group.op<Recurrent>();
  const View x = l.view(group.input(Recurrent::kX));
  const int64_t steps = x.shape[0];
  const int64_t samples = x.shape[1];
  const int64_t directions = op.directions();
  const int64_t columns = op.gates() * op.hidden_size;
  const auto dense = [&](const View& view) { return l.packed(view, row_major(view.rank()), Packing::dense); };
  const auto or_zeros = [&](Recurrent::Input input, const Ints& shape) {
    return group.input(input) ? l.view(group.input(input)) : l.constant(Tensor(l.real(), shape));
  };

  const View bias = or_zeros(Recurrent::kBias, {directions, 2 * columns});
  const View projected = l.temporary(l.real(), {directions, steps * samples, columns}, row_major(3));
  const View rows = l.packed(l.reshaped(x, {steps * samples, x.shape[2]}), row_major(2), Packing::rows);
  emit_matrix_product(l, rows.broadcast_to({directions, steps * samples, x.shape[2]}),
                      l.view(group.input(Recurrent::kWeights)).transposed({0, 2, 1}),
                      {{bias.sliced(1, 0, columns).reshaped({directions, 1, columns})->broadcast_to(projected.shape)}},
                      projected);

  const Ints state{directions, samples, op.hidden_size};
  const View recurrence = dense(l.view(group.input(Recurrent::kRecurrence)).transposed({0, 2, 1}));
  const View recurrent_bias = dense(bias.sliced(1, columns, columns));
  const View peepholes = dense(or_zeros(Recurrent::kPeepholes, {directions, 3 * op.hidden_size}));
  const View first_h = dense(or_zeros(Recurrent::kInitialH, state));
  const View first_c = dense(or_zeros(Recurrent::kInitialC, state));
  std::vector<View> results;
  for (const ValueId output : group.node().outputs) {
    results.push_back(l.output(output, row_major(l.shape(output).size()), Packing::dense));
  }
  const View scratch = l.temporary(ElementType::f32, {2 + op.gates(), product(state)}, row_major(2));

  const bool resets_first = op.cell == Recurrent::Cell::gru && !op.linear_before_reset;
  l.launch({"recurrent",
            format("CELL={} GATES={} RESETS_FIRST={}", static_cast<int>(op.cell), op.gates(), resets_first ? 1 : 0)},
           work_for(l.machine(), directions * samples * l.machine().group),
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
}

}  // namespace

Recipes recurrent_recipes() { return {{is<Recurrent>, Recipe::Types::reals, lower_recurrent, recurrent_objection}}; }

}  // namespace brink::gpu
