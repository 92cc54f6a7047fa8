#include "api/stream/stream_frames.h"

#include <algorithm>
#include <cstring>

#include "base/frames.h"

namespace brink {

bool FrameQueue::accepts(const Tensor& frames) const {
  if (frames.type() != chunk_.type() || frames.rank() != chunk_.rank()) return false;
  for (size_t axis = 0; axis < chunk_.rank(); ++axis) {
    if (axis != axis_ && frames.shape()[axis] != chunk_.shape()[axis]) return false;
  }
  return true;
}

Tensor FrameQueue::waiting() const {
  Ints sizes = chunk_.shape();
  sizes[axis_] = size();
  Tensor frames(chunk_.type(), std::move(sizes));
  if (size() > 0) copy_frames(waiting_, begin_, frames, 0, size(), axis_);
  return frames;
}

void FrameQueue::append(const Tensor& frames, int64_t first, int64_t count) {
  const int64_t capacity = waiting_ ? waiting_.shape()[axis_] : 0;
  if (end_ + count > capacity) {
    const int64_t kept = size();
    if (kept + count <= capacity && kept <= begin_) {
      copy_frames(waiting_, begin_, waiting_, 0, kept, axis_);
    } else {
      // With room for twice what waits, the frames that next move to the front will not overlap their new place.
      Ints sizes = chunk_.shape();
      sizes[axis_] = std::max(capacity, 2 * kept + count);
      Tensor larger(chunk_.type(), std::move(sizes));
      copy_frames(waiting_, begin_, larger, 0, kept, axis_);
      waiting_ = std::move(larger);
    }
    begin_ = 0;
    end_ = kept;
  }
  copy_frames(frames, first, waiting_, end_, count, axis_);
  end_ += count;
}

void FrameQueue::next_chunk() {
  const int64_t count = std::min(size(), chunk_.shape()[axis_]);
  if (count < chunk_.shape()[axis_]) std::memset(chunk_.data(), 0, chunk_.size_bytes());
  copy_frames(waiting_, begin_, chunk_, 0, count, axis_);
  begin_ += count;
  if (begin_ == end_) clear();
}

}  // namespace brink
