#include "brink/stream.h"

#include <algorithm>

#include "api/model_access.h"
#include "api/ports.h"
#include "api/stream/stream_frames.h"
#include "api/unsupported.h"
#include "base/errors.h"
#include "base/frames.h"
#include "base/numbers.h"
#include "transform/stream/streaming.h"

namespace brink {

struct StreamingModel::Impl {
  stream::Schedule schedule;
};

StreamingModel::StreamingModel(const Model& whole, const StreamOptions& options) : model_(whole) {
  refuse_unsupported(whole);
  StreamOptions exact = options;
  for (TimeAxis& axis : exact.axes) {
    if (!axis.input.empty()) axis.input = whole.inputs()[whole.input_index(axis.input)].name;
  }
  try {
    auto [graph, schedule] = stream::make_streaming(ModelAccess::graph(whole), exact);
    model_ = ModelAccess::with_graph(whole, std::move(graph));
    impl_ = std::make_shared<const Impl>(Impl{std::move(schedule)});
  } catch (const Error& error) {
    throw with_context(error, ModelAccess::path(whole));
  }
}

const StreamInfo& StreamingModel::info() const { return impl_->schedule.info; }

class Stream::Impl {
 public:
  using Snapshot = std::map<std::string, Tensor>;

  Impl(std::shared_ptr<const StreamingModel::Impl> form, const CompiledModel& compiled)
      : form_(std::move(form)), schedule_(form_->schedule), compiled_(compiled), request_(compiled.create_request()) {
    for (const stream::Schedule::Input& input : schedule_.inputs) {
      const TensorInfo& info = compiled.inputs()[input.index];
      queues_.emplace_back(Tensor(info.type, info.static_shape().value()), *schedule_.info.inputs[input.index].axis);
      request_.set_input(input.index, queues_.back().chunk());
    }
    pushed_.resize(queues_.size());
    given_.resize(compiled.inputs().size());
    for (const TensorInfo& info : compiled.outputs()) output_sizes_.push_back(info.static_shape().value());
    results_.resize(output_sizes_.size());
    ends_.resize(output_sizes_.size());
  }

  const std::vector<Tensor>& push(std::span<const Tensor> inputs) {
    check_push(inputs);
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (schedule_.info.inputs[index].axis || !inputs[index]) continue;
      request_.set_input(index, inputs[index]);
      given_[index] = inputs[index];
    }
    int64_t steps = INT64_MAX;
    for (size_t i = 0; i < queues_.size(); ++i) {
      if (const Tensor& frames = inputs[schedule_.inputs[i].index]) queues_[i].append(frames);
      pushed_[i] += frames_in(inputs, i);
      steps = std::min(steps, queues_[i].size() / port(i).frames);
    }
    for (size_t i = 0; i < ends_.size(); ++i) ends_[i] = (steps_ + steps) * schedule_.info.outputs[i].frames;
    return run(steps, false);
  }

  const std::vector<Tensor>& flush() {
    check_open();
    const bool is_empty = std::all_of(pushed_.begin(), pushed_.end(), [](int64_t frames) { return frames == 0; });
    if (!is_empty) check_final_lengths();
    int64_t steps = 0;
    for (size_t i = 0; i < ends_.size() && !is_empty; ++i) {
      const StreamPort& output = schedule_.info.outputs[i];
      const int64_t frames = output.axis ? frames_of(schedule_.output_lengths[i]) : 0;
      ends_[i] = frames > 0 ? output.delay + frames : 0;
      steps = std::max(steps, (output.axis ? ceil_div(ends_[i], output.frames) : 1) - steps_);
    }
    run(steps, true);
    for (size_t i = 0; i < results_.size() && steps_ > 0; ++i) {
      if (!schedule_.info.outputs[i].axis) results_[i] = last_value(i);
    }
    phase_ = Phase::ended;
    return results_;
  }

  void reset() {
    request_.reset_state();
    for (FrameQueue& queue : queues_) queue.clear();
    std::fill(pushed_.begin(), pushed_.end(), 0);
    std::fill(ends_.begin(), ends_.end(), 0);
    steps_ = restored_steps_ = 0;
    phase_ = Phase::open;
  }

