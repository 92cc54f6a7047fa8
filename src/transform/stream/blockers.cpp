// The part of Walk that words what cannot stream, and thinks of ways past it. hints.cpp tries them.
#include <algorithm>

#include "base/errors.h"
#include "graph/liveness.h"
#include "ops/layers/matmul.h"
#include "ops/movement/reshape.h"
#include "transform/stream/walk.h"

namespace brink::stream {
namespace {

/// Stands in for the window that only the user can choose.
constexpr int64_t kTrialWindow = 8;

const SourceName* plain_name(const Graph& graph, ValueId value) {
  const auto& names = graph.value(value).names;
  const auto name = std::find_if(names.begin(), names.end(), [](const SourceName& n) { return n.permutation.empty(); });
  return name == names.end() ? nullptr : &*name;
}

/// The value itself, or the tensor of the user's model that a reader has made it from.
ValueId nearest_named(const Graph& graph, ValueId value) {
  for (ValueId at = value;; at = graph.producer(at)->inputs[0]) {
    if (plain_name(graph, at) != nullptr) return at;
    const Node* producer = graph.producer(at);
    if (producer == nullptr || producer->inputs.empty() || !producer->inputs[0]) return value;
  }
}

}  // namespace

void Walk::report(const Blocked& blocked) {
  size_t input = 0;
  while (input + 1 < node_->inputs.size() && flow(input) == nullptr) ++input;
  const Flow* x = flow(input);
  const ValueId tensor = nearest_named(*source_, x != nullptr ? node_->inputs[input] : node_->outputs[0]);

  Blocker blocker{describe(*node_), Hint("{} {} {}", describe(*node_), blocked.reason, describe(*source_, tensor)),
                  blocked.suggestions};
  const SourceName* name = plain_name(*source_, tensor);
  if (name != nullptr && x != nullptr && source_->producer(tensor) != nullptr) {
    blocker.suggestions.push_back({Suggestion::Kind::outputs,
                                   Hint("stream up to it with {}", Remedy{Remedy::outputs, {name->name}}),
                                   {name->name}});
  }
  if (const auto window = blocked.could_slide && x != nullptr ? suggest_window(input) : std::nullopt) {
    blocker.suggestions.push_back(*window);
  }
  blockers_.push_back(std::move(blocker));
}

std::optional<Suggestion> Walk::suggest_window(size_t input) const {
  const Node* slid = node_;
  const Flow* x = flow(input);
  // What a fully connected layer mixes must be cut into windows before it is flattened.
  const Node* before = has_fixed_length() ? source_->producer(node_->inputs[input]) : nullptr;
  if (before != nullptr && ops::only_reshapes(before->op) && flow_of(before->inputs[0]) != nullptr && x->axis == 1 &&
      target_.shape(x->value).rank() == 2) {
    slid = before;
    x = flow_of(before->inputs[0]);
  }
  if (slid->origins.empty()) return std::nullopt;

  std::optional<int64_t> frames;
  if (has_fixed_length()) frames = x->padded_length()(trial_length(x->length.input()));
  // With time open, the weights of that layer still tell the length.
  for (const Node* reader : readers_[slid->outputs[0].index]) {
    const auto* product = reader != nullptr ? reader->op.as<ops::MatMul>() : nullptr;
    const Tensor* weights = product != nullptr ? source_->constant(reader->inputs[1]) : nullptr;
    if (frames || !ops::only_reshapes(slid->op) || weights == nullptr || weights->rank() != 2) continue;
    Ints sizes = target_.shape(x->value).sizes();
    sizes[x->axis] = sizes[0] = 1;
    frames = weights->shape()[product->transpose_b ? 1 : 0] / std::max<int64_t>(1, brink::product(sizes));
  }
  const std::string& name = slid->origins.front().name;
  const Remedy remedy{Remedy::window, {name, frames ? std::to_string(*frames) : "FRAMES"}};
  return Suggestion{
      Suggestion::Kind::window, Hint("slide a fixed window with {}", remedy), {name}, frames.value_or(kTrialWindow)};
}

Suggestion Walk::suggest_length(size_t streamed_input, int64_t frames) const {
  const std::string& name = timeline_.inputs()[streamed_input].name;
  return {Suggestion::Kind::length,
          Hint("give '{}' the {} frames that it was exported with, by {}", name, frames, Remedy::input_shape),
          {name},
          frames};
}

std::vector<Suggestion> Walk::suggest_axes(ValueId value) const {
  const std::vector<bool> is_source = live_values(*source_, {value});
  std::vector<Suggestion> suggestions;
  for (const Port& port : source_->inputs()) {
    if (flow_of(port.value) != nullptr || !is_source[port.value.index]) continue;
    const Dims& dims = source_->shape(port.value).dims();
    for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis] == 1) continue;
      suggestions.push_back({Suggestion::Kind::axis,
                             Hint("name axis {} of input '{}' as a time axis too", axis, port.name),
                             {port.name},
                             axis});
    }
  }
  return suggestions;
}

void Walk::report_output(const Port& port, std::string_view reason) {
  const std::string subject = format("output '{}'", port.name);
  Blocker blocker{subject, Hint("{} {}", subject, reason)};
  std::vector<std::string> others;
  for (const Port& other : source_->outputs()) {
    if (flow_of(other.value) != nullptr) others.push_back(other.name);
  }
  if (!others.empty()) {
    blocker.suggestions.push_back(
        {Suggestion::Kind::outputs, Hint("keep those that stream with {}", Remedy{Remedy::outputs, others}), others});
  }
  blockers_.push_back(std::move(blocker));
}

}  // namespace brink::stream
