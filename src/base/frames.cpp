#include "base/frames.h"

#include <cstring>

namespace brink {

void copy_frames(const Tensor& from, int64_t from_frame, Tensor& to, int64_t to_frame, int64_t count, size_t axis) {
  if (count == 0) return;
  const std::span sizes(from.shape());
  const int64_t lines = product(sizes.first(axis));
  const int64_t frame_bytes = product(sizes.subspan(axis + 1)) * static_cast<int64_t>(size_of(from.type()));
  if (count == sizes[axis] && count == to.shape()[axis]) {
    std::memcpy(to.data(), from.data(), from.size_bytes());
    return;
  }
  for (int64_t line = 0; line < lines; ++line) {
    std::memcpy(to.data() + (line * to.shape()[axis] + to_frame) * frame_bytes,
                from.data() + (line * sizes[axis] + from_frame) * frame_bytes,
                static_cast<size_t>(count * frame_bytes));
  }
}

}  // namespace brink
