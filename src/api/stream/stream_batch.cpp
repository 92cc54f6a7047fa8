// Each caller has a lane of one request (transform/stream/lanes.h). A step moves the state of every lane, so a caller
// that sits a step out is parked first: its part of the state is copied out, and is put back before its next step. A
// new caller is one that is parked with the initial state. Callers that keep in step copy no state at all.
#include "brink/stream_batch.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "api/model_access.h"
#include "api/stream/sequence.h"
#include "base/errors.h"
#include "base/frames.h"
#include "base/numbers.h"
#include "transform/stream/lanes.h"

namespace brink {
namespace {

constexpr int64_t kMostCallers = 4096;

/// A scalar's lanes make a list.
Tensor with_an_axis(const Tensor& tensor) { return tensor.rank() == 0 ? tensor.reshaped({1}) : tensor; }

void put_lane(const Tensor& own, Tensor& all, size_t axis, size_t lane) {
  const int64_t size = own.rank() == 0 ? 1 : own.shape()[axis];
  copy_frames(with_an_axis(own), 0, all, static_cast<int64_t>(lane) * size, size, axis);
}

void get_lane(const Tensor& all, Tensor& own, size_t axis, size_t lane) {
  Tensor target = with_an_axis(own);
  const int64_t size = target.shape()[axis];
  copy_frames(all, static_cast<int64_t>(lane) * size, target, 0, size, axis);
}

Tensor blank(const TensorInfo& info) { return {info.type, info.static_shape().value()}; }

stream::LaneGraph lanes_for(const Model& form, int64_t capacity) {
  if (capacity < 1 || capacity > kMostCallers) {
    throw InvalidArgument("a batch takes from 1 to {} callers, not {}", kMostCallers, capacity);
  }
  const Graph& graph = ModelAccess::graph(form);
  try {
    for (const State& state : graph.states()) {
      if (!state.growth_axis) continue;
      throw Unsupported(
          "state '{}' grows, so callers at different positions cannot share a step\n  hint: give each caller a stream "
          "of its own; those share the weights too",
          state.name);
    }
    return stream::with_lanes(graph, capacity);
  } catch (const Error& error) {
    throw with_context(error, ModelAccess::path(form));
  }
}

}  // namespace

class StreamBatch::Impl {
 public:
  Impl(const StreamingModel& form, int64_t capacity, std::string_view device, const CompileOptions& options)
      : form_(form),
        schedule_(form.impl_->schedule),
        axes_(lanes_for(form.model(), capacity)),
        compiled_(ModelAccess::with_graph(form.model(), std::exchange(axes_.graph, {})).compile(device, options)),
        request_(compiled_.create_request()),
        lanes_(static_cast<size_t>(capacity)) {
    for (const TensorInfo& input : compiled_.inputs()) {
      inputs_.push_back(blank(input));
      request_.set_input(inputs_.size() - 1, inputs_.back());
    }
    for (const State& state : ModelAccess::graph(form.model()).states()) initial_.push_back(state.initial);
    for (size_t i = 0; i < schedule_.inputs.size(); ++i) fillers_.emplace_back(ElementType::i32, Ints{capacity});
  }

  int64_t capacity() const { return std::ssize(lanes_); }
  int64_t size() const { return std::ranges::count_if(lanes_, &std::optional<Lane>::has_value); }
  const CompiledModel& compiled() const { return compiled_; }

  Caller join() {
    const auto place = std::ranges::find_if_not(lanes_, &std::optional<Lane>::has_value);
    if (place == lanes_.end()) {
      throw InvalidArgument("the batch is full, with {} callers\n  hint: let one leave, or make a larger batch",
                            size());
    }
    Lane lane{Caller{++joined_}, Sequence(schedule_, form_.model().inputs())};
    for (size_t i = 0; i < schedule_.info.outputs.size(); ++i) {
      lane.last.push_back(blank(form_.model().outputs()[i]));
      lane.ready.emplace_back(lane.last.back(), schedule_.info.outputs[i].axis.value_or(0));
    }
    lane.parked = initial_;
    return place->emplace(std::move(lane)).caller;
  }

  void leave(Caller caller) { lanes_[index_of(caller)].reset(); }

  void push(Caller caller, std::span<const Tensor> inputs) {
    Lane& lane = lane_of(caller);
    throw_failure(lane);
    lane.sequence.check_push(inputs);
    std::vector<Tensor> own(inputs.begin(), inputs.end());
    for (size_t i = 0; i < own.size(); ++i) {
      if (schedule_.info.inputs[i].axis || !own[i]) continue;
      own[i] = own[i].clone();
      const Tensor& earlier = lane.sequence.given[i];
      // The frames that wait were pushed with the earlier value.
      if (earlier && !identical(earlier, own[i])) run(lane);
    }
    lane.waiting = lane.sequence.push(own);
  }

