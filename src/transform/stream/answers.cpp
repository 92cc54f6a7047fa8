// Nodes that need all of time, such as a global pool, run on a sliding window instead, and give one answer for each
// position of it. The node and all that follow it are emitted once for each position in a chunk, and their answers are
// stacked along a new first axis.
#include <algorithm>

#include "base/errors.h"
#include "graph/operators/build.h"
#include "ops/layers/pool.h"
#include "ops/quantized/quantized.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

/// The nodes after a window are repeated for each of its positions in a step.
constexpr int64_t kMostAnswersPerStep = 4096;

void check_answer_count(const Timeline& b, const Flow& x, int64_t count) {
  if (count <= kMostAnswersPerStep) return;
  const int64_t periods = kMostAnswersPerStep / x.length.growth();
  const Remedy chunk{Remedy::chunk, {std::to_string(b.inputs()[0].chunk / (count / x.length.growth()) * periods)}};
  throw InvalidArgument("a step would give {} results of one window, which is past the limit of {}{}", count,
                        kMostAnswersPerStep,
                        periods > 0 ? Hint("\n  hint: the largest that fits is {}", chunk) : Hint());
}

ValueIds unstacked(Timeline& b, const Flow& x) {
  if (!x.answers.empty()) return x.answers;
  check_answer_count(b, x, b.frames(x));
  ValueIds answers;
  for (int64_t slot = 0; slot < b.frames(x); ++slot)
    answers.push_back(ops::squeeze(b, b.part(x.value, 0, slot, 1), {0}));
  return answers;
}

/// Makes a flow of each of the results of `answer`, which is called for every slot.
Flows stacked(Timeline& b, const Flow& timing, int64_t slots, const std::function<ValueIds(int64_t)>& answer) {
  check_answer_count(b, timing, slots);
  Flows flows;
  for (int64_t slot = 0; slot < slots; ++slot) {
    const ValueIds results = answer(slot);
    flows.resize(results.size(), timing.with({}, 0));
    for (size_t i = 0; i < results.size(); ++i) flows[i].answers.push_back(results[i]);
  }
  for (Flow& flow : flows) {
    if (!b.shape(flow.answers[0]).is_static()) throw Blocked{"gives a result whose size depends on the data in"};
    ValueIds rows;
    for (const ValueId value : flow.answers) rows.push_back(ops::unsqueeze(b, value, {0}));
    flow.value = ops::concat(b, rows, 0);
  }
  return flows;
}

/// A pool's window, stretched or shrunk to cover exactly that many frames.
template <class Pool>
Op covering(Pool pool, const Shape& x, size_t axis, int64_t frames) {
  ops::Window& window = pool.window;
  window = window.with_given_pads(x).value();
  window.kernel[axis] = frames;
  window.strides[axis] = window.dilations[axis] = 1;
  window.pads_before[axis] = window.pads_after[axis] = 0;
  return pool;
}

Flow along(Timeline& b, const Flow& x, const ValueIds& frames, size_t axis) {
  Flow y = x.with(ops::concat(b, frames, static_cast<int64_t>(axis)), axis);
  y.kind = Flow::Kind::frames;
  return y;
}

}  // namespace

Flows slide_over(Walk& walk, const Flow& input, int64_t frames, Flow::Kind kind,
                 const std::function<ValueIds(ValueId)>& answer) {
  Timeline& b = walk.timeline();
  const Flow x = b.padded(input);
  Flow timing = b.read(x, {.span = frames, .length = x.length + (1 - frames)}).result;
  const ValueId window = timing.value;
  timing.kind = kind;
  Flows flows =
      stacked(b, timing, b.frames(x), [&](int64_t slot) { return answer(b.part(window, x.axis, slot, frames)); });
  for (Flow& flow : flows) {
    const Shape& shape = b.shape(flow.answers[0]);
    if (shape.rank() == b.rank(x.value) && shape[x.axis] == 1) flow.unit_axis = x.axis;
  }
  return flows;
}

