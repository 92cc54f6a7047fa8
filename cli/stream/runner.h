#pragma once

#include "base/latencies.h"
#include "brink/stream.h"

namespace brink::cli {

/// Feeds a model one chunk at a time, and times it. A model with state of its own looks like a stream whose tensors all
/// have a leading axis of steps.
class Runner {
 public:
  /// For a whole-sequence model.
  Runner(const StreamingModel& form, CompiledModel compiled);
  /// For a model with state.
  explicit Runner(CompiledModel compiled);

  const StreamInfo& info() const { return info_; }
  const CompiledModel& model() const { return compiled_; }
  const Latencies& step_times() const { return step_times_; }

  /// Takes at most a chunk of each input; otherwise as Stream::push().
  std::vector<Tensor> push(std::span<const Tensor> inputs);
  /// An output with nothing left may be a default Tensor.
  std::vector<Tensor> flush();

 private:
  std::vector<Tensor> step(std::span<const Tensor> inputs);

  CompiledModel compiled_;
  StreamInfo info_;
  std::optional<Stream> stream_;
  std::optional<Request> request_;
  Latencies step_times_;
};

}  // namespace brink::cli
