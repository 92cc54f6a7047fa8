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

/// Fills the buffer unless the input ends first, and returns how many bytes it got.
size_t read_fully(std::span<std::byte> buffer) {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = ::read(STDIN_FILENO, buffer.data() + done, buffer.size() - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw IoError("the standard input cannot be read: {}", std::strerror(errno));
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return done;
}

}  // namespace

Tensor frames_of(const Tensor& tensor, size_t axis, int64_t first, int64_t count) {
  Ints shape = tensor.shape();
  shape[axis] = std::clamp<int64_t>(shape[axis] - first, 0, count);
  Tensor part(tensor.type(), shape);
  copy_frames(tensor, first, part, 0, shape[axis], axis);
  return part;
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

FrameReader::FrameReader(ElementType type, Ints chunk, size_t axis, Samples samples)
    : type_(type), chunk_(std::move(chunk)), axis_(axis), samples_(samples) {
  if (product(chunk_) == 0) throw InvalidArgument("a frame of {} is empty, so none can be read", chunk_);
}

Tensor FrameReader::read() {
  if (has_ended_) return {};
  Tensor stored(stored_type(type_, samples_), {chunk_[axis_], product(chunk_) / chunk_[axis_]});
  const size_t frame_bytes = stored.size_bytes() / static_cast<size_t>(chunk_[axis_]);
  const size_t bytes = read_fully({stored.data(), stored.size_bytes()});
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

bool write_frames(const Tensor& frames, size_t axis, Samples samples) {
  const std::span shape(frames.shape());
  Tensor stored = with_axes_swapped(frames, product(shape.first(axis)), shape[axis], {frames.size()});
  if (samples == Samples::s16 && is_float(stored.type())) {
    stored = converted(stored, ElementType::f32).clone();
    for (float& sample : stored.values<float>()) {
      sample = std::clamp(std::round(sample * kFullScale16), -kFullScale16, kFullScale16 - 1);
    }
  }
  stored = converted(stored, stored_type(frames.type(), samples));
  for (size_t done = 0; done < stored.size_bytes();) {
    const ssize_t count = ::write(STDOUT_FILENO, stored.data() + done, stored.size_bytes() - done);
    if (count < 0 && errno == EPIPE) return false;
    if (count < 0 && errno != EINTR) throw IoError("the standard output cannot be written: {}", std::strerror(errno));
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace brink::cli
