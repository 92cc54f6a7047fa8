#pragma once

#include <span>

#include "base/threads/thread_pool.h"
#include "execute/binding/view.h"
#include "execute/cpu/pooled_function.h"

namespace brink {
class Journal;
}

namespace brink::cpu {

/// What an action is given when it runs.
struct Frame {
  std::byte* const* buffers;
  ThreadPool& pool;
  /// For the actions that overwrite a state.
  Journal* journal = nullptr;

  template <class T = float>
  T* at(Address address) const {
    return address ? reinterpret_cast<T*>(buffers[address.buffer] + address.bytes) : nullptr;
  }
};

using Action = PooledFunction<void(const Frame&)>;

}  // namespace brink::cpu
