#pragma once

#include "execute/arena.h"
#include "execute/gpu/context.h"

namespace brink::gpu {

/// Numbered buffers that only grow. A request has one pool for the temporaries of all its blocks on a device.
class BufferPool final : public DeviceMemory {
 public:
  explicit BufferPool(Context& context) : context_(&context) {}

  /// Growing loses the contents. `purpose` gives what completes "for ..." in an error.
  template <class Purpose>
  const Buffer& reserve(size_t index, int64_t bytes, const Purpose& purpose) {
    if (index >= slots_.size()) slots_.resize(index + 1);
    Slot& slot = slots_[index];
    if (slot.buffer && bytes <= slot.bytes) return *slot.buffer;
    ++generation_;
    bytes_ -= slot.bytes;
    slot = {};  // The old buffer and the new are never held together.
    slot = {context_->allocate(bytes, purpose()), bytes};
    bytes_ += bytes;
    return *slot.buffer;
  }

  void release() override {
    slots_.clear();
    bytes_ = 0;
    ++generation_;
  }

  int64_t bytes() const { return bytes_; }
  /// What reserve() gave holds for as long as this stays the same.
  std::uint64_t generation() const { return generation_; }

 private:
  struct Slot {
    SharedBuffer buffer;
    int64_t bytes = 0;
  };

  Context* context_;
  std::vector<Slot> slots_;
  int64_t bytes_ = 0;
  std::uint64_t generation_ = 0;
};

}  // namespace brink::gpu
