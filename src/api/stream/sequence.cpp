#include "api/stream/sequence.h"

#include <algorithm>

#include "api/ports.h"
#include "base/errors.h"

namespace brink {

Sequence::Sequence(const stream::Schedule& form, const std::vector<TensorInfo>& inputs)
    : schedule(&form),
      input_types(&inputs),
      pushed(form.inputs.size()),
      given(inputs.size()),
      ends(form.info.outputs.size()) {
  for (const stream::Schedule::Input& input : form.inputs) {
    const TensorInfo& info = inputs[input.index];
    queues.emplace_back(Tensor(info.type, info.static_shape().value()), *form.info.inputs[input.index].axis);
  }
}

int64_t Sequence::push(std::span<const Tensor> inputs) {
  check_push(inputs);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!schedule->info.inputs[index].axis && inputs[index]) given[index] = inputs[index];
  }
  int64_t total = INT64_MAX;
  for (size_t i = 0; i < queues.size(); ++i) {
    if (const Tensor& frames = inputs[schedule->inputs[i].index]) queues[i].append(frames);
    pushed[i] += frames_in(inputs, i);
    total = std::min(total, pushed[i] / port(i).frames);
  }
  for (size_t i = 0; i < ends.size(); ++i) ends[i] = total * schedule->info.outputs[i].frames;
  return total - steps;
}

int64_t Sequence::end() {
  check_open();
  if (std::ranges::all_of(pushed, [](int64_t frames) { return frames == 0; })) return 0;
  check_final_lengths();
  int64_t more = 0;
  for (size_t i = 0; i < ends.size(); ++i) {
    const StreamPort& output = schedule->info.outputs[i];
    const int64_t frames = output.axis ? frames_of(schedule->output_lengths[i]) : 0;
    ends[i] = frames > 0 ? output.delay + frames : 0;
    more = std::max(more, (output.axis ? ceil_div(ends[i], output.frames) : 1) - steps);
  }
  return more;
}

void Sequence::reset() {
  for (FrameQueue& queue : queues) queue.clear();
  std::ranges::fill(pushed, 0);
  std::ranges::fill(ends, 0);
  steps = 0;
  phase = Phase::open;
}

int64_t Sequence::filler(size_t streamed) const {
  return std::clamp<int64_t>((steps + 1) * port(streamed).frames - pushed[streamed], 0, INT32_MAX);
}

int64_t Sequence::first_slot(size_t output, int64_t step) const {
  return std::max(schedule->info.outputs[output].delay, step * schedule->info.outputs[output].frames);
}

int64_t Sequence::frames_in(std::span<const Tensor> inputs, size_t streamed) const {
  const Tensor& tensor = inputs[schedule->inputs[streamed].index];
  return tensor ? tensor.shape()[*port(streamed).axis] : 0;
}

void Sequence::check_open() const {
  if (phase == Phase::open) return;
  throw InvalidArgument("the stream has {}\n  hint: reset() starts another",
                        phase == Phase::ended ? "ended" : "failed");
}

void Sequence::check_push(std::span<const Tensor> inputs) const {
  check_open();
  const std::vector<StreamPort>& ports = schedule->info.inputs;
  if (inputs.size() != ports.size()) {
    throw InvalidArgument("the model has {} inputs, but {} tensors are pushed", ports.size(), inputs.size());
  }
  for (size_t i = 0; i < queues.size(); ++i) {
    const Tensor& frames = inputs[schedule->inputs[i].index];
    if (!frames || queues[i].accepts(frames)) continue;
    throw InvalidArgument("input '{}' takes {}, with any size on axis {}, but is given {}", port(i).name,
                          queues[i].chunk(), *port(i).axis, frames);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (ports[index].axis) continue;
    if (const TensorInfo& type = (*input_types)[index]; inputs[index] && !fits(inputs[index], type)) {
      throw InvalidArgument("input '{}' takes {}, but is given {}", type.name, type, inputs[index]);
    }
    if (inputs[index] || given[index]) continue;
    throw InvalidArgument("input '{}' does not stream, so the first push must give all of it", ports[index].name);
  }
  for (const stream::OnlyLength& only : schedule->rules.only) {
    const int64_t total = pushed[only.input] + frames_in(inputs, only.input);
    if (total > only.frames) only.refuse(total);
  }
  for (const stream::LengthLimit& limit : schedule->rules.at_most) {
    const size_t input = limit.length.input();
    const int64_t total = pushed[input] + frames_in(inputs, input);
    if (limit.length(total) <= limit.frames) continue;
    throw InvalidArgument("{} that ends after {}, so input '{}' cannot go on to {} frames", limit.cause, limit.frames,
                          port(input).name, total);
  }
}

void Sequence::check_final_lengths() const {
  for (const stream::OnlyLength& only : schedule->rules.only) {
    if (pushed[only.input] != only.frames) only.refuse(pushed[only.input]);
  }
  const auto lines_up = [&](const stream::Alignment& alignment) -> bool {
    return alignment.fits[pushed[alignment.input] % std::ssize(alignment.fits)];
  };
  for (const stream::Alignment& alignment : schedule->rules.alignments) {
    if (lines_up(alignment)) continue;
    const bool length_helps = std::ranges::all_of(schedule->rules.alignments, [&](const stream::Alignment& other) {
      return lines_up(other) ||
             (other.choice == stream::Alignment::Choice::by_length && pushed[other.input] == pushed[0]);
    });
    throw InvalidArgument(
        "{}, but it is {}\n  hint: pad the input to such a length{}", alignment.assumption, pushed[alignment.input],
        length_helps ? Hint(", or give the length before the stream starts, with {}", Remedy::length) : Hint());
  }
  for (const stream::LengthLimit& limit : schedule->rules.at_least) {
    if (frames_of(limit.length) >= limit.frames) continue;
    const size_t input = limit.length.input();
    int64_t needed = pushed[input];
    while (limit.length(needed) < limit.frames) ++needed;
    throw InvalidArgument("{}, so input '{}' needs at least {} frames, but has {}", limit.cause, port(input).name,
                          needed, pushed[input]);
  }
  for (const auto& [first, second, node] : schedule->rules.equal) {
    if (frames_of(first) == frames_of(second)) continue;
    throw InvalidArgument("the {} frames of input '{}' do not go with the {} of '{}': {} would join {} frames to {}",
                          pushed[first.input()], port(first.input()).name, pushed[second.input()],
                          port(second.input()).name, node, frames_of(first), frames_of(second));
  }
}

}  // namespace brink
