#include "base/block_pool.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <new>
#include <utility>

namespace brink {
namespace {

thread_local BlockPool* current_pool = nullptr;

constexpr std::size_t kSmallestClass = 6;

}  // namespace

/// Lies before the bytes that the caller gets.
struct alignas(std::max_align_t) BlockPool::Header {
  std::size_t size_class;
  Header* next;
};

BlockPool::Scope::Scope(BlockPool& pool) : outer_(std::exchange(current_pool, &pool)) {}
BlockPool::Scope::~Scope() { current_pool = outer_; }

BlockPool::Header* BlockPool::make(std::size_t bytes) {
  if (bytes > SIZE_MAX - sizeof(Header)) throw std::bad_alloc();
  return new (operator new(sizeof(Header) + bytes)) Header{std::bit_width(bytes | 1) - std::size_t{1}, nullptr};
}

BlockPool::Header* BlockPool::take(std::size_t bytes) {
  const std::size_t least = std::max<std::size_t>(kSmallestClass, std::bit_width(std::max<std::size_t>(bytes, 1) - 1));
  if (least >= kClasses) return make(bytes);
  for (std::size_t index = least; index < kClasses; ++index) {
    Class& sized = classes_[index];
    if (sized.spare == nullptr) continue;
    --sized.spare_count;
    return std::exchange(sized.spare, sized.spare->next);
  }
  ran_short_ = true;
  ++classes_[least].made;
  return make(std::size_t{1} << least);
}

void BlockPool::keep(Header* block) {
  Class& sized = classes_[block->size_class];
  block->next = std::exchange(sized.spare, block);
  ++sized.spare_count;
}

void* BlockPool::allocate(std::size_t bytes) {
  return (current_pool != nullptr ? current_pool->take(bytes) : make(bytes)) + 1;
}

void BlockPool::free(void* block) noexcept {
  Header* header = static_cast<Header*>(block) - 1;
  if (current_pool == nullptr || header->size_class < kSmallestClass || header->size_class >= kClasses) {
    return operator delete(header);
  }
  current_pool->keep(header);
}

void BlockPool::stock_up() {
  constexpr std::size_t kLargestUsualClass = 12;
  if (!std::exchange(ran_short_, false)) return;
  for (std::size_t index = kSmallestClass; index < kClasses; ++index) {
    Class& sized = classes_[index];
    const std::size_t wanted = (sized.made + 1) / 2 + (index <= kLargestUsualClass    ? 8
                                                       : classes_[index - 1].made > 0 ? 1
                                                                                      : 0);
    while (sized.spare_count < wanted) keep(make(std::size_t{1} << index));
  }
}

void BlockPool::release() {
  for (Class& sized : classes_) {
    while (sized.spare != nullptr) operator delete(std::exchange(sized.spare, sized.spare->next));
    sized.spare_count = 0;
  }
}

}  // namespace brink
