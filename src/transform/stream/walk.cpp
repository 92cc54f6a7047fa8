// The walk sorts each value of the source into a role. What is the same in every step is copied. What follows from the
// shapes of flows is not emitted, but evaluated when a rule asks (measure.cpp). A node that reads a flow goes to a
// rule.
//
// A rule that cannot stream its node throws Blocked. The walk notes that (blockers.cpp), guesses the node's outputs and
// goes on, so that one message lists every such node.
#include "transform/stream/walk.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "graph/operators/build.h"
#include "ops/elementwise/assertion.h"
#include "ops/movement/reshape.h"
#include "ops/movement/shape_of.h"
#include "transform/stream/rules.h"

namespace brink::stream {
namespace {

std::vector<Timeline::Input> timeline_inputs(const Graph& source, const Walk::Setup& setup) {
  std::vector<Timeline::Input> inputs;
  for (const Walk::Input& input : setup.inputs) {
    inputs.push_back({source.inputs()[input.index].name, checked_multiply(input.period, setup.periods_per_chunk)});
  }
  return inputs;
}

}  // namespace

Walk::Walk(const Graph& source, Setup& setup)
    : source_(&source),
      setup_(&setup),
      copier_(source, target_),
      timeline_(target_, timeline_inputs(source, setup), setup.history_depths),
      translations_(source.value_count()),
      follows_shapes_(source.value_count()),
      doubts_(source.value_count()),
      readers_(source.value_count()) {
  for (const Node& node : source.nodes()) {
    for (const ValueId input : node.inputs) {
      if (input) readers_[input.index].push_back(&node);
    }
  }
  for (const Port& port : source.outputs()) readers_[port.value.index].push_back(nullptr);
  for (size_t input = 0; input < setup.inputs.size(); ++input) rate_groups_.push_back(input);
}

void Walk::run() {
  target_.info = source_->info;
  const auto& streamed = setup_->inputs;
  for (size_t index = 0; index < source_->inputs().size(); ++index) {
    const Port& port = source_->inputs()[index];
    TensorType type = source_->fact(port.value).type;
    const auto input = std::find_if(streamed.begin(), streamed.end(), [&](const Input& i) { return i.index == index; });
    const auto position = static_cast<size_t>(input - streamed.begin());
    if (input != streamed.end()) {
      Dims dims = type.shape.dims();
      dims[input->axis] = timeline_.inputs()[position].chunk;
      type.shape = dims;
    }
    const ValueId value = target_.add_input(port.name, type);
    copier_.bind(port.value, value);
    if (input != streamed.end()) {
      translations_[port.value.index] = {Role::flow,
                                         {value, input->axis, 0, Length::of_input(position, input->period)}};
    }
  }
  for (const Node& node : source_->nodes()) visit(node);
  if (blockers_.empty()) add_outputs();
}

const Walk::Translation* Walk::first_input_in(Role role) const {
  for (const ValueId input : node_->inputs) {
    if (input && translations_[input.index].role == role) return &translations_[input.index];
  }
  return nullptr;
}

const Flow* Walk::flow(size_t input) const { return has_input(input) ? flow_of(node_->inputs[input]) : nullptr; }

const Flow* Walk::flow_of(ValueId value) const {
  const Translation& translation = translations_[value.index];
  return translation.role == Role::flow ? &translation.flow : nullptr;
}

ValueId Walk::fixed(size_t input) { return has_input(input) ? fixed_value(node_->inputs[input]) : ValueId{}; }

ValueId Walk::fixed_value(ValueId value) {
  const Translation& translation = translations_[value.index];
  if (translation.role == Role::fixed) return copier_(value);
  if (translation.role != Role::sized) throw Blocked{"takes a parameter that changes with time, beside"};
  if (length_followed_by(value)) throw Blocked{"needs the length of the whole sequence for"};
  const size_t streamed_input = translation.flow.length.input();
  return target_.add_constant(evaluate_at(value, lengths_at(streamed_input, trial_length(streamed_input))));
}

ValueIds Walk::emit_on(const Op& op, ValueId x) {
  ValueIds inputs{x};
  for (size_t input = 1; input < node_->inputs.size(); ++input) inputs.push_back(fixed(input));
  return timeline_.emit_all(op, std::move(inputs));
}

bool Walk::is_known(ValueId value) {
  return follows_shapes_[value.index] ||
         (translations_[value.index].role == Role::fixed && target_.constant(copier_(value)) != nullptr);
}

bool Walk::has_only_known_inputs() {
  return std::ranges::all_of(node_->inputs, [&](ValueId input) { return !input || is_known(input); });
}

void Walk::visit(const Node& node) {
  node_ = &node;
  timeline_.set_origins(node.origins);
  if (first_input_in(Role::lost) != nullptr) return guess_outputs();
  inherit_doubts();
  try {
    return translate();
  } catch (const Blocked& blocked) {
    if (defer(blocked)) return;
    report(blocked);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::internal || error.kind() == Error::Kind::invalid_argument) throw;
    // After a blocker, this may be the fault of a guess.
    if (blockers_.empty()) {
      report({format("cannot work on a part ({}) of", error)});
      std::ranges::copy(error.remedies(), std::back_inserter(blockers_.back().cause.remedies));
    }
  }
  guess_outputs();
}

