#pragma once

#include "brink/stream.h"

namespace brink {

/// Several sequences that share each inference of a streaming model, so that its weights are read once for all of them.
/// Callers join and leave at any time. Each has its own position, and gets what a Stream of its own would give.
/// Use it from one thread at a time.
class StreamBatch {
 public:
  /// Names a caller from join() until leave(). None is used twice.
  enum class Caller : std::int64_t {};

  /// Compiles the form for `capacity` callers. A step costs the same however many of them take part.
  StreamBatch(const StreamingModel& form, std::int64_t capacity, std::string_view device = "CPU",
              const CompileOptions& options = {});
  StreamBatch(StreamBatch&& other) noexcept;
  StreamBatch& operator=(StreamBatch&& other) noexcept;
  ~StreamBatch();

  std::int64_t capacity() const;
  /// The callers that have joined and not left.
  std::int64_t size() const;
  /// What runs each step, for its device and its notices.
  const CompiledModel& compiled() const;

  /// Starts a sequence. Throws if the batch is full.
  Caller join();
  /// Frees the caller's place, and drops whatever it has not pulled.
  void leave(Caller caller);

  /// Takes what Stream::push() does, but only queues it. Push for every caller that has frames, and then pull.
  void push(Caller caller, std::span<const Tensor> inputs);
  /// For a model with one input.
  void push(Caller caller, const Tensor& input) { push(caller, std::span(&input, 1)); }
  /// Runs the steps for which the caller's frames are there, and returns the frames of each output that are ready.
  /// Every other caller with a chunk waiting takes part in those steps, and its results wait for its own pull().
  ///
  /// If a step fails on one caller's data, only that caller's pull() or flush() throws.
  std::vector<Tensor> pull(Caller caller);
  /// Ends the caller's sequence, and returns the rest of each output, as Stream::flush() does.
  std::vector<Tensor> flush(Caller caller);
  /// Starts another sequence for the caller. Needed after flush(), and after a failure.
  void reset(Caller caller);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace brink
