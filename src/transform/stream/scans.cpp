// Operators that carry a value from frame to frame. That value becomes a state, and the operator runs on each chunk
// starting from it. The slots before the first real frame must leave no trace in it: a recurrent node restarts there,
// and a sum sees zeros.
#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/layers/recurrent.h"
#include "ops/reduction/cumsum.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

using ops::Recurrent;

std::string state_stem(const Walk& walk, std::string_view role) {
  return format("{}.{}", walk.node().origins.empty() ? "brink" : walk.node().origins.front().name, role);
}

/// Time is the batch, and the recurrence runs along another axis.
Flows stream_recurrent_batch(Walk& walk) {
  std::vector<std::optional<size_t>> axes(Recurrent::kPeepholes + 1);
  axes[Recurrent::kX] = axes[Recurrent::kInitialH] = axes[Recurrent::kInitialC] = 1;
  axes[Recurrent::kLengths] = 0;
  return stream_framewise(walk, axes, {2, 1, 1});
}

void check_runs_forward_to_the_end(Walk& walk, const Flow& x, const Recurrent& op) {
  if (op.direction != Recurrent::Direction::forward) {
    throw Blocked{op.direction == Recurrent::Direction::reverse ? "runs backwards through time in"
                                                                : "is bidirectional, so it starts from the end of",
                  true};
  }
  if (!walk.has_input(Recurrent::kLengths)) return;
  const InputFacts facts = walk.facts_at(x);
  const auto lengths = facts.inputs().integers(Recurrent::kLengths);
  const Dim frames = facts.inputs().shape(0)[0];
  const bool keeps_pace = walk.has_fixed_length() || walk.follows_length(Recurrent::kLengths);
  if (!lengths || !keeps_pace ||
      std::any_of(lengths->begin(), lengths->end(), [&](int64_t n) { return n != frames; })) {
    throw Blocked{"takes a length for each sequence in"};
  }
}

/// A value that a recurrent node passes from step to step.
struct Memory {
  Recurrent::Input input;
  ValueId state;
  ValueId initial;
  ValueId current;
};

}  // namespace

Flows stream_recurrent(Walk& walk, const Flow& input) {
  if (input.axis == 1) return stream_recurrent_batch(walk);
  if (input.axis != 0) throw Blocked{"takes the frames for features in"};
  const Recurrent& op = *walk.node().op.as<Recurrent>();
  check_runs_forward_to_the_end(walk, input, op);
  Timeline& b = walk.timeline();
  Flow x = b.padded(input);
  x.is_steady = false;
  const int64_t frames = b.frames(x);

  ValueIds inputs(Recurrent::kPeepholes + 1);
  for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = i == Recurrent::kLengths ? ValueId{} : walk.fixed(i);
  const Ints sizes{1, b.shape(x.value)[1].value(), op.hidden_size};
  const Tensor zeros(b.element(x.value), sizes);
  std::vector<Memory> memories;
  bool starts_right = x.delay == 0;
  for (const Recurrent::Input index : {Recurrent::kInitialH, Recurrent::kInitialC}) {
    if (index == Recurrent::kInitialC && op.cell != Recurrent::Cell::lstm) break;
    const ValueId state =
        b.add_state(state_stem(walk, index == Recurrent::kInitialH ? "hidden" : "cell"), zeros.type(), sizes);
    const ValueId initial = inputs[index] ? inputs[index] : b.constant(zeros);
    starts_right = starts_right && b.constant_value(initial) != nullptr && identical(*b.constant_value(initial), zeros);
    memories.push_back({index, state, initial, state});
  }

  // The chunk is cut where the first real frame falls, and there the initial values replace whatever the rubbish before
  // it has left. Only a run's last cell value can be had, so a reader of those has the chunk cut after every frame.
  const int64_t start = x.delay % frames;
  const bool gives_cells = memories.size() == 2 && walk.is_read(2);
  ValueIds outputs;
  ValueIds cells;
  for (int64_t first = 0; first < frames;) {
    const int64_t end = gives_cells ? first + 1 : first < start ? start : frames;
    const ValueId restarts = first == start && !starts_right ? b.is_within_first(x.delay / frames) : ValueId{};
    inputs[Recurrent::kX] = b.part(x.value, 0, first, end - first);
    for (const Memory& memory : memories) {
      inputs[memory.input] = restarts ? ops::where(b, restarts, memory.initial, memory.current) : memory.current;
    }
    const ValueIds results = b.emit_all(op, inputs);
    outputs.push_back(results[0]);
    for (size_t i = 0; i < memories.size(); ++i) memories[i].current = results.at(i + 1);
    if (gives_cells) cells.push_back(results[2]);
    first = end;
  }
  for (const Memory& memory : memories) b.graph().write_state(memory.state, memory.current);

  Flows flows{x.with(ops::concat(b, outputs, 0), 0)};
  x.kind = Flow::Kind::so_far;
  flows.push_back(x.with(flows[0].value, 0));
  if (gives_cells) flows.push_back(x.with(ops::unsqueeze(b, ops::concat(b, cells, 0), {1}), 0));
  return flows;
}

Flow stream_cumsum(Walk& walk, const Flow& input) {
  Timeline& b = walk.timeline();
  const ops::CumSum& op = *walk.node().op.as<ops::CumSum>();
  const Tensor* axis = b.constant_value(walk.fixed(1));
  if (axis == nullptr) throw Blocked{"takes an axis that is not constant for"};
  Flow x = b.padded(input);
  if (Axis(to_integers(*axis).at(0)).in(b.rank(x.value)) != x.axis) return x.with(walk.emit_on(op, x.value)[0], x.axis);
  if (op.reverse) throw Blocked{"sums backwards from the end of"};

  x = b.zeroed(x, true, false);
  x.is_steady = false;
  Ints sizes = b.shape(x.value).sizes();
  const int64_t frames = std::exchange(sizes[x.axis], 1);
  const ValueId total = b.add_state(state_stem(walk, "total"), b.element(x.value), sizes);
  const ValueId within_chunk = frames == 1 && !op.exclusive ? x.value : walk.emit_on(op, x.value)[0];
  const ValueId y = ops::add(b, within_chunk, total);
  const auto last_of = [&](ValueId value) { return b.part(value, x.axis, frames - 1, 1); };
  b.graph().write_state(total, op.exclusive ? ops::add(b, last_of(y), last_of(x.value)) : last_of(y));
  return x.with(y, x.axis);
}

}  // namespace brink::stream
