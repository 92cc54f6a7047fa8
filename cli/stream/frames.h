#pragma once

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink::cli {

/// A copy of the frames from `first` on, as many of `count` as there are.
Tensor frames_of(const Tensor& tensor, size_t axis, int64_t first, int64_t count);
/// The pieces, which differ in no other size, end to end. There is at least one.
Tensor joined(const std::vector<Tensor>& pieces, size_t axis);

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
  bool has_ended_ = false;
};

/// Writes frames to the standard output at once. False if its reader has gone.
bool write_frames(const Tensor& frames, size_t axis, Samples samples);

}  // namespace brink::cli
