#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace brink {

/// Keeps the small blocks that a request frees as it binds to new sizes, and hands them out again, so that binding
/// soon stops calling the system's allocator. Every block is an allocation of its own, and may be freed anywhere.
class BlockPool {
 public:
  BlockPool() = default;
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool() { release(); }

  /// While it lives, this thread's blocks come from the pool and go to it.
  class Scope {
   public:
    explicit Scope(BlockPool& pool);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    BlockPool* outer_;
  };

  /// Aligned as operator new aligns. Outside a scope these are operator new and operator delete.
  static void* allocate(std::size_t bytes);
  static void free(void* block) noexcept;

  /// If it has run short since the last call, lays in spare blocks: other sizes may choose kernels that need more.
  void stock_up();
  void release();

 private:
  struct Header;

  /// Class k has blocks of 2^k bytes or more. Larger ones than 1 MiB are not kept.
  static constexpr std::size_t kClasses = 21;

  struct Class {
    Header* spare = nullptr;
    std::size_t spare_count = 0;
    std::size_t made = 0;
  };

  static Header* make(std::size_t bytes);
  Header* take(std::size_t bytes);
  void keep(Header* block);

  std::array<Class, kClasses> classes_ = {};
  bool ran_short_ = false;
};

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class Other>
  PoolAllocator(const PoolAllocator<Other>&) {}  // NOLINT(google-explicit-constructor)

  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
  T* allocate(std::size_t count) { return static_cast<T*>(BlockPool::allocate(count * sizeof(T))); }
  void deallocate(T* block, std::size_t) { BlockPool::free(block); }
  bool operator==(const PoolAllocator&) const = default;
};

template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace brink
