#pragma once

#include "base/integers.h"
#include "brink/tensor.h"
#include "data/live_input.h"
#include "data/long_tensors.h"

namespace brink::cli {

Ints without_axis(Ints shape, size_t axis);
/// The pieces, which differ in no other size, end to end. There is at least one.
Tensor joined(const std::vector<Tensor>& pieces, size_t axis);

/// Cuts an input into chunks, and holds only a part of it at a time.
class ChunkReader {
 public:
  ChunkReader(LongInput input, size_t axis, int64_t chunk);

  /// The last chunk may have fewer frames, and those after it have none.
  Tensor read();

 private:
  LongInput input_;
  size_t axis_;
  int64_t chunk_;
  Tensor part_;
  /// In frames: of the input, and of `part_`.
  int64_t next_part_ = 0;
  int64_t place_ = 0;
};

/// How raw data on a pipe is stored.
enum class Samples : std::uint8_t {
  native,  ///< As the tensor's own element type.
  f32,
  s16,  ///< 16-bit sound, which is -1 to 1 in a float tensor.
};

/// Reads whole frames from the standard input. A frame is a tensor's elements at one time, in row-major order.
class FrameReader {
 public:
  /// `chunk` is the shape of the most that one read gives.
  FrameReader(ElementType type, Ints chunk, size_t axis, Samples samples);

  /// Waits for a chunk. Gives less only at the end of the input, and after that a default Tensor.
  Tensor read();

 private:
  ElementType type_;
  Ints chunk_;
  size_t axis_;
  Samples samples_;
  LiveInput input_;
  bool has_ended_ = false;
  /// The first bytes, as many as tell a WAV file.
  std::string start_;
};

/// Writes frames to the standard output at once.
class FrameWriter {
 public:
  FrameWriter(size_t axis, Samples samples) : axis_(axis), samples_(samples) {}

  /// False if the reader has gone.
  bool write(const Tensor& frames);

 private:
  size_t axis_;
  Samples samples_;
  bool has_clipped_ = false;
};

}  // namespace brink::cli