  std::vector<Tensor> pull(Caller caller) {
    Lane& lane = lane_of(caller);
    throw_failure(lane);
    lane.sequence.check_open();
    run(lane);
    return take_results(lane);
  }

  std::vector<Tensor> flush(Caller caller) {
    Lane& lane = lane_of(caller);
    if (!lane.is_ending) {
      run(lane);
      lane.waiting = lane.sequence.end();
      lane.sequence.phase = Sequence::Phase::ended;
      lane.is_ending = true;
    }
    run(lane);
    lane.is_ending = false;
    std::vector<Tensor> results = take_results(lane);
    for (size_t i = 0; i < results.size() && lane.sequence.steps > 0; ++i) {
      if (!schedule_.info.outputs[i].axis) results[i] = lane.last[i].clone();
    }
    return results;
  }

  void reset(Caller caller) {
    Lane& lane = lane_of(caller);
    lane.sequence.reset();
    for (FrameQueue& frames : lane.ready) frames.clear();
    lane.parked = initial_;
    lane.waiting = 0;
    lane.has_chunk = lane.is_ending = false;
    lane.failure.reset();
  }

 private:
  struct Lane {
    Caller caller;
    Sequence sequence;
    /// The steps that it is ready for.
    int64_t waiting = 0;
    /// Whether the sequence's queues have already given the chunk for the next step.
    bool has_chunk = false;
    /// From the start of a flush until its results are taken, so that an interrupted one can be called again.
    bool is_ending = false;
    /// By state, while the request does not hold the lane's.
    std::optional<std::vector<Tensor>> parked = {};
    // By output.
    std::vector<Tensor> last = {};
    std::vector<FrameQueue> ready = {};
    /// Not yet thrown to its caller.
    std::optional<Error> failure = {};
  };

  size_t index_of(Caller caller) const {
    const auto found = std::ranges::find_if(lanes_, [&](const auto& lane) { return lane && lane->caller == caller; });
    if (found == lanes_.end())
      throw InvalidArgument("the caller is not in the batch\n  hint: join() gives another place");
    return static_cast<size_t>(found - lanes_.begin());
  }
  Lane& lane_of(Caller caller) { return *lanes_[index_of(caller)]; }

  static void throw_failure(Lane& lane) {
    if (const std::optional<Error> failure = std::exchange(lane.failure, {})) throw Error(*failure);
  }

  std::vector<Tensor> take_results(Lane& lane) const {
    std::vector<Tensor> results(lane.ready.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (schedule_.info.outputs[i].axis) results[i] = lane.ready[i].waiting();
      lane.ready[i].clear();
    }
    return results;
  }

  /// Steps until the lane has no more to do.
  void run(Lane& lane) {
    while (lane.waiting > 0) {
      taking_part_.clear();
      for (size_t index = 0; index < lanes_.size(); ++index) {
        if (lanes_[index] && lanes_[index]->waiting > 0) taking_part_.push_back(index);
      }
      step_or_isolate(taking_part_);
    }
    throw_failure(lane);
  }

  /// A failed inference leaves the state as it was, so each lane can try again by itself.
  void step_or_isolate(std::span<const size_t> indices) {
    try {
      return step(indices);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::cancelled) throw;
      if (indices.size() == 1) {
        Lane& lane = *lanes_[indices[0]];
        lane.failure = error;
        lane.waiting = 0;
        lane.is_ending = false;
        lane.sequence.phase = Sequence::Phase::failed;
        return;
      }
    }
    step_or_isolate(indices.first(indices.size() / 2));
    step_or_isolate(indices.subspan(indices.size() / 2));
  }

  void step(std::span<const size_t> indices) {
    exchange_states(indices);
    for (const size_t index : indices) {
      Lane& lane = *lanes_[index];
      if (std::exchange(lane.has_chunk, true)) continue;
      for (FrameQueue& queue : lane.sequence.queues) queue.next_chunk();
    }
    fill_inputs(indices);
    request_.infer();
    for (const size_t index : indices) gather_results(index);
  }

