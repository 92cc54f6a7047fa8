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
/// Of a tensor that is evaluated: a mask for 8,000 frames.
constexpr int64_t kMostElements = int64_t{1} << 26;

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

/// In order, the nodes that compute `value`, back through the values that are `followed` and the nodes that are
/// `opened`.
std::set<size_t> nodes_behind(const Graph& graph, ValueId value, const std::function<bool(ValueId)>& followed,
                              const std::function<bool(const Node&)>& opened) {
  std::set<size_t> nodes;
  for (ValueIds pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (!followed(next)) continue;
    const size_t index = graph.value(next).producer.value();
    const Node& node = graph.nodes()[index];
    if (nodes.insert(index).second && opened(node))
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  return nodes;
}

bool is_too_large(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<std::optional<Fact>> facts;
  for (const Tensor& input : inputs) facts.push_back(input ? std::optional(Fact::of(input)) : std::nullopt);
  const InputFacts known(std::move(facts));
  const Shapes shapes = node.op.shapes(known.inputs());
  return std::ranges::any_of(
      shapes, [](const Shape& shape) { return shape.is_static() && shape.element_count().value() > kMostElements; });
}

}  // namespace

Inputs InputFacts::inputs() const {
  Inputs::Facts facts;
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

int64_t Walk::input_length_for(const Length& length, int64_t frames) const {
  const size_t input = length.input();
  if (has_fixed_length()) return trial_length(input);
  const int64_t remainder = expected_length(input) % period(input);
  return remainder + period(input) * std::max<int64_t>(1, ceil_div(frames - length(remainder), length.growth()));
}

Fact Walk::infer_at(ValueId value, const Ints& lengths) {
  const auto is_derived = [&](ValueId id) {
    return id && translations_[id.index].role != Role::flow && translations_[id.index].role != Role::fixed;
  };
  std::map<ValueId, Fact> facts;
  const auto fact_of = [&](ValueId id) -> const Fact* {
    if (!id) return nullptr;
    if (is_derived(id)) return &facts.at(id);
    const Flow* flow = flow_of(id);
    if (flow == nullptr) return &target_.fact(copier_(id));
    return &facts.try_emplace(id, Fact{{target_.element(flow->value), shape_at(id, lengths)}}).first->second;
  };
  for (const size_t index : nodes_behind(*source_, value, is_derived, [](const Node&) { return true; })) {
    const Node& node = source_->nodes()[index];
    Inputs::Facts inputs;
    for (const ValueId input : node.inputs) inputs.push_back(fact_of(input));
    std::vector<Fact> outputs = node.op.infer(Inputs(std::move(inputs)));
    for (size_t i = 0; i < outputs.size(); ++i) facts[node.outputs[i]] = std::move(outputs[i]);
  }
  return *fact_of(value);
}

Tensor Walk::evaluate_at(ValueId value, const Ints& lengths) {
  const auto is_computed = [&](ValueId id) { return id && follows_shapes_[id.index]; };
  std::map<ValueId, Tensor> values;
  const auto needs_inputs = [&](const Node& node) {
    if (!node.op.is<ops::ShapeOf>()) return true;
    const Shape shape = infer_at(node.inputs[0], lengths).type.shape;
    if (shape.is_static()) values[node.outputs[0]] = integer_list(shape.sizes());
    if (!shape.is_static() && !is_computed(node.inputs[0])) throw Blocked{"takes sizes that depend on the data for"};
    return !shape.is_static();
  };
  const auto tensor_of = [&](ValueId id) {
    return !id ? Tensor() : is_computed(id) ? values.at(id) : *target_.constant(copier_(id));
  };
  for (const size_t index : nodes_behind(*source_, value, is_computed, needs_inputs)) {
    const Node& node = source_->nodes()[index];
    if (values.contains(node.outputs[0])) continue;
    std::vector<Tensor> inputs;
    std::ranges::transform(node.inputs, std::back_inserter(inputs), tensor_of);
    if (is_too_large(node, inputs)) throw Blocked{"needs too large a tensor of positions for"};
    std::vector<Tensor> outputs = evaluate(node, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs[i]] = std::move(outputs[i]);
  }
  return tensor_of(value);
}

Fact Walk::fact_at(ValueId value, size_t streamed_input, int64_t frames) {
  const Ints lengths = lengths_at(streamed_input, frames);
  Fact fact = infer_at(value, lengths);
  if (translations_[value.index].role != Role::sized || fact.constant) return fact;
  const Shape& shape = fact.type.shape;
  const bool could_hold_sizes = !shape.is_static() || shape.element_count().value() <= kMostSymbolicElements;
  return could_hold_sizes ? Fact::of(evaluate_at(value, lengths)) : fact;
}

Tensor Walk::tensor_at(ValueId value, size_t streamed_input, int64_t frames) {
  return evaluate_at(value, lengths_at(streamed_input, frames));
}

std::optional<Tensor> Walk::value_at(size_t input, size_t streamed_input, int64_t frames) {
  const ValueId value = node_->inputs.at(input);
  return is_known(value) ? std::optional(tensor_at(value, streamed_input, frames)) : std::nullopt;
}

InputFacts Walk::facts_at(const Node& node, size_t streamed_input, int64_t frames) {
  std::vector<std::optional<Fact>> facts;
  for (const ValueId input : node.inputs) {
    facts.push_back(input ? std::optional(fact_at(input, streamed_input, frames)) : std::nullopt);
  }
  return InputFacts(std::move(facts));
}

std::optional<size_t> Walk::follows_length(size_t input) {
  return has_input(input) ? length_followed_by(node_->inputs[input]) : std::nullopt;
}

std::optional<size_t> Walk::length_followed_by(ValueId value) {
  if (translations_[value.index].role != Role::sized || has_fixed_length()) return std::nullopt;
  const Length& length = translations_[value.index].flow.length;
  const size_t input = length.input();
  const int64_t frames = trial_length(input);
  const Ints others{frames + 1, frames + period(input), 2 * frames - 1};
  // Shapes are cheap, and tell for a mask. One that is cut from a table stops growing at the table's end.
  const auto shape_at_length = [&](int64_t at) { return infer_at(value, lengths_at(input, at)).type.shape; };
  const Shape shape = shape_at_length(frames);
  if (shape.is_static() && std::ranges::any_of(others, [&](int64_t at) { return shape_at_length(at) != shape; })) {
    return input;
  }
  if (is_cut_by_length(value)) return input;
  const Tensor first = tensor_at(value, input, frames);
  const auto differs = [&](int64_t at) { return !identical(first, tensor_at(value, input, at)); };
  return std::ranges::any_of(others, differs) ? std::optional(input) : std::nullopt;
}

/// Whether a Slice on the way ends where the length says. Past the end of its table, its result no longer shows that.
bool Walk::is_cut_by_length(ValueId value) {
  const auto is_sized = [&](ValueId id) { return id && translations_[id.index].role == Role::sized; };
  const auto reads_elements = [](const Node& node) { return !node.op.is<ops::ShapeOf>(); };
  return std::ranges::any_of(nodes_behind(*source_, value, is_sized, reads_elements), [&](size_t index) {
    const Node& node = source_->nodes()[index];
    return node.op.is<ops::Slice>() && length_followed_by(node.inputs[2]);
  });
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

void Walk::require_alignment(size_t streamed_input, std::string_view because, Alignment::Choice choice,
                             const std::function<bool(int64_t)>& fits) {
  const int64_t step = period(streamed_input);
  // StreamOptions::length is the first input's.
  Alignment alignment{streamed_input, step == period(0) ? choice : Alignment::Choice::none};
  for (int64_t remainder = 0; remainder < step; ++remainder) {
    alignment.fits.push_back(fits(round_up(trial_length(streamed_input), step) + remainder));
  }
  if (std::ranges::all_of(alignment.fits, std::identity())) return;
  int64_t remainder = expected_length(streamed_input) % step;
  if (!alignment.fits[remainder]) remainder = std::ranges::find(alignment.fits, true) - alignment.fits.begin();
  if (remainder == step) throw Blocked{format("{}, which fits no length of", because)};
  alignment.assumption =
      format("{} {}, so the stream is exact when the length of '{}' is {}a multiple of {}", describe(*node_), because,
             timeline_.inputs()[streamed_input].name, remainder == 0 ? "" : format("{} more than ", remainder), step);
  timeline_.rules().alignments.push_back(std::move(alignment));
}

OnlyLength Walk::exported_length(size_t streamed_input, std::string_view because) const {
  const int64_t frames = trial_length(streamed_input);
  return {streamed_input, frames,
          format("{} {}, so the stream is exact when '{}' has the {} frames that it was exported with",
                 describe(*node_), because, timeline_.inputs()[streamed_input].name, frames)};
}

void Walk::doubt_position(const Flow& x, int64_t position) {
  doubts_[node_->outputs[0].index].insert(exported_length(
      x.length.input(), format("has the position {} baked in, which may count from either end", position)));
}

void Walk::require_exported_length(size_t streamed_input, std::string_view because) {
  timeline_.rules().only.insert(exported_length(streamed_input, because));
}

}  // namespace brink::stream