  Snapshot snapshot() const {
    Snapshot parts{{"version", Tensor::of<int64_t>({}, {kSnapshotVersion})},
                   {"phase", Tensor::of<int64_t>({}, {static_cast<int64_t>(phase_)})},
                   {"steps", Tensor::of<int64_t>({}, {steps_})},
                   {"pushed", from_integers(ElementType::i64, {std::ssize(pushed_)}, pushed_)}};
    for (const TensorInfo& state : compiled_.states()) parts["state/" + state.name] = request_.state(state.name);
    for (size_t i = 0; i < queues_.size(); ++i) parts["waiting/" + port(i).name] = queues_[i].waiting();
    for (size_t i = 0; i < given_.size(); ++i) {
      if (given_[i]) parts["input/" + compiled_.inputs()[i].name] = given_[i].clone();
    }
    for (size_t i = 0; i < results_.size() && steps_ > 0 && phase_ == Phase::open; ++i) {
      if (!schedule_.info.outputs[i].axis) parts["output/" + compiled_.outputs()[i].name] = last_value(i).clone();
    }
    return parts;
  }

  /// For a new stream, which is dropped if this throws.
  void restore(Snapshot parts) {
    const auto take = [&](const std::string& key, const auto& is_right) {
      const auto found = parts.extract(key);
      if (!found) refuse_snapshot(format("it lacks '{}'", key));
      if (!is_right(found.mapped())) refuse_snapshot(format("its '{}' cannot be that {}", key, found.mapped()));
      return found.mapped().clone();
    };
    const auto take_like = [&](const std::string& kind, const TensorInfo& info) {
      return take(kind + info.name, [&](const Tensor& value) { return fits(value, info); });
    };
    const auto take_counts = [&](const std::string& key, const Ints& shape, int64_t most) {
      const Tensor counts = take(key, [&](const Tensor& value) {
        return value && value.type() == ElementType::i64 && value.shape() == shape &&
               std::ranges::all_of(value.values<int64_t>(), [&](int64_t count) { return count >= 0 && count <= most; });
      });
      return Ints(counts.values<int64_t>().begin(), counts.values<int64_t>().end());
    };

    if (const int64_t version = take_counts("version", {}, INT64_MAX)[0]; version != kSnapshotVersion) {
      throw Unsupported("the snapshot has version {}, and this brink reads {}", version, kSnapshotVersion);
    }
    phase_ = static_cast<Phase>(take_counts("phase", {}, static_cast<int64_t>(Phase::failed))[0]);
    steps_ = restored_steps_ = take_counts("steps", {}, kMostFrames)[0];
    pushed_ = take_counts("pushed", {std::ssize(pushed_)}, kMostFrames);
    for (const TensorInfo& state : compiled_.states()) {
      // The counters follow from the position, so a snapshot does not depend on which masks the form has.
      const auto counts_filler = [&](const stream::Schedule::Input& input) { return input.filler_state == state.name; };
      if (state.name == stream::kStepState) {
        request_.set_state(state.name, counter(std::min(steps_, stream::kMostCount)));
      } else if (std::ranges::none_of(schedule_.inputs, counts_filler)) {
        request_.set_state(state.name, take_like("state/", state));
      }
      parts.erase("state/" + state.name);
    }
    for (size_t i = 0; i < queues_.size(); ++i) {
      queues_[i].append(
          take("waiting/" + port(i).name, [&](const Tensor& frames) { return frames && queues_[i].accepts(frames); }));
      if (phase_ == Phase::open && pushed_[i] - queues_[i].size() != checked_multiply(steps_, port(i).frames)) {
        refuse_snapshot(format("its steps did not take {} frames each", port(i).frames));
      }
    }
    for (size_t i = 0; i < given_.size(); ++i) {
      if (schedule_.info.inputs[i].axis || !parts.contains("input/" + compiled_.inputs()[i].name)) continue;
      given_[i] = take_like("input/", compiled_.inputs()[i]);
      request_.set_input(i, given_[i]);
    }
    restored_.resize(results_.size());
    for (size_t i = 0; i < results_.size() && steps_ > 0 && phase_ == Phase::open; ++i) {
      if (!schedule_.info.outputs[i].axis) restored_[i] = take_like("output/", compiled_.outputs()[i]);
    }
    if (!parts.empty()) refuse_snapshot(format("it has '{}' too", parts.begin()->first));
  }

