#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/block_pool.h"

// Copying all the inline room, used or not, is what makes a copy quick.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace brink {

/// A std::vector that holds up to kInline elements within itself, and more in a block of the BlockPool. Shapes and
/// strides are these, so that working with them allocates nothing. Moving one may move its elements.
template <class T, std::size_t kInline>
class SmallVector {
 public:
  using value_type = T;
  using size_type = std::size_t;
  using difference_type = std::ptrdiff_t;
  using reference = T&;
  using const_reference = const T&;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): that would fill the storage with zeros.
  explicit SmallVector(size_type count) { resize(count); }
  SmallVector(size_type count, const T& value) { resize(count, value); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.end()); }
  SmallVector(const std::vector<T>& items) {  // NOLINT(google-explicit-constructor)
    append(items.begin(), items.end());
  }
  SmallVector(const SmallVector& other) { copy(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { drop(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    clear();
    copy(other);
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    drop();
    take(other);
    return *this;
  }

  operator std::vector<T>() const { return std::vector<T>(begin(), end()); }  // NOLINT(google-explicit-constructor)

  size_type size() const { return size_; }
  size_type capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }

  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  auto rbegin() { return std::reverse_iterator(end()); }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() { return std::reverse_iterator(begin()); }
  auto rend() const { return std::reverse_iterator(begin()); }

  T& operator[](size_type index) { return data_[asserted(index)]; }
  const T& operator[](size_type index) const { return data_[asserted(index)]; }
  T& at(size_type index) { return data_[checked(index)]; }
  const T& at(size_type index) const { return data_[checked(index)]; }
  T& front() { return (*this)[0]; }
  const T& front() const { return (*this)[0]; }
  T& back() { return (*this)[size_ - 1]; }
  const T& back() const { return (*this)[size_ - 1]; }

  void reserve(size_type count) {
    if (count > capacity_) grow(count);
  }

  // These take their value by copy, since it may be one of the elements.
  void resize(size_type count, T value = T()) {
    if (count <= size_) return shrink(count);
    reserve(count);
    std::uninitialized_fill(end(), data_ + count, value);
    size_ = count;
  }

  void assign(size_type count, T value) {
    clear();
    resize(count, std::move(value));
  }

  template <std::forward_iterator Iterator>
  void assign(Iterator first, Iterator last) {
    *this = SmallVector(first, last);
  }

  void push_back(T value) {
    reserve(size_ + 1);
    new (end()) T(std::move(value));
    ++size_;
  }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    push_back(T(std::forward<Args>(args)...));
    return back();
  }

  void pop_back() { shrink(asserted(size_ - 1)); }
  void clear() { shrink(0); }

  /// The items may not be this vector's own.
  template <std::forward_iterator Iterator>
  T* insert(const T* position, Iterator first, Iterator last) {
    return rotated_in(position, [&] { append(first, last); });
  }
  T* insert(const T* position, std::initializer_list<T> items) { return insert(position, items.begin(), items.end()); }
  T* insert(const T* position, T value) { return insert(position, 1, std::move(value)); }
  T* insert(const T* position, size_type count, T value) {
    return rotated_in(position, [&] { resize(size_ + count, std::move(value)); });
  }

  T* erase(const T* first, const T* last) {
    T* const gap = data_ + (first - data_);
    if (first != last) shrink(std::move(gap + (last - first), end(), gap) - data_);
    return gap;
  }
  T* erase(const T* position) { return erase(position, position + 1); }

  template <class Test>
  friend void erase_if(SmallVector& items, const Test& test) {
    items.erase(std::remove_if(items.begin(), items.end(), test), items.end());
  }

  friend void erase(SmallVector& items, const T& value) {
    items.erase(std::remove(items.begin(), items.end(), value), items.end());
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_type i = 0; i < a.size_; ++i) {
      if (!(a.data_[i] == b.data_[i])) return false;
    }
    return true;
  }

  friend auto operator<=>(const SmallVector& a, const SmallVector& b)
    requires std::three_way_comparable<T>
  {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  static constexpr bool kIsPlain = std::is_trivially_copyable_v<T>;

  T* storage() { return reinterpret_cast<T*>(storage_); }
  bool is_inline() const { return capacity_ == kInline; }

  size_type checked(size_type index) const {
    if (index >= size_) throw std::out_of_range("an index is past the end of a list");
    return index;
  }

  size_type asserted(size_type index) const {
#ifdef _GLIBCXX_ASSERTIONS
    if (index >= size_) std::abort();
#endif
    return index;
  }

  void shrink(size_type count) {
    std::destroy(data_ + count, end());
    size_ = count;
  }

  [[gnu::noinline]] void grow(size_type count) {
    if (count > PTRDIFF_MAX / (sizeof storage_ / kInline)) throw std::length_error("a list is too long");
    const size_type capacity = std::max(count, 2 * capacity_);
    T* const larger = PoolAllocator<T>().allocate(capacity);
    const size_type size = size_;
    std::uninitialized_move(begin(), end(), larger);
    drop();
    data_ = larger;
    size_ = size;
    capacity_ = capacity;
  }

  template <class Iterator>
  void append(Iterator first, Iterator last) {
    reserve(size_ + std::distance(first, last));
    for (; first != last; ++first, ++size_) new (end()) T(*first);
  }

  template <class Append>
  T* rotated_in(const T* position, const Append& append_items) {
    const difference_type index = position - data_;
    const size_type old_size = size_;
    append_items();
    std::rotate(data_ + index, data_ + old_size, end());
    return data_ + index;
  }

  /// Into an empty vector. A copy of a fixed size is a few instructions, where one of any size is a call.
  void copy(const SmallVector& other) {
    if constexpr (kIsPlain) {
      if (other.is_inline()) {
        std::memcpy(static_cast<void*>(data_), other.data_, sizeof storage_);
        size_ = other.size_;
        return;
      }
    }
    append(other.begin(), other.end());
  }

  /// Into a vector that has neither elements nor a block.
  void take(SmallVector& other) {
    if (!other.is_inline()) {
      data_ = std::exchange(other.data_, other.storage());
      capacity_ = std::exchange(other.capacity_, kInline);
      size_ = std::exchange(other.size_, 0);
      return;
    }
    if constexpr (kIsPlain) {
      std::memcpy(storage_, other.storage_, sizeof storage_);
    } else {
      std::uninitialized_move(other.begin(), other.end(), data_);
    }
    size_ = other.size_;
    other.clear();
  }

  void drop() {
    clear();
    if (is_inline()) return;
    BlockPool::free(std::exchange(data_, storage()));
    capacity_ = kInline;
  }

  T* data_ = storage();
  size_type size_ = 0;
  size_type capacity_ = kInline;
  alignas(T) std::byte storage_[kInline * sizeof(T)];  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
};

}  // namespace brink

#pragma GCC diagnostic pop
