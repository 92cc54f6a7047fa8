// The part of Walk that finds out how sizes depend on the length of the sequence. It gives the flows their shapes at a
// trial length, well past the receptive field, and evaluates the model's own size arithmetic on them. One period of
// such trials gives a Length, and a few longer ones check it.
#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/evaluate.h"
#include "ops/movement/pad.h"
#include "ops/movement/shape_of.h"
#include "ops/movement/slice.h"
#include "transform/stream/walk.h"

namespace brink::stream {
namespace {

// How far a trial length outlasts the receptive field. It must stay short enough for sizes that a model computes in
// f32.
constexpr int64_t kLeastTrialFrames = 1024;
constexpr int64_t kLeastTrialPeriods = 32;

/// How many frames the node drops from the end of its first input, if that is all it does there.
std::optional<int64_t> frames_trimmed(const Node& node, const Inputs& in, size_t axis) {
  if (node.op.is<ops::Slice>()) {
    const auto ranges = ops::Slice::ranges(in);
    if (!ranges || (*ranges)[axis].step != 1) return std::nullopt;
    return (in.shape(0)[axis] - (*ranges)[axis].start - (*ranges)[axis].count).known();
  }
  const auto* pad = node.op.as<ops::Pad>();
  const auto pads = pad != nullptr && pad->mode == ops::Pad::Mode::constant ? in.integers(1) : std::nullopt;
  if (pads && pads->at(in.rank(0) + axis) < 0) return -pads->at(in.rank(0) + axis);
  return std::nullopt;
}

}  // namespace

Inputs InputFacts::inputs() const {
  std::vector<const Fact*> facts;
  for (const auto& fact : facts_) facts.push_back(fact ? &*fact : nullptr);
  return Inputs(std::move(facts));
}

int64_t Walk::unread_tail(size_t axis) const {
  for (ValueId value = node_->outputs[0];;) {
    const auto& readers = readers_[value.index];
    if (readers.size() != 1 || readers[0] == nullptr || readers[0]->inputs[0] != value) return 0;
    const Node& reader = *readers[0];
    const Inputs in = source_->facts(reader.inputs);
    if (!in.all_ranked() || reader.outputs.size() != 1) return 0;
    if (const auto trimmed = frames_trimmed(reader, in, axis); trimmed > 0) return *trimmed;
    const auto carried = reader.op.carried_axis(in, 0, axis);
    if (!carried) return 0;
    axis = *carried;
    value = reader.outputs[0];
  }
}

int64_t Walk::expected_length(size_t streamed_input) const {
  if (setup_->expected_length && (streamed_input == 0 || period(streamed_input) == period(0))) {
    return *setup_->expected_length;
  }
  return setup_->inputs[streamed_input].fixed_length.value_or(0);
}

int64_t Walk::trial_length(size_t streamed_input) const {
  if (const auto frames = setup_->inputs[streamed_input].fixed_length) return *frames;
  const int64_t periods = receptive_periods_ + std::max(kLeastTrialPeriods, ceil_div(kLeastTrialFrames, period(0)));
  return periods * period(streamed_input) + expected_length(streamed_input) % period(streamed_input);
}

Ints Walk::lengths_at(size_t streamed_input, int64_t frames) const {
  Ints lengths;
  for (const Input& input : setup_->inputs) {
    lengths.push_back(input.fixed_length.value_or(checked_multiply(frames, input.period) / period(streamed_input)));
  }
  return lengths;
}

Ints Walk::shape_at(ValueId value, const Ints& lengths) {
  const Flow& flow = translations_[value.index].flow;
  Ints sizes = target_.shape(flow.value).sizes();
  if (flow.kind == Flow::Kind::frames) {
    sizes[flow.axis] = flow.padded_length()(lengths[flow.length.input()]);
  } else {
    sizes.erase(sizes.begin());
  }
  return sizes;
}

Tensor Walk::evaluate_at(ValueId value, const Ints& lengths) {
  const auto is_sized = [&](ValueId id) { return id && follows_shapes_[id.index]; };
  const auto is_shape_of_flow = [&](const Node& node) {
    return node.op.is<ops::ShapeOf>() && translations_[node.inputs[0].index].role == Role::flow;
  };
  std::set<size_t> needed;
  for (ValueIds pending{value}; !pending.empty();) {
    const size_t index = source_->value(pending.back()).producer.value();
    pending.pop_back();
    const Node& node = source_->nodes()[index];
    if (!needed.insert(index).second || is_shape_of_flow(node)) continue;
    std::copy_if(node.inputs.begin(), node.inputs.end(), std::back_inserter(pending), is_sized);
  }

  std::map<ValueId, Tensor> values;
  for (const size_t index : needed) {
    const Node& node = source_->nodes()[index];
    if (is_shape_of_flow(node)) {
      values[node.outputs[0]] = integer_list(shape_at(node.inputs[0], lengths));
      continue;
    }
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      inputs.push_back(!input ? Tensor() : is_sized(input) ? values.at(input) : *target_.constant(copier_(input)));
    }
    std::vector<Tensor> outputs = evaluate(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = std::move(outputs[i]);
  }
  return values.at(value);
}

std::optional<Tensor> Walk::value_at(size_t input, size_t streamed_input, int64_t frames) {
  const ValueId value = node_->inputs.at(input);
  if (follows_shapes_[value.index]) return evaluate_at(value, lengths_at(streamed_input, frames));
  const Tensor* constant = translations_[value.index].role == Role::fixed ? target_.constant(copier_(value)) : nullptr;
  return constant != nullptr ? std::optional(*constant) : std::nullopt;
}

InputFacts Walk::facts_at(size_t streamed_input, int64_t frames) {
  const Ints lengths = lengths_at(streamed_input, frames);
  std::vector<std::optional<Fact>> facts;
  for (const ValueId input : node_->inputs) {
    std::optional<Fact>& fact = facts.emplace_back();
    if (!input) continue;
    const Translation& translation = translations_[input.index];
    if (translation.role == Role::flow) {
      fact = Fact{{target_.element(translation.flow.value), shape_at(input, lengths)}};
    } else {
      fact = translation.role == Role::sized ? Fact::of(evaluate_at(input, lengths)) : target_.fact(copier_(input));
    }
  }
  return InputFacts(std::move(facts));
}

std::optional<size_t> Walk::follows_length(size_t input) {
  if (!has_input(input)) return std::nullopt;
  const ValueId value = node_->inputs[input];
  if (translations_[value.index].role != Role::sized) return std::nullopt;
  const size_t streamed_input = translations_[value.index].flow.length.input();
  const int64_t frames = trial_length(streamed_input);
  const Tensor first = evaluate_at(value, lengths_at(streamed_input, frames));
  for (const int64_t other : {frames + 1, frames + period(streamed_input), 2 * frames - 1}) {
    if (!identical(first, evaluate_at(value, lengths_at(streamed_input, other)))) return streamed_input;
  }
  return std::nullopt;
}

Length Walk::measure(size_t streamed_input, int64_t growth, const std::function<int64_t(const Inputs&)>& size) {
  const int64_t step = period(streamed_input);
  const int64_t periods = trial_length(streamed_input) / step;
  const auto size_at = [&](int64_t frames) { return size(facts_at(streamed_input, frames).inputs()); };
  Ints values;
  for (int64_t frames = 0; frames < step; ++frames) {
    values.push_back(size_at(periods * step + frames) - checked_multiply(periods, growth));
  }
  Length length(streamed_input, std::move(values), growth);

  bool is_regular = true;
  for (int64_t frames = 0; frames < step; ++frames) is_regular = is_regular && length(frames) <= length(frames + 1);
  for (const int64_t later : {1, 2, 3, 7, 100}) {
    const int64_t frames = (periods + later) * step + later % step;
    is_regular = is_regular && size_at(frames) == length(frames);
  }
  if (is_regular) return length;
  // The walk goes on: a stride further down may yet bring a period in which this is regular.
  report({"needs the length of the whole sequence for"});
  return length.mapped(growth, [&](int64_t) { return length(0); });
}

int64_t Walk::frames_per_step(const Length& length) const {
  return checked_multiply(length.growth(), setup_->periods_per_chunk);
}

void Walk::require_multiple(const Length& length, int64_t frames) const {
  const int64_t factor = frames / std::gcd(length.growth(), frames);
  if (factor != 1) throw Misfit{Ints(setup_->inputs.size(), factor)};
}

void Walk::require_same_rate(const Length& a, const Length& b) {
  const size_t group_a = rate_groups_[a.input()];
  const size_t group_b = rate_groups_[b.input()];
  if (a.growth() == b.growth()) {
    std::replace(rate_groups_.begin(), rate_groups_.end(), std::max(group_a, group_b), std::min(group_a, group_b));
    return;
  }
  if (group_a == group_b) throw Blocked{"joins tensors that run at different rates, among them"};
  const int64_t common = std::gcd(a.growth(), b.growth());
  Misfit misfit{{}, true};
  for (const size_t group : rate_groups_) {
    misfit.factors.push_back(group == group_a ? b.growth() / common : group == group_b ? a.growth() / common : 1);
  }
  throw misfit;
}

void Walk::require_alignment(size_t streamed_input, std::string_view because,
                             const std::function<bool(int64_t)>& fits) {
  const int64_t step = period(streamed_input);
  Alignment alignment{streamed_input};
  for (int64_t remainder = 0; remainder < step; ++remainder) {
    alignment.fits.push_back(fits(round_up(trial_length(streamed_input), step) + remainder));
  }
  if (std::ranges::all_of(alignment.fits, std::identity())) return;
  const int64_t remainder = expected_length(streamed_input) % step;
  alignment.assumption =
      format("{} {}, so the stream is exact when the length of '{}' is {}a multiple of {}", describe(*node_), because,
             timeline_.inputs()[streamed_input].name, remainder == 0 ? "" : format("{} more than ", remainder), step);
  timeline_.rules().alignments.push_back(std::move(alignment));
}

void Walk::doubt_position(const Flow& x, int64_t position) {
  const size_t input = x.length.input();
  const int64_t frames = trial_length(input);
  doubts_[node_->outputs[0].index].insert(
      {input, frames,
       format("{} has the position {} baked in, which may count from either end, so the stream is exact when '{}' has "
              "the {} frames that it was exported with",
              describe(*node_), position, timeline_.inputs()[input].name, frames)});
}

}  // namespace brink::stream
