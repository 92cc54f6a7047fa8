#pragma once

#include "api/stream/stream_frames.h"
#include "brink/stream.h"
#include "transform/stream/streaming.h"

namespace brink {

struct StreamingModel::Impl {
  stream::Schedule schedule;
};

/// Where one sequence stands in a streaming form: what it has been given, and which of its results are real. A Stream
/// has one, and a StreamBatch one for each caller.
struct Sequence {
  enum class Phase : std::uint8_t { open, ended, failed };

  /// `inputs` are the form's. Both must outlive this.
  Sequence(const stream::Schedule& form, const std::vector<TensorInfo>& inputs);

  /// Queues the frames, and returns how many steps are ready. A push that is refused changes nothing.
  int64_t push(std::span<const Tensor> inputs);
  /// Returns how many more steps give every real frame. If the sequence cannot end here, it throws and nothing changes.
  int64_t end();
  void reset();
  void check_open() const;
  void check_push(std::span<const Tensor> inputs) const;

  /// The value of a streamed input's filler state in the coming step.
  int64_t filler(size_t streamed) const;
  /// The first slot of an output that the steps from this one on are to deliver.
  int64_t first_slot(size_t output, int64_t step) const;
  const StreamPort& port(size_t streamed) const { return schedule->info.inputs[schedule->inputs[streamed].index]; }

  const stream::Schedule* schedule;
  const std::vector<TensorInfo>* input_types;
  // By streamed input.
  std::vector<FrameQueue> queues;
  Ints pushed;
  /// By input: the value of one that does not stream.
  std::vector<Tensor> given;
  /// By output: the slot at which those that are known to be real end.
  Ints ends;
  int64_t steps = 0;
  Phase phase = Phase::open;

 private:
  int64_t frames_of(const stream::Length& length) const { return length(pushed[length.input()]); }
  int64_t frames_in(std::span<const Tensor> inputs, size_t streamed) const;
  void check_final_lengths() const;
};

}  // namespace brink