  std::unique_ptr<Impl> sibling() const { return std::make_unique<Impl>(form_, compiled_); }

 private:
  enum class Phase : std::uint8_t { open, ended, failed };

  static constexpr int64_t kSnapshotVersion = 1;
  /// Centuries of sound, yet far from overflowing when scaled by a stride.
  static constexpr int64_t kMostFrames = int64_t{1} << 50;

  [[noreturn]] static void refuse_snapshot(const std::string& cause) {
    throw InvalidArgument(
        "the snapshot does not fit this stream: {}\n  hint: restore it with the same model, axis and chunk", cause);
  }

  static Tensor counter(int64_t count) { return Tensor::of<std::int32_t>({1}, {static_cast<std::int32_t>(count)}); }

  const Tensor& last_value(size_t output) const {
    return steps_ == restored_steps_ ? restored_[output] : request_.output(output);
  }

  const StreamPort& port(size_t streamed) const { return schedule_.info.inputs[schedule_.inputs[streamed].index]; }
  int64_t frames_of(const stream::Length& length) const { return length(pushed_[length.input()]); }
  int64_t frames_in(std::span<const Tensor> inputs, size_t streamed) const {
    const Tensor& tensor = inputs[schedule_.inputs[streamed].index];
    return tensor ? tensor.shape()[*port(streamed).axis] : 0;
  }

  void check_open() const {
    if (phase_ == Phase::open) return;
    throw InvalidArgument("the stream has {}\n  hint: reset() starts another",
                          phase_ == Phase::ended ? "ended" : "failed");
  }

