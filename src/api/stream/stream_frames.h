#pragma once

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// Frames that wait: those that have been pushed, on their way to becoming chunks, or results until they are pulled.
class FrameQueue {
 public:
  /// `chunk` has the type and shape of what next_chunk() gives.
  FrameQueue(Tensor chunk, size_t axis) : chunk_(std::move(chunk)), axis_(axis) {}

  /// Whether the tensor is a chunk in all but its number of frames.
  bool accepts(const Tensor& frames) const;
  const Tensor& chunk() const { return chunk_; }
  int64_t size() const { return end_ - begin_; }
  /// A copy of the frames that wait.
  Tensor waiting() const;

  void append(const Tensor& frames) { append(frames, 0, frames.shape()[axis_]); }
  void append(const Tensor& frames, int64_t first, int64_t count);
  /// Moves the oldest frames into chunk(). Zeros make up for any that are missing.
  void next_chunk();
  void clear() { begin_ = end_ = 0; }

 private:
  Tensor chunk_;
  size_t axis_;
  Tensor waiting_;
  int64_t begin_ = 0;
  int64_t end_ = 0;
};

}  // namespace brink
