#include "stream/frames.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/errors.h"
#include "base/frames.h"
#include "base/numbers.h"
#include "console.h"
#include "data/sound.h"

namespace brink::cli {
namespace {

constexpr float kFullScale16 = 32768;

ElementType stored_type(ElementType type, Samples samples) {
  if (samples == Samples::native) return type;
  const ElementType stored = samples == Samples::f32 ? ElementType::f32 : ElementType::i16;
  if (!is_float(type) && type != stored) {
    throw InvalidArgument("--raw is for tensors of floats, not of {}\n  hint: without it, data passes as it is", type);
  }
  return stored;
}

/// [outer, inner, rest] to [inner, outer, rest], under a new shape. It moves time to the front, or back.
Tensor with_axes_swapped(const Tensor& tensor, int64_t outer, int64_t inner, Ints shape) {
  if (outer == 1 || inner == 1 || tensor.size() == 0) return tensor.reshaped(std::move(shape));
  Tensor result(tensor.type(), std::move(shape));
  const size_t bytes = tensor.size_bytes() / static_cast<size_t>(outer * inner);
  for (int64_t i = 0; i < outer; ++i) {
    for (int64_t j = 0; j < inner; ++j) {
      std::memcpy(result.data() + (j * outer + i) * bytes, tensor.data() + (i * inner + j) * bytes, bytes);
    }
  }
  return result;
}

}  // namespace

Ints without_axis(Ints shape, size_t axis) {
  shape.erase(shape.begin() + static_cast<std::ptrdiff_t>(axis));
  return shape;
}

Tensor joined(const std::vector<Tensor>& pieces, size_t axis) {
  Ints shape = pieces.front().shape();
  shape[axis] = 0;
  for (const Tensor& piece : pieces) shape[axis] += piece.shape()[axis];
  Tensor whole(pieces.front().type(), shape);
  int64_t done = 0;
  for (const Tensor& piece : pieces) {
    copy_frames(piece, 0, whole, done, piece.shape()[axis], axis);
    done += piece.shape()[axis];
  }
  return whole;
}

ChunkReader::ChunkReader(LongInput input, size_t axis, int64_t chunk)
    : input_(std::move(input)), axis_(axis), chunk_(chunk) {}

Tensor ChunkReader::read() {
  if (!part_ || place_ >= part_.shape()[axis_]) {
    const int64_t frame_bytes = product(without_axis(input_.shape, axis_)) * static_cast<int64_t>(size_of(input_.type));
    const int64_t most = round_up(ceil_div(kPartBytes, std::max<int64_t>(1, frame_bytes)), chunk_);
    const int64_t count = std::min(most, input_.shape[axis_] - next_part_);
    part_ = input_.frames(axis_, next_part_, count);
    next_part_ += count;
    place_ = 0;
  }
  return frames_of(part_, axis_, std::exchange(place_, place_ + chunk_), chunk_);
}

FrameReader::FrameReader(ElementType type, Ints chunk, size_t axis, Samples samples)
    : type_(type),
      chunk_(std::move(chunk)),
      axis_(axis),
      samples_(samples),
      input_(STDIN_FILENO, "the standard input") {
  if (product(chunk_) == 0) throw InvalidArgument("a frame of {} is empty, so none can be read", chunk_);
}

Tensor FrameReader::read() {
  if (has_ended_) return {};
  Tensor stored(stored_type(type_, samples_), {chunk_[axis_], product(chunk_) / chunk_[axis_]});
  const size_t frame_bytes = stored.size_bytes() / static_cast<size_t>(chunk_[axis_]);
  const size_t bytes = input_.read({stored.data(), stored.size_bytes()});
  start_.append(reinterpret_cast<const char*>(stored.data()), std::min(bytes, kWavMagicBytes - start_.size()));
  if (is_wav(start_)) {
    throw InvalidArgument(
        "the standard input is a WAV file, where raw frames are expected\n  hint: have its source write raw samples, "
        "as `arecord -t raw` does, or give the file with -i");
  }
  has_ended_ = bytes < stored.size_bytes();
  if (bytes % frame_bytes != 0) {
    warn("the standard input ends {} bytes into a frame of {}, which is left out", bytes % frame_bytes, frame_bytes);
  }
  Ints shape = chunk_;
  shape[axis_] = static_cast<int64_t>(bytes / frame_bytes);
  if (shape[axis_] == 0) return {};
  if (has_ended_) stored = frames_of(stored, 0, 0, shape[axis_]);

  if (samples_ == Samples::s16 && is_float(type_)) {
    stored = converted(stored, ElementType::f32);
    for (float& sample : stored.values<float>()) sample /= kFullScale16;
  }
  return with_axes_swapped(converted(stored, type_), shape[axis_], product(std::span(shape).first(axis_)), shape);
}

bool FrameWriter::write(const Tensor& frames) {
  const std::span shape(frames.shape());
  Tensor stored = with_axes_swapped(frames, product(shape.first(axis_)), shape[axis_], {frames.size()});
  if (samples_ == Samples::s16 && is_float(stored.type())) {
    stored = converted(stored, ElementType::f32).clone();
    for (float& sample : stored.values<float>()) {
      if (!(std::abs(sample) <= 1) && !std::exchange(has_clipped_, true)) {
        warn("--raw s16 holds -1 to 1, so the sample {} and others like it are clipped\n  hint: --raw f32 keeps them",
             sample);
      }
      sample = std::clamp(std::round(sample * kFullScale16), -kFullScale16, kFullScale16 - 1);
    }
  }
  stored = converted(stored, stored_type(frames.type(), samples_));
  for (size_t done = 0; done < stored.size_bytes();) {
    const ssize_t count = ::write(STDOUT_FILENO, stored.data() + done, stored.size_bytes() - done);
    if (count < 0 && errno == EPIPE) return false;
    if (count < 0 && errno != EINTR) throw IoError("the standard output cannot be written: {}", std::strerror(errno));
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace brink::cli
