// Chooses the rule for a node. An operator that mixes frames needs one of its own. Any other streams as it is, if
// carried_axis() says that it carries time: its inputs are brought to one delay and length, and it runs on their
// chunks.
#include "transform/stream/rules.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"
#include "graph/operators/control_flow.h"
#include "ops/indexing/gather.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/normalization.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/concat.h"
#include "ops/movement/depth_to_space.h"
#include "ops/movement/expand.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/quantized/quantized.h"
#include "ops/reduction/cumsum.h"
#include "ops/reduction/softmax.h"
#include "ops/vision/resize.h"

namespace brink::stream {
namespace {

Blocked why_it_mixes_time(const Op& node_op) {
  const Op& op = ops::unwrapped(node_op);
  if (const auto* reduce = op.as<ops::Reduce>()) {
    return {reduce->function == ops::Reduce::Function::mean ? "averages all of time in" : "reduces all of time in",
            true};
  }
  if (op.is<ops::Softmax>() || op.is<ops::LayerNorm>() || op.is<ops::GroupNorm>()) {
    return {"normalises over all of time in", true};
  }
  if (op.is<ops::MatMul>()) return {"sums over all of time in", true};
  if (op.is<ops::Conv>() || op.is<ops::ConvTranspose>()) return {"takes the frames for channels or weights in", true};
  if (op.is<ops::Gather>() || op.is<ops::GatherElements>() || op.is<ops::GatherND>()) {
    return {"picks frames from anywhere in", true};
  }
  if (op.is<ops::If>() || op.is<ops::Loop>()) return {"runs a subgraph on the whole of"};
  return {"needs all of time in", true};
}

/// Whether the node takes the last frame, and so has an answer after every frame.
bool gathers_last_frame(Walk& walk, const Flow& x) {
  const auto* gather = walk.node().op.as<ops::Gather>();
  if (gather == nullptr || gather->batch_axes != 0 || walk.flow(1) != nullptr) return false;
  const InputFacts facts = walk.facts_at(x);
  const Inputs in = facts.inputs();
  const auto indices = in.integers(1);
  if (gather->axis.in(in.rank(0)) != x.axis || !indices || indices->size() != 1) return false;
  if (indices->front() == -1) return true;
  if (indices->front() + 1 != in.shape(0)[x.axis]) return false;
  if (walk.has_fixed_length()) {
    walk.doubt_position(x, indices->front());
    return true;
  }
  if (!walk.follows_length(1)) return false;
  walk.require_alignment(x.length.input(), "picks the frame that another tensor's length says", Alignment::Choice::none,
                         [&](int64_t length) {
                           const InputFacts other = walk.facts_at(x.length.input(), length);
                           return other.inputs().integers(1)->front() + 1 == other.inputs().shape(0)[x.axis];
                         });
  return true;
}

Flows stream_last_frame(Walk& walk, const Flow& x) {
  Timeline& b = walk.timeline();
  const ValueId first = b.constant(Tensor(ElementType::i64, walk.facts_at(x).inputs().shape(1).sizes()));
  return slide_over(walk, x, 1, Flow::Kind::so_far,
                    [&](ValueId frame) { return b.emit_all(walk.node().op, {frame, first}); });
}

/// A norm over every axis after the second is read as an instance norm, whose channels may really be frames.
bool normalises_each_frame(Walk& walk, const Flow& x) {
  const auto* norm = walk.node().op.as<ops::GroupNorm>();
  if (norm == nullptr || x.axis != 1) return false;
  const InputFacts facts = walk.facts_at(x);
  const Inputs in = facts.inputs();
  const auto is_all = [&](size_t input, double value) {
    return in.constant(input) != nullptr && identical(in[input], filled(in.element(input), {norm->groups}, value));
  };
  return in.shape(0)[1] == norm->groups && is_all(1, 1) && is_all(2, 0);
}

/// The rule of an operator that may mix the frames of its first input; none if it has no rule or needs none here.
Flows stream_by_rule(Walk& walk, const Flow& x) {
  const Op& op = ops::unwrapped(walk.node().op);
  if (x.axis >= 2) {
    if (op.is<ops::Conv>()) return {stream_conv(walk, x)};
    if (op.is<ops::ConvTranspose>()) return {stream_conv_transpose(walk, x)};
    if (op.is<ops::MaxPool>() || op.is<ops::AveragePool>()) return {stream_pool(walk, x)};
    if (op.is<ops::DepthToSpace>() || op.is<ops::SpaceToDepth>()) return {stream_blocks(walk, x)};
  }
  if (op.is<ops::Resize>()) return {stream_resize(walk, x)};
  if (ops::only_reshapes(walk.node().op) || op.is<ops::Transpose>()) return {stream_reshape(walk, x)};
  if (op.is<ops::Expand>()) return {stream_expand(walk, x)};
  if (op.is<ops::Pad>()) return {stream_pad(walk, x)};
  if (op.is<ops::Slice>()) return {stream_slice(walk, x)};
  if (op.is<ops::Recurrent>()) return stream_recurrent(walk, x);
  if (op.is<ops::CumSum>()) return {stream_cumsum(walk, x)};
  if (normalises_each_frame(walk, x)) {
    const Flow frames = walk.timeline().padded(x);
    return {frames.with(walk.timeline().emit(ops::LayerNorm{2, op.as<ops::GroupNorm>()->epsilon}, {frames.value}), 1)};
  }
  if (gathers_last_frame(walk, x)) return stream_last_frame(walk, x);
  if (const auto frames = stream_framing(walk, x)) return {*frames};
  return {};
}

Flows stream_carried(Walk& walk, size_t first) {
  const Node& node = walk.node();
  InputFacts facts = walk.facts_at(*walk.flow(first));
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const Flow* x = walk.flow(input);
    if (x == nullptr || x->kind != Flow::Kind::frames) continue;
    // One frame, at a fixed length, would look like an axis that broadcasts.
    Dims dims = facts[input].type.shape.dims();
    if (dims[x->axis] == 1) dims[x->axis] = 2;
    facts[input].type.shape = dims;
  }
  const Inputs in = facts.inputs();
  const auto output_axis = node.op.carried_axis(in, first, walk.flow(first)->axis);
  if (!output_axis) throw why_it_mixes_time(node.op);

