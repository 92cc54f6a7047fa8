#include "stream/recording.h"

#include <algorithm>
#include <cstring>

#include "base/errors.h"
#include "base/frames.h"
#include "data/disk_file.h"
#include "stream/frames.h"

namespace brink::cli {

/// Frames in blocks of one shape: the full ones in a file, and the last in memory.
class Recording::Track {
 public:
  Track(const Tensor& like, size_t axis, std::string target) : axis_(axis), target_(std::move(target)) {
    Ints shape = like.shape();
    shape[axis] = 1;
    const int64_t frame_bytes = product(shape) * static_cast<int64_t>(size_of(like.type()));
    shape[axis] = ceil_div(kPartBytes, std::max<int64_t>(1, frame_bytes));
    block_ = Tensor(like.type(), shape);
  }

  ElementType type() const { return block_.type(); }
  int64_t frames() const { return frames_; }
  Ints shape() const {
    Ints shape = block_.shape();
    shape[axis_] = frames_;
    return shape;
  }

  bool accepts(const Tensor& tensor) const {
    for (size_t axis = 0; axis < std::min(tensor.rank(), block_.rank()); ++axis) {
      if (axis != axis_ && tensor.shape()[axis] != block_.shape()[axis]) return false;
    }
    return tensor.rank() == block_.rank();
  }

  void append(const Tensor& tensor) {
    for (int64_t done = 0, count = 0; done < tensor.shape()[axis_]; done += count) {
      const int64_t place = frames_ % block_frames();
      count = std::min(tensor.shape()[axis_] - done, block_frames() - place);
      copy_frames(tensor, done, block_, place, count, axis_);
      if (place + count == block_frames()) {
        if (!file_) file_ = DiskFile::scratch(target_);
        file_->append({reinterpret_cast<const char*>(block_.data()), block_.size_bytes()});
      }
      frames_ += count;
    }
  }

  Tensor elements(int64_t first, int64_t count) const {
    Tensor part(type(), {count});
    const size_t width = size_of(type());
    const int64_t inner = product(std::span(block_.shape()).subspan(axis_ + 1));
    // The axes before time make lines, of which each block holds a run.
    const int64_t line = frames_ * inner;
    const int64_t run = block_frames() * inner;
    for (int64_t done = 0, step = 0; done < count; done += step) {
      const int64_t place = (first + done) % line;
      step = std::min({count - done, line - place, run - place % run});
      const int64_t block = place / run;
      const size_t offset = ((first + done) / line * run + place % run) * width;
      const std::span to(reinterpret_cast<char*>(part.data()) + done * width, step * width);
      if (block < frames_ / block_frames()) {
        file_->read(block * block_.size_bytes() + offset, to);
      } else {
        std::memcpy(to.data(), block_.data() + offset, to.size());
      }
    }
    return part;
  }

 private:
  int64_t block_frames() const { return block_.shape()[axis_]; }

  size_t axis_;
  std::string target_;
  Tensor block_;
  std::optional<DiskFile> file_;
  int64_t frames_ = 0;
};

Recording::Recording(std::vector<StreamPort> ports, bool has_steps, std::string target)
    : ports_(std::move(ports)),
      has_steps_(has_steps),
      target_(std::move(target)),
      tracks_(ports_.size()),
      latest_(ports_.size()) {}

void Recording::add(std::span<const Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const StreamPort& port = ports_[i];
    const Tensor& tensor = tensors[i];
    if (!tensor) continue;
    if (!port.axis) {
      latest_[i] = tensor;
    } else if (port.is_answer_so_far) {
      const int64_t answers = tensor.shape()[0];
      if (answers > 0) latest_[i] = frames_of(tensor, 0, answers - 1, 1).reshaped(without_axis(tensor.shape(), 0));
    } else {
      if (!tracks_[i]) tracks_[i] = std::make_shared<Track>(tensor, *port.axis, target_);
      if (!tracks_[i]->accepts(tensor)) {
        throw InvalidArgument("output '{}' changes from {} to {}, so its steps do not make one array", port.name,
                              type_text(tensor.type(), tracks_[i]->shape()), tensor);
      }
      tracks_[i]->append(tensor);
    }
  }
}

bool Recording::has_results() const {
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (tracks_[i] ? tracks_[i]->frames() == 0 : !latest_[i]) return false;
  }
  return true;
}

std::vector<LongOutput> Recording::result() const {
  std::vector<LongOutput> outputs;
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (const std::shared_ptr<Track>& track = tracks_[i]) {
      outputs.push_back(
          {track->type(), track->shape(), std::bind_front(&Track::elements, track), ports_[i].axis, has_steps_});
    } else if (latest_[i]) {
      outputs.push_back(LongOutput::of(latest_[i]));
    } else {
      throw InvalidArgument("the input is too short to give '{}' a value", ports_[i].name);
    }
  }
  return outputs;
}

}  // namespace brink::cli