Flows stream_windowed(Walk& walk, const Flow& x, int64_t frames) {
  Op op = ops::unwrapped(walk.node().op);
  const InputFacts facts = walk.facts_at(x);
  const Shape& shape = facts.inputs().shape(0);
  if (const auto* max_pool = op.as<ops::MaxPool>(); max_pool != nullptr && x.axis >= 2) {
    op = covering(*max_pool, shape, x.axis - 2, frames);
  } else if (const auto* average_pool = op.as<ops::AveragePool>(); average_pool != nullptr && x.axis >= 2) {
    op = covering(*average_pool, shape, x.axis - 2, frames);
  } else if (walk.has_fixed_length() && shape[x.axis] != frames && !op.is<ops::Reduce>()) {
    throw InvalidArgument("{} takes exactly {} frames, so it cannot slide over {}", describe(walk.node()),
                          shape[x.axis], frames);
  }
  op = ops::rewrapped(walk.node().op, op);
  return slide_over(walk, x, frames, Flow::Kind::per_window, [&](ValueId window) { return walk.emit_on(op, window); });
}

Flows stream_answers(Walk& walk) {
  Timeline& b = walk.timeline();
  const Node& node = walk.node();
  Flows flows(node.inputs.size());
  std::vector<Flow*> joined;
  for (size_t input = 0; input < flows.size(); ++input) {
    flows[input] = walk.flow(input) != nullptr ? *walk.flow(input) : Flow{.value = walk.fixed(input)};
    if (walk.flow(input) != nullptr) joined.push_back(&flows[input]);
  }
  // Windows of different sizes go together when they end at the same frame.
  const auto count = [&](const Flow* x) { return x->length(walk.trial_length(x->length.input())); };
  int64_t fewest = INT64_MAX;
  for (const Flow* x : joined) {
    walk.require_same_rate(joined[0]->length, x->length);
    fewest = std::min(fewest, count(x));
  }
  for (Flow* x : joined) {
    const int64_t early = count(x) - fewest;
    x->delay += early;
    x->length = x->length + -early;
  }
  align(walk, joined);
  keep_rubbish_from_failing(walk, flows);

  Flow timing = *joined[0];
  for (Flow* x : joined) {
    x->answers = unstacked(b, *x);
    if (x->kind == Flow::Kind::per_window) timing.kind = x->kind;
  }
  const auto inputs_at = [&](int64_t slot) {
    ValueIds inputs;
    for (const Flow& x : flows) inputs.push_back(x.answers.empty() ? x.value : x.answers[slot]);
    return inputs;
  };
  if (timing.unit_axis) {
    const auto first = static_cast<size_t>(joined[0] - flows.data());
    timing.unit_axis = node.op.carried_axis(b.graph().facts(inputs_at(0)), first, *timing.unit_axis);
  }
  return stacked(b, timing, b.frames(timing), [&](int64_t slot) { return b.emit_all(node.op, inputs_at(slot)); });
}

Flow answers_as_frames(Walk& walk, const Flow& answers, size_t axis, const Length& length) {
  Timeline& b = walk.timeline();
  walk.require_same_rate(length, answers.length);
  ValueIds frames = unstacked(b, answers);
  for (ValueId& frame : frames) frame = b.part(frame, axis, b.shape(frame)[axis].value() - 1, 1);
  Flow x = along(b, answers, frames, axis);
  // The frames before the first window is full share its answer.
  const int64_t missing = length(walk.trial_length(length.input())) - x.length(walk.trial_length(x.length.input()));
  x.pad = {{.mode = Padding::Mode::edge, .before = missing}, x.length + missing};
  return b.padded(x);
}

Flow answers_as_output(Timeline& b, const Flow& answers) {
  if (answers.kind == Flow::Kind::so_far) return answers;
  const ValueIds frames = unstacked(b, answers);
  const Shape& shape = b.shape(frames[0]);
  for (const size_t axis : {answers.unit_axis.value_or(0), size_t{0}}) {
    if (axis < shape.rank() && shape[axis] == 1) return along(b, answers, frames, axis);
  }
  return answers;
}

}  // namespace brink::stream