  std::vector<std::optional<size_t>> axes(node.inputs.size());
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const Flow* x = walk.flow(input);
    if (x != nullptr && x->kind == Flow::Kind::frames) {
      const auto carried = node.op.carried_axis(in, input, x->axis);
      if (!carried) throw why_it_mixes_time(node.op);
      if (carried != output_axis)
        throw Blocked{.reason = std::string(kRelatesEveryFrame), .pairs = PairAxes{output_axis, carried}};
      axes[input] = x->axis;
      continue;
    }
    for (size_t axis = 0; in.has(input) && axis < in.rank(input); ++axis) {
      // A flow's answers are to become frames, so ask what would happen to an axis of them.
      InputFacts stretched = facts;
      Dims dims = in.shape(input).dims();
      if (x == nullptr && dims[axis] == 1) continue;
      if (dims[axis] == 1) dims[axis] = in.shape(first)[walk.flow(first)->axis];
      stretched[input].type.shape = dims;
      if (node.op.carried_axis(stretched.inputs(), input, axis) == output_axis) axes[input] = axis;
    }
  }
  return stream_framewise(walk, axes, std::vector(node.outputs.size(), *output_axis));
}

}  // namespace

std::optional<double> harmless_operand(const Op& op) {
  using Function = ops::Binary::Function;
  if (ops::unwrapped(op).is<ops::Gather>()) return 0;
  const auto* binary = op.as<ops::Binary>();
  if (binary == nullptr) return std::nullopt;
  const Function function = binary->function;
  if (function == Function::div || function == Function::mod || function == Function::fmod) return 1;
  return function == Function::pow ? std::optional(0.0) : std::nullopt;
}

