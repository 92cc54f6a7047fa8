#pragma once

#include <functional>
#include <span>

#include "base/threads/thread_pool.h"
#include "devices/common/view.h"

namespace brink::cpu {

/// What an action is given when it runs.
struct Frame {
  std::byte* const* buffers;
  ThreadPool& pool;

  template <class T = float>
  T* at(Address address) const {
    return address ? reinterpret_cast<T*>(buffers[address.buffer] + address.bytes) : nullptr;
  }
};

using Action = std::function<void(const Frame&)>;

}  // namespace brink::cpu
