#pragma once

#include <map>
#include <memory>

#include "base/block_pool.h"
#include "base/integers.h"

namespace brink {

/// The part of an arena that lies in a device's own memory.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;
  virtual void release() = 0;
};

/// A request's working memory, which its blocks use in turn. Nothing in it lasts from one run to the next.
class Arena {
 public:
  /// At least that many bytes. Growing may move them.
  std::byte* reserve(int64_t bytes) {
    if (bytes > used_ || !memory_) grow(bytes);
    return memory_.get();
  }

  void release();

  /// What it can give without allocating.
  int64_t capacity() const { return capacity_; }
  /// For what binding keeps.
  BlockPool& pool() { return pool_; }
  /// Null until that device fills it in.
  std::unique_ptr<DeviceMemory>& device_memory(const void* device) { return device_memory_[device]; }

 private:
  void grow(int64_t bytes);

  std::shared_ptr<std::byte> memory_;
  int64_t used_ = 0;
  int64_t capacity_ = 0;
  BlockPool pool_;
  std::map<const void*, std::unique_ptr<DeviceMemory>> device_memory_;
};

}  // namespace brink