void Walk::mark_outputs(const Translation& translation) {
  for (const ValueId output : node_->outputs) translations_[output.index] = translation;
}

/// A mask or a table of scores cannot stream by itself, but the node that reads it may need only a part.
bool Walk::defer(const Blocked& blocked) {
  const Translation* like = first_input_in(Role::flow);
  if (like == nullptr) like = first_input_in(Role::sized);
  if (like == nullptr) return false;
  const Flow timing{.length = like->flow.length};
  if (follows_shapes_[node_->outputs[0].index]) {
    mark_outputs({Role::sized, timing});
  } else if (blocked.pairs) {
    mark_outputs({Role::pairs, timing, *blocked.pairs, node_});
  } else {
    return false;
  }
  return true;
}

/// A refusal names the node where the pairs start, and only once.
void Walk::translate_pairs(const Translation& pairs) {
  try {
    const auto input = static_cast<size_t>(
        std::ranges::find_if(node_->inputs, [&](ValueId value) { return value && has_pairs(value); }) -
        node_->inputs.begin());
    if (const auto axes = carried_pairs(*this, input, pairs.axes, pairs.flow.length)) {
      return mark_outputs({Role::pairs, pairs.flow, *axes, pairs.start});
    }
    record({stream_attention(*this, input, pairs.axes, pairs.flow.length)});
  } catch (const Blocked& blocked) {
    const Node* own = std::exchange(node_, pairs.start);
    if (refused_starts_.insert(node_).second) report({blocked.reason});
    node_ = own;
    guess_outputs();
  }
}

/// Where frames meet those of a stream that is beyond doubt, no other reading would give the two one length.
void Walk::inherit_doubts() {
  const auto has_frames = [&](size_t i) { return flow(i) != nullptr && flow(i)->kind == Flow::Kind::frames; };
  bool meets_certain_length = false;
  for (size_t i = 0; i < node_->inputs.size(); ++i) {
    meets_certain_length = meets_certain_length || (has_frames(i) && doubts_[node_->inputs[i].index].empty());
  }
  std::set<OnlyLength> doubts;
  for (size_t i = 0; i < node_->inputs.size(); ++i) {
    if (!has_input(i) || (meets_certain_length && has_frames(i))) continue;
    const std::set<OnlyLength>& own = doubts_[node_->inputs[i].index];
    doubts.insert(own.begin(), own.end());
  }
  for (const ValueId output : node_->outputs) doubts_[output.index] = doubts;
}

/// The condition is checked as its frames go by, at its own rate and delay.
void Walk::translate_assertion() {
  ValueId condition;
  if (flow(1) != nullptr) {
    const Flow frames = timeline_.settled(timeline_.padded(*flow(1)));
    const ValueId is_real = timeline_.is_real(frames, {0, timeline_.frames(frames)}, true, true);
    condition = ops::where(timeline_, is_real, frames.value, ops::scalar_like(timeline_, frames.value, 1));
  } else {
    condition = fixed(1);
  }
  if (flow(0) == nullptr) return copier_.bind(node_->outputs[0], timeline_.emit(node_->op, {fixed(0), condition}));
  Flow x = timeline_.padded(*flow(0));
  x.value = timeline_.emit(node_->op, {x.value, condition});
  x.answers.clear();
  record({x});
}

void Walk::translate() {
  if (node_->op.is<ops::Assertion>()) return translate_assertion();
  const Translation* streamed = first_input_in(Role::flow);
  const Translation* sized = first_input_in(Role::sized);
  const Translation* pairs = first_input_in(Role::pairs);
  const auto mark_sized = [&](const Flow& like) { mark_outputs({Role::sized, {.length = like.length}}); };
  // This also holds for what is made of constants but was too large to fold, as a long mask is.
  const bool follows_shapes = node_->op.is_foldable() && (node_->op.is<ops::ShapeOf>() || has_only_known_inputs());
  for (const ValueId output : node_->outputs) follows_shapes_[output.index] = follows_shapes;
  if (pairs != nullptr) return node_->op.is<ops::ShapeOf>() ? mark_sized(pairs->flow) : translate_pairs(*pairs);
  if (streamed != nullptr) {
    if (node_->op.is<ops::ShapeOf>()) return mark_sized(streamed->flow);
    bool has_frames = false;
    for (size_t i = 0; i < node_->inputs.size(); ++i) {
      has_frames = has_frames || (flow(i) != nullptr && flow(i)->kind == Flow::Kind::frames);
    }
    if (!has_frames) return record(stream_answers(*this));
    if (const auto name = window_name()) {
      windows_used_.insert(*name);
      return record(stream_windowed(*this, *flow(0), setup_->windows.at(*name)));
    }
    return record(stream_node(*this));
  }
  if (sized == nullptr) {
    copier_.copy(*node_);
    return;
  }

  if (const auto generated = stream_generator(*this)) return record({*generated});
  if (follows_shapes) return mark_sized(sized->flow);
  const ValueIds outputs = emit_on(node_->op, fixed(0));
  for (size_t i = 0; i < outputs.size(); ++i) copier_.bind(node_->outputs[i], outputs[i]);
}

