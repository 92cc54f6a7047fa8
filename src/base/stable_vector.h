#pragma once

#include <compare>
#include <iterator>
#include <stdexcept>
#include <vector>

namespace brink {

/// A list that only grows, and whose elements never move. A std::deque would give each large element a block of its
/// own, and a walk over a long one would miss the cache at every step.
template <class T>
class StableVector {
 public:
  class Iterator {
   public:
    using iterator_category = std::random_access_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = const T*;
    using reference = const T&;

    Iterator() = default;
    Iterator(const StableVector* list, difference_type index) : list_(list), index_(index) {}

    const T& operator*() const { return (*list_)[index_]; }
    const T* operator->() const { return &**this; }
    const T& operator[](difference_type offset) const { return *(*this + offset); }

    Iterator& operator+=(difference_type offset) { return *this = *this + offset; }
    Iterator& operator-=(difference_type offset) { return *this += -offset; }
    Iterator& operator++() { return *this += 1; }
    Iterator& operator--() { return *this -= 1; }
    Iterator operator++(int) { return ++*this - 1; }
    Iterator operator--(int) { return --*this + 1; }
    friend Iterator operator+(Iterator at, difference_type offset) { return {at.list_, at.index_ + offset}; }
    friend Iterator operator+(difference_type offset, Iterator at) { return at + offset; }
    friend Iterator operator-(Iterator at, difference_type offset) { return at + -offset; }
    friend difference_type operator-(Iterator a, Iterator b) { return a.index_ - b.index_; }
    friend bool operator==(Iterator a, Iterator b) { return a.index_ == b.index_; }
    friend auto operator<=>(Iterator a, Iterator b) { return a.index_ <=> b.index_; }

   private:
    const StableVector* list_ = nullptr;
    difference_type index_ = 0;
  };

  StableVector() = default;
  StableVector(const StableVector& other) {
    for (const T& item : other) push_back(item);
  }
  StableVector(StableVector&&) noexcept = default;
  StableVector& operator=(const StableVector& other) { return *this = StableVector(other); }
  StableVector& operator=(StableVector&&) noexcept = default;
  ~StableVector() = default;

  size_t size() const { return empty() ? 0 : (chunks_.size() - 1) * kChunk + chunks_.back().size(); }
  bool empty() const { return chunks_.empty(); }

  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, static_cast<std::ptrdiff_t>(size())}; }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }

  const T& operator[](size_t index) const { return chunks_[index / kChunk][index % kChunk]; }
  const T& at(size_t index) const { return chunks_.at(index / kChunk).at(index % kChunk); }
  T& at(size_t index) { return chunks_.at(index / kChunk).at(index % kChunk); }
  const T& front() const { return (*this)[0]; }
  const T& back() const { return chunks_.back().back(); }

  T& push_back(T item) {
    if (empty() || chunks_.back().size() == kChunk) chunks_.emplace_back().reserve(kChunk);
    return chunks_.back().emplace_back(std::move(item));
  }

 private:
  static constexpr size_t kChunk = 32;

  std::vector<std::vector<T>> chunks_;
};

}  // namespace brink
