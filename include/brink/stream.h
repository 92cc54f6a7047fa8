#pragma once

#include "brink/model.h"
#include "brink/stream_info.h"

namespace brink {

/// The streaming form of a model that was written for a whole sequence. It never changes, and copies are cheap.
class StreamingModel {
 public:
  /// Throws if the model cannot stream exactly, naming every node in the way, or if the chunk does not fit its strides.
  StreamingModel(const Model& whole, const StreamOptions& options);

  /// An ordinary model with state, which takes one chunk in each inference. Compile it for a Stream, or save it.
  const Model& model() const { return model_; }
  const StreamInfo& info() const;

 private:
  friend class Stream;
  friend class StreamBatch;
  struct Impl;

  std::shared_ptr<const Impl> impl_;
  Model model_;
};

/// One sequence on its way through a streaming model. Joined, the results of push() and flush() are what the model
/// gives on the whole sequence. Use it from one thread at a time; any number of streams may share one CompiledModel.
class Stream {
 public:
  /// `compiled` is form.model(), compiled for any device.
  Stream(const StreamingModel& form, const CompiledModel& compiled);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// Takes one tensor for each input: any number of frames of a streamed input, and the whole of any other. A default
  /// Tensor brings no frames, or leaves the other input as it was.
  ///
  /// Returns the frames of each output that have become ready, which may be none. The reference lasts until the next
  /// call; to keep a result, copy the Tensor. Pushes of one size, a multiple of the chunk, soon allocate nothing.
  const std::vector<Tensor>& push(std::span<const Tensor> inputs);
  /// For a model with one input.
  const std::vector<Tensor>& push(const Tensor& input) { return push(std::span(&input, 1)); }

  /// Ends the sequence, and returns the rest of each output. Only now does an output without a time axis get its value.
  const std::vector<Tensor>& flush();
  /// Starts another sequence. Needed after flush(), and after an inference has failed.
  void reset();

  /// A copy of all that the stream remembers: its state, its position, and the frames that wait for their chunk.
  std::map<std::string, Tensor> snapshot() const;
  /// Goes on from the snapshot of a stream with the same model and options, on any device. If that does not fit, it
  /// throws and the stream is as it was.
  void restore(const std::map<std::string, Tensor>& snapshot);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace brink