/// A reader may make several nodes of one in the user's model. The window is for the one that mixes frames.
std::optional<std::string> Walk::window_name() {
  const Flow* x = flow(0);
  for (const Origin& origin : node_->origins) {
    if (x == nullptr || !setup_->windows.contains(origin.name)) continue;
    const bool flattens = node_->op.is<ops::Reshape>() || node_->op.is<ops::Flatten>();
    if (flattens || !node_->op.carried_axis(facts_at(*x).inputs(), 0, x->axis)) return origin.name;
  }
  return std::nullopt;
}

void Walk::record(const Flows& flows) {
  for (size_t i = 0; i < flows.size(); ++i) {
    const Flow& flow = flows[i];
    if (!flow.value) continue;
    receptive_periods_ = std::max(receptive_periods_, ceil_div(1 - flow.length(0), flow.length.growth()));
    translations_[node_->outputs.at(i).index] = {Role::flow, flow};
    if (!flow.pad && flow.kind == Flow::Kind::frames) copier_.bind(node_->outputs[i], flow.value);
  }
}

/// Stands something in for the outputs of a node that cannot stream, so that the later ones that cannot are found too.
void Walk::guess_outputs() {
  const Translation* like = nullptr;
  std::optional<Dim> time;
  for (const ValueId input : node_->inputs) {
    if (!input || translations_[input.index].role == Role::fixed || time) continue;
    like = &translations_[input.index];
    const Shape& shape = source_->shape(input);
    if (like->role == Role::flow && like->flow.kind == Flow::Kind::frames && shape.is_ranked()) {
      time = shape[like->flow.axis];
    }
  }
  const Flow timing = like != nullptr ? like->flow : Flow{.length = Length::of_input(0, period(0))};
  if (!time && has_fixed_length()) time = timing.length(trial_length(timing.length.input()));

  for (const ValueId output : node_->outputs) {
    translations_[output.index] = {Role::lost, {.length = timing.length}};
    TensorType type = source_->fact(output).type;
    if (!type.shape.is_ranked()) continue;
    Dims dims = type.shape.dims();
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!dims[axis].is_known() || (time == dims[axis] && dims[axis] != 1)) axes.push_back(axis);
    }
    if (axes.size() > 1) continue;
    if (!axes.empty()) dims[axes[0]] = frames_per_step(timing.length);
    type.shape = dims;
    const ValueId stand_in = target_.add_input("", type);
    copier_.bind(output, stand_in);
    translations_[output.index] =
        axes.empty() ? Translation{} : Translation{Role::flow, {stand_in, axes[0], 0, timing.length}};
  }
}

void Walk::add_outputs() {
  for (const Port& port : source_->outputs()) {
    const Translation& translation = translations_[port.value.index];
    const Node* producer = source_->producer(port.value);
    timeline_.set_origins(producer != nullptr ? producer->origins : Origins{});
    timeline_.rules().only.insert(doubts_[port.value.index].begin(), doubts_[port.value.index].end());
    if (translation.role == Role::flow) {
      Flow flow = timeline_.settled(timeline_.padded(translation.flow));
      if (flow.kind != Flow::Kind::frames) flow = answers_as_output(timeline_, flow);
      target_.add_output(port.name, flow.value);
      if (const auto& quantization = source_->fact(port.value).type.quantization) {
        target_.set_quantization(flow.value, quantization);
      }
      outputs_.emplace_back(std::move(flow));
      continue;
    }
    const Node reader{ops::Identity{}, {port.value}, {}, {}};
    node_ = &reader;
    if (translation.role == Role::pairs) {
      report_output(port, format("has a value for every pair of frames, from {}", describe(*translation.start)));
    } else if (follows_length(0)) {
      report_output(port, "depends on the length of the whole sequence");
    } else {
      target_.add_output(port.name, fixed(0));
      outputs_.emplace_back();
    }
    node_ = nullptr;
  }
  timeline_.write_counters();
}

}  // namespace brink::stream