void keep_rubbish_from_failing(Walk& walk, Flows& inputs) {
  Timeline& b = walk.timeline();
  const std::optional<double> harmless = harmless_operand(walk.node().op);
  if (!harmless) return;
  const bool indexes = ops::unwrapped(walk.node().op).is<ops::Gather>();
  const auto streams = [](const Flow& input) { return input.length.growth() != 0; };
  Flow& x = inputs[1];
  if (!streams(x) || x.is_steady || is_float(b.element(x.value))) return;
  // The filler of an input is zeros, which every table has a row for.
  if (indexes && b.graph().producer(x.value) == nullptr) return;

  std::vector<Flow*> streamed;
  for (Flow& input : inputs) {
    if (streams(input)) streamed.push_back(&input);
  }
  x = b.settled(x);
  align(walk, streamed);
  const ValueId fill = ops::scalar_like(b, x.value, *harmless);
  x = x.with(ops::where(b, b.is_real(x, {0, b.frames(x)}, true, true), x.value, fill), x.axis);
}

void align(Walk& walk, std::span<Flow* const> flows) {
  Timeline& b = walk.timeline();
  Length length = flows.front()->length;
  int64_t delay = 0;
  for (const Flow* x : flows) {
    walk.require_same_rate(length, x->length);
    if (x->length.input() == length.input()) {
      length = length.at_most(x->length);
    } else {
      b.rules().equal.push_back({length, x->length, b.subject()});
    }
    if (!x->is_steady) delay = std::max(delay, x->delay);
  }
  for (Flow* x : flows) {
    *x = b.delayed(*x, delay);
    x->length = length;
  }
}

Flows stream_framewise(Walk& walk, const std::vector<std::optional<size_t>>& input_axes,
                       const std::vector<size_t>& output_axes) {
  Timeline& b = walk.timeline();
  const size_t count = walk.node().inputs.size();
  size_t first = 0;
  while (walk.flow(first) == nullptr || walk.flow(first)->kind != Flow::Kind::frames) ++first;
  const Length length = walk.flow(first)->padded_length();

  Flows flows(count);
  std::vector<Flow*> joined;
  for (size_t input = 0; input < count; ++input) {
    const Flow* x = walk.flow(input);
    const auto axis = input_axes.at(input);
    if (x != nullptr && x->kind == Flow::Kind::so_far)
      throw Blocked{"needs the end of the sequence for every frame of"};
    if (x != nullptr && (!axis || (x->kind == Flow::Kind::frames && x->axis != axis))) {
      throw why_it_mixes_time(walk.node().op);
    }
    if (!axis || !walk.has_input(input)) {
      flows[input].value = walk.fixed(input);
      continue;
    }
    flows[input] = x == nullptr ? stream_table(walk, walk.node().inputs[input], *axis, *walk.flow(first))
                   : x->kind == Flow::Kind::frames ? b.padded(*x)
                                                   : answers_as_frames(walk, *x, *axis, length);
    joined.push_back(&flows[input]);
  }
  align(walk, joined);
  keep_rubbish_from_failing(walk, flows);

  ValueIds inputs;
  for (const Flow& x : flows) inputs.push_back(x.value);
  const ValueIds outputs = b.emit_all(walk.node().op, std::move(inputs));
  Flow timing = flows[first];
  timing.is_steady = std::all_of(joined.begin(), joined.end(), [](const Flow* x) { return x->is_steady; });
  timing.hop = std::ranges::max(joined, {}, &Flow::hop)->hop;
  Flows results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    results.push_back(timing.with(outputs[i], output_axes.at(i)));
    if (!b.shape(outputs[i]).is_static()) throw Blocked{"gives a result whose size depends on the data in"};
    if (b.frames(results.back()) != b.frames(timing)) throw why_it_mixes_time(walk.node().op);
  }
  return results;
}

Flows stream_node(Walk& walk) {
  size_t first = 0;
  while (walk.flow(first) == nullptr || walk.flow(first)->kind != Flow::Kind::frames) ++first;
  const Flow& x = *walk.flow(first);
  const auto* concat = walk.node().op.as<ops::Concat>();
  if (concat != nullptr && concat->axis.in(walk.timeline().rank(x.value)) == x.axis) {
    return {stream_concat_along_time(walk, first)};
  }
  if (const auto sums = stream_overlap_add(walk)) return {*sums};
  Flows flows = first == 0 ? stream_by_rule(walk, x) : Flows{};
  return flows.empty() ? stream_carried(walk, first) : flows;
}

}  // namespace brink::stream
