#include "brink/stream.h"

#include <algorithm>

#include "api/model_access.h"
#include "api/ports.h"
#include "api/stream/sequence.h"
#include "api/unsupported.h"
#include "base/errors.h"
#include "base/frames.h"
#include "base/numbers.h"
#include "transform/stream/streaming.h"

namespace brink {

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
      : form_(std::move(form)),
        schedule_(form_->schedule),
        compiled_(compiled),
        request_(compiled.create_request()),
        sequence_(schedule_, compiled_.inputs()) {
    for (size_t i = 0; i < sequence_.queues.size(); ++i)
      request_.set_input(schedule_.inputs[i].index, sequence_.queues[i].chunk());
    for (const TensorInfo& info : compiled.outputs()) output_sizes_.push_back(info.static_shape().value());
    results_.resize(output_sizes_.size());
  }

  const std::vector<Tensor>& push(std::span<const Tensor> inputs) {
    const int64_t steps = sequence_.push(inputs);
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!schedule_.info.inputs[index].axis && inputs[index]) request_.set_input(index, inputs[index]);
    }
    return run(steps, false);
  }

  const std::vector<Tensor>& flush() {
    run(sequence_.end(), true);
    for (size_t i = 0; i < results_.size() && sequence_.steps > 0; ++i) {
      if (!schedule_.info.outputs[i].axis) results_[i] = last_value(i);
    }
    sequence_.phase = Phase::ended;
    return results_;
  }

  void reset() {
    request_.reset_state();
    sequence_.reset();
    restored_steps_ = 0;
  }

  Snapshot snapshot() const {
    Snapshot parts{{"version", Tensor::of<int64_t>({}, {kSnapshotVersion})},
                   {"phase", Tensor::of<int64_t>({}, {static_cast<int64_t>(sequence_.phase)})},
                   {"steps", Tensor::of<int64_t>({}, {sequence_.steps})},
                   {"pushed", from_integers(ElementType::i64, {std::ssize(sequence_.pushed)}, sequence_.pushed)}};
    for (const TensorInfo& state : compiled_.states()) parts["state/" + state.name] = request_.state(state.name);
    for (size_t i = 0; i < sequence_.queues.size(); ++i)
      parts["waiting/" + sequence_.port(i).name] = sequence_.queues[i].waiting();
    for (size_t i = 0; i < sequence_.given.size(); ++i) {
      if (sequence_.given[i]) parts["input/" + compiled_.inputs()[i].name] = sequence_.given[i].clone();
    }
    for (size_t i = 0; i < results_.size() && sequence_.steps > 0 && sequence_.phase == Phase::open; ++i) {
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
    sequence_.phase = static_cast<Phase>(take_counts("phase", {}, static_cast<int64_t>(Phase::failed))[0]);
    sequence_.steps = restored_steps_ = take_counts("steps", {}, kMostFrames)[0];
    sequence_.pushed = take_counts("pushed", {std::ssize(sequence_.pushed)}, kMostFrames);
    for (const TensorInfo& state : compiled_.states()) {
      // The counters follow from the position, so a snapshot does not depend on which masks the form has.
      const auto counts_filler = [&](const stream::Schedule::Input& input) { return input.filler_state == state.name; };
      if (state.name == stream::kStepState) {
        request_.set_state(state.name, counter(std::min(sequence_.steps, stream::kMostCount)));
      } else if (std::ranges::none_of(schedule_.inputs, counts_filler)) {
        request_.set_state(state.name, take_like("state/", state));
      }
      parts.erase("state/" + state.name);
    }
    for (size_t i = 0; i < sequence_.queues.size(); ++i) {
      sequence_.queues[i].append(take("waiting/" + sequence_.port(i).name, [&](const Tensor& frames) {
        return frames && sequence_.queues[i].accepts(frames);
      }));
      if (sequence_.phase == Phase::open && sequence_.pushed[i] - sequence_.queues[i].size() !=
                                                checked_multiply(sequence_.steps, sequence_.port(i).frames)) {
        refuse_snapshot(format("its steps did not take {} frames each", sequence_.port(i).frames));
      }
    }
    for (size_t i = 0; i < sequence_.given.size(); ++i) {
      if (schedule_.info.inputs[i].axis || !parts.contains("input/" + compiled_.inputs()[i].name)) continue;
      sequence_.given[i] = take_like("input/", compiled_.inputs()[i]);
      request_.set_input(i, sequence_.given[i]);
    }
    restored_.resize(results_.size());
    for (size_t i = 0; i < results_.size() && sequence_.steps > 0 && sequence_.phase == Phase::open; ++i) {
      if (!schedule_.info.outputs[i].axis) restored_[i] = take_like("output/", compiled_.outputs()[i]);
    }
    if (!parts.empty()) refuse_snapshot(format("it has '{}' too", parts.begin()->first));
  }

  std::unique_ptr<Impl> sibling() const { return std::make_unique<Impl>(form_, compiled_); }

 private:
  using Phase = Sequence::Phase;

  static constexpr int64_t kSnapshotVersion = 1;
  /// Centuries of sound, yet far from overflowing when scaled by a stride.
  static constexpr int64_t kMostFrames = int64_t{1} << 50;

  [[noreturn]] static void refuse_snapshot(const std::string& cause) {
    throw InvalidArgument(
        "the snapshot does not fit this stream: {}\n  hint: restore it with the same model, axis and chunk", cause);
  }

  static Tensor counter(int64_t count) { return Tensor::of<std::int32_t>({1}, {static_cast<std::int32_t>(count)}); }

  const Tensor& last_value(size_t output) const {
    return sequence_.steps == restored_steps_ ? restored_[output] : request_.output(output);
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
    sizes[*axis] = std::max<int64_t>(0, sequence_.ends[output] - sequence_.first_slot(output, sequence_.steps));
    if (!result || result.shape() != sizes || result.owner().use_count() > 1) {
      result = Tensor(compiled_.outputs()[output].type, sizes);
    }
  }

  void count_filler() {
    for (size_t i = 0; i < sequence_.queues.size(); ++i) {
      const std::string& state = schedule_.inputs[i].filler_state;
      if (!state.empty()) request_.set_state(state, counter(sequence_.filler(i)));
    }
  }

  /// Gathers each output's real slots, up to its entry in Sequence::ends.
  const std::vector<Tensor>& run(int64_t steps, bool is_ending) {
    sequence_.phase = Phase::failed;
    for (size_t i = 0; i < results_.size(); ++i) make_room(i);
    for (const int64_t first_step = sequence_.steps; sequence_.steps < first_step + steps; ++sequence_.steps) {
      for (FrameQueue& queue : sequence_.queues) queue.next_chunk();
      if (is_ending) count_filler();
      request_.infer();
      for (size_t i = 0; i < results_.size(); ++i) {
        const StreamPort& output = schedule_.info.outputs[i];
        const int64_t first = sequence_.first_slot(i, sequence_.steps);
        const int64_t count = std::min(sequence_.ends[i], (sequence_.steps + 1) * output.frames) - first;
        if (!output.axis || count <= 0) continue;
        copy_frames(request_.output(i), first - sequence_.steps * output.frames, results_[i],
                    first - sequence_.first_slot(i, first_step), count, *output.axis);
      }
    }
    sequence_.phase = Phase::open;
    return results_;
  }

  std::shared_ptr<const StreamingModel::Impl> form_;
  const stream::Schedule& schedule_;
  CompiledModel compiled_;
  Request request_;
  Sequence sequence_;

  // By output.
  std::vector<Ints> output_sizes_;
  std::vector<Tensor> results_;
  /// Those without a time axis, as a snapshot had them after `restored_steps_` steps.
  std::vector<Tensor> restored_;
  int64_t restored_steps_ = 0;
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
