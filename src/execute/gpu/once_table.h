#pragma once

#include <array>
#include <atomic>
#include <forward_list>
#include <mutex>
#include <string>
#include <string_view>

namespace brink::gpu {

/// Values that are made once and then stay. Any number of threads may use it, and only making a value takes a lock.
template <class Value>
class OnceTable {
 public:
  template <class Make>
  const Value& get(std::string_view key, const Make& make) {
    std::atomic<const Entry*>& bucket = buckets_[std::hash<std::string_view>()(key) % buckets_.size()];
    if (const Entry* known = find(bucket, key)) return known->value;
    const std::lock_guard lock(mutex_);
    if (const Entry* known = find(bucket, key)) return known->value;
    entries_.push_front({std::string(key), make(), bucket.load()});
    bucket = &entries_.front();
    return entries_.front().value;
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    const Entry* next;
  };

  static const Entry* find(const Entry* entry, std::string_view key) {
    while (entry != nullptr && entry->key != key) entry = entry->next;
    return entry;
  }

  std::array<std::atomic<const Entry*>, 1024> buckets_ = {};
  std::mutex mutex_;
  std::forward_list<Entry> entries_;
};

}  // namespace brink::gpu