  /// A push that is refused changes nothing.
  void check_push(std::span<const Tensor> inputs) const {
    check_open();
    const std::vector<StreamPort>& ports = schedule_.info.inputs;
    if (inputs.size() != ports.size()) {
      throw InvalidArgument("the model has {} inputs, but {} tensors are pushed", ports.size(), inputs.size());
    }
    for (size_t i = 0; i < queues_.size(); ++i) {
      const Tensor& frames = inputs[schedule_.inputs[i].index];
      if (!frames || queues_[i].accepts(frames)) continue;
      throw InvalidArgument("input '{}' takes {}, with any size on axis {}, but is given {}", port(i).name,
                            queues_[i].chunk(), *port(i).axis, frames);
    }
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (ports[index].axis || inputs[index] || given_[index]) continue;
      throw InvalidArgument("input '{}' does not stream, so the first push must give all of it", ports[index].name);
    }
    for (const stream::OnlyLength& only : schedule_.rules.only) {
      const int64_t total = pushed_[only.input] + frames_in(inputs, only.input);
      if (total > only.frames) only.refuse(total);
    }
    for (const stream::LengthLimit& limit : schedule_.rules.at_most) {
      const size_t input = limit.length.input();
      const int64_t total = pushed_[input] + frames_in(inputs, input);
      if (limit.length(total) <= limit.frames) continue;
      throw InvalidArgument("{} that ends after {}, so input '{}' cannot go on to {} frames", limit.cause, limit.frames,
                            port(input).name, total);
    }
  }

  void check_final_lengths() const {
    for (const stream::OnlyLength& only : schedule_.rules.only) {
      if (pushed_[only.input] != only.frames) only.refuse(pushed_[only.input]);
    }
    for (const stream::Alignment& alignment : schedule_.rules.alignments) {
      const int64_t frames = pushed_[alignment.input];
      if (alignment.fits[frames % std::ssize(alignment.fits)]) continue;
      throw InvalidArgument(
          "{}, but it is {}\n  hint: pad the input to such a length, or give the length before the stream starts, with "
          "{}",
          alignment.assumption, frames, Remedy::length);
    }
    for (const stream::LengthLimit& limit : schedule_.rules.at_least) {
      if (frames_of(limit.length) >= limit.frames) continue;
      const size_t input = limit.length.input();
      int64_t needed = pushed_[input];
      while (limit.length(needed) < limit.frames) ++needed;
      throw InvalidArgument("{}, so input '{}' needs at least {} frames, but has {}", limit.cause, port(input).name,
                            needed, pushed_[input]);
    }
    for (const auto& [first, second, node] : schedule_.rules.equal) {
      if (frames_of(first) == frames_of(second)) continue;
      throw InvalidArgument("the {} frames of input '{}' do not go with the {} of '{}': {} would join {} frames to {}",
                            pushed_[first.input()], port(first.input()).name, pushed_[second.input()],
                            port(second.input()).name, node, frames_of(first), frames_of(second));
    }
  }

  /// The first slot of an output that the coming steps are to deliver.
  int64_t first_slot(size_t output, int64_t step) const {
    return std::max(schedule_.info.outputs[output].delay, step * schedule_.info.outputs[output].frames);
  }

  /// Reuses the last result, unless the caller has kept it.
  void make_room(size_t output) {
    Tensor& result = results_[output];
    const auto axis = schedule_.info.outputs[output].axis;
    if (!axis) {
      result = {};
      return;
    }
    Ints& sizes = output_sizes_[output];
    sizes[*axis] = std::max<int64_t>(0, ends_[output] - first_slot(output, steps_));
    if (!result || result.shape() != sizes || result.owner().use_count() > 1) {
      result = Tensor(compiled_.outputs()[output].type, sizes);
    }
  }

  void count_filler() {
    for (size_t i = 0; i < queues_.size(); ++i) {
      const std::string& state = schedule_.inputs[i].filler_state;
      const int64_t filler = std::clamp<int64_t>((steps_ + 1) * port(i).frames - pushed_[i], 0, INT32_MAX);
      if (!state.empty()) request_.set_state(state, counter(filler));
    }
  }

  /// Gathers each output's real slots, up to its entry in ends_.
  const std::vector<Tensor>& run(int64_t steps, bool is_ending) {
    phase_ = Phase::failed;
    for (size_t i = 0; i < results_.size(); ++i) make_room(i);
    for (const int64_t first_step = steps_; steps_ < first_step + steps; ++steps_) {
      for (FrameQueue& queue : queues_) queue.next_chunk();
      if (is_ending) count_filler();
      request_.infer();
      for (size_t i = 0; i < results_.size(); ++i) {
        const StreamPort& output = schedule_.info.outputs[i];
        const int64_t first = first_slot(i, steps_);
        const int64_t count = std::min(ends_[i], (steps_ + 1) * output.frames) - first;
        if (!output.axis || count <= 0) continue;
        copy_frames(request_.output(i), first - steps_ * output.frames, results_[i], first - first_slot(i, first_step),
                    count, *output.axis);
      }
    }
    phase_ = Phase::open;
    return results_;
  }

  std::shared_ptr<const StreamingModel::Impl> form_;
  const stream::Schedule& schedule_;
  CompiledModel compiled_;
  Request request_;

  // By streamed input.
  std::vector<FrameQueue> queues_;
  Ints pushed_;
  /// By input: the value of one that does not stream.
  std::vector<Tensor> given_;
  // By output.
  std::vector<Ints> output_sizes_;
  Ints ends_;
  std::vector<Tensor> results_;
  /// Those without a time axis, as a snapshot had them after `restored_steps_` steps.
  std::vector<Tensor> restored_;

  int64_t steps_ = 0;
  int64_t restored_steps_ = 0;
  Phase phase_ = Phase::open;
};

Stream::Stream(const StreamingModel& form, const CompiledModel& compiled) {
  const auto same = [](const std::vector<TensorInfo>& a, const std::vector<TensorInfo>& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const TensorInfo& x, const TensorInfo& y) {
      return x.name == y.name && x.type == y.type && x.static_shape() == y.static_shape();
    });
  };
  const Model& model = form.model();
  if (!same(compiled.inputs(), model.inputs()) || !same(compiled.outputs(), model.outputs()) ||
      !same(compiled.states(), model.states())) {
    throw InvalidArgument("a stream needs its streaming model's own model(), compiled, but was given another");
  }
  impl_ = std::make_unique<Impl>(form.impl_, compiled);
}

Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

const std::vector<Tensor>& Stream::push(std::span<const Tensor> inputs) { return impl_->push(inputs); }
const std::vector<Tensor>& Stream::flush() { return impl_->flush(); }
void Stream::reset() { impl_->reset(); }
std::map<std::string, Tensor> Stream::snapshot() const { return impl_->snapshot(); }

void Stream::restore(const std::map<std::string, Tensor>& snapshot) {
  std::unique_ptr<Impl> restored = impl_->sibling();
  restored->restore(snapshot);
  impl_ = std::move(restored);
}

}  // namespace brink