  void exchange_states(std::span<const size_t> indices) {
    std::vector<size_t> parking;
    std::vector<size_t> resuming;
    for (size_t index = 0; index < lanes_.size(); ++index) {
      const bool takes_part = std::ranges::binary_search(indices, index);
      if (!lanes_[index] || takes_part != lanes_[index]->parked.has_value()) continue;
      if (takes_part || lanes_[index]->sequence.phase == Sequence::Phase::open || lanes_[index]->waiting > 0) {
        (takes_part ? resuming : parking).push_back(index);
      }
    }
    if (parking.empty() && resuming.empty()) return;
    std::vector<std::vector<Tensor>> copies(parking.size());
    for (size_t state = 0; state < initial_.size(); ++state) {
      const std::string& name = compiled_.states()[state].name;
      const size_t axis = axes_.state_axes[state];
      Tensor all = request_.state(name);
      for (size_t i = 0; i < parking.size(); ++i) {
        get_lane(all, copies[i].emplace_back(initial_[state].type(), initial_[state].shape()), axis, parking[i]);
      }
      for (const size_t index : resuming) put_lane((*lanes_[index]->parked)[state], all, axis, index);
      if (!resuming.empty()) request_.set_state(name, all);
    }
    for (size_t i = 0; i < parking.size(); ++i) lanes_[parking[i]]->parked = std::move(copies[i]);
    for (const size_t index : resuming) lanes_[index]->parked.reset();
  }

  /// A lane that sits out gets filler, as a stream does long after its end, so that nothing in it can fail.
  void fill_inputs(std::span<const size_t> indices) {
    for (size_t i = 0; i < schedule_.inputs.size(); ++i) {
      const auto& [input, filler_state] = schedule_.inputs[i];
      if (indices.size() < lanes_.size()) std::memset(inputs_[input].data(), 0, inputs_[input].size_bytes());
      const std::span<std::int32_t> counts = fillers_[i].values<std::int32_t>();
      std::ranges::fill(counts, INT32_MAX);
      for (const size_t index : indices) {
        const Sequence& sequence = lanes_[index]->sequence;
        put_lane(sequence.queues[i].chunk(), inputs_[input], axes_.input_axes[input], index);
        counts[index] = static_cast<std::int32_t>(sequence.filler(i));
      }
      if (!filler_state.empty()) request_.set_state(filler_state, fillers_[i]);
    }
    for (size_t input = 0; input < inputs_.size(); ++input) {
      for (size_t index = 0; index < lanes_.size() && !schedule_.info.inputs[input].axis; ++index) {
        const Lane& giver = *lanes_[std::ranges::binary_search(indices, index) ? index : indices[0]];
        put_lane(giver.sequence.given[input], inputs_[input], axes_.input_axes[input], index);
      }
    }
  }

  void gather_results(size_t index) {
    Lane& lane = *lanes_[index];
    Sequence& sequence = lane.sequence;
    for (size_t i = 0; i < lane.last.size(); ++i) {
      get_lane(request_.output(i), lane.last[i], axes_.output_axes[i], index);
      const StreamPort& output = schedule_.info.outputs[i];
      const int64_t first = sequence.first_slot(i, sequence.steps);
      const int64_t count = std::min(sequence.ends[i], (sequence.steps + 1) * output.frames) - first;
      if (output.axis && count > 0) lane.ready[i].append(lane.last[i], first - sequence.steps * output.frames, count);
    }
    ++sequence.steps;
    --lane.waiting;
    lane.has_chunk = false;
  }

  StreamingModel form_;
  const stream::Schedule& schedule_;
  /// Less its graph.
  stream::LaneGraph axes_;
  CompiledModel compiled_;
  Request request_;
  std::vector<std::optional<Lane>> lanes_;
  int64_t joined_ = 0;
  /// By state, for one lane.
  std::vector<Tensor> initial_;
  /// For all lanes: by input, and by streamed input.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> fillers_;
  std::vector<size_t> taking_part_;
};

StreamBatch::StreamBatch(const StreamingModel& form, int64_t capacity, std::string_view device,
                         const CompileOptions& options)
    : impl_(std::make_unique<Impl>(form, capacity, device, options)) {}
StreamBatch::StreamBatch(StreamBatch&& other) noexcept = default;
StreamBatch& StreamBatch::operator=(StreamBatch&& other) noexcept = default;
StreamBatch::~StreamBatch() = default;

int64_t StreamBatch::capacity() const { return impl_->capacity(); }
int64_t StreamBatch::size() const { return impl_->size(); }
const CompiledModel& StreamBatch::compiled() const { return impl_->compiled(); }
StreamBatch::Caller StreamBatch::join() { return impl_->join(); }
void StreamBatch::leave(Caller caller) { impl_->leave(caller); }
void StreamBatch::push(Caller caller, std::span<const Tensor> inputs) { impl_->push(caller, inputs); }
std::vector<Tensor> StreamBatch::pull(Caller caller) { return impl_->pull(caller); }
std::vector<Tensor> StreamBatch::flush(Caller caller) { return impl_->flush(caller); }
void StreamBatch::reset(Caller caller) { impl_->reset(caller); }

}  // namespace brink
