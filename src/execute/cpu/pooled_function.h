#pragma once

#include <new>
#include <type_traits>
#include <utility>

#include <memory>
#include <tuple>
#include "base/block_pool.h"

namespace brink::cpu {

template <class Signature>
class PooledFunction;

/// A std::function whose state lies in a block of the BlockPool, and is shared by its copies. Any thread may call it,
/// but only one may copy or destroy it.
template <class... Args>
class PooledFunction<void(Args...)> {
 public:
  PooledFunction() = default;

  template <class Function>
    requires(!std::is_same_v<Function, PooledFunction> && std::is_invocable_v<const Function&, Args...>)
  PooledFunction(Function function) {  // NOLINT(google-explicit-constructor)
    struct Holder : Shared {
      Function held;
    };
    static_assert(alignof(Holder) <= alignof(std::max_align_t));
    const auto destroy = [](Shared* shared) { static_cast<Holder*>(shared)->~Holder(); };
    // Copying what it has captured may throw.
    std::unique_ptr<void, void (*)(void*)> block(BlockPool::allocate(sizeof(Holder)), BlockPool::free);
    shared_ = new (block.get()) Holder{{1, destroy}, std::move(function)};
    std::ignore = block.release();
    call_ = [](const Shared* shared, Args... args) { static_cast<const Holder*>(shared)->held(args...); };
  }

  PooledFunction(const PooledFunction& other) : shared_(other.shared_), call_(other.call_) {
    if (shared_ != nullptr) ++shared_->copies;
  }
  PooledFunction(PooledFunction&& other) noexcept
      : shared_(std::exchange(other.shared_, nullptr)), call_(other.call_) {}

  PooledFunction& operator=(PooledFunction other) noexcept {
    std::swap(shared_, other.shared_);
    call_ = other.call_;
    return *this;
  }

  ~PooledFunction() {
    if (shared_ == nullptr || --shared_->copies > 0) return;
    shared_->destroy(shared_);
    BlockPool::free(shared_);
  }

  explicit operator bool() const { return shared_ != nullptr; }
  void operator()(Args... args) const { call_(shared_, args...); }

 private:
  struct Shared {
    std::size_t copies;
    void (*destroy)(Shared*);
  };

  Shared* shared_ = nullptr;
  void (*call_)(const Shared*, Args...) = nullptr;
};

}  // namespace brink::cpu
