#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace brink {

/// What an inference has overwritten in its states, so that one that fails can put it back.
class Journal {
 public:
  /// Called before `place` is written.
  void note(std::span<std::byte> place) {
    earlier_.insert(earlier_.end(), place.begin(), place.end());
    places_.push_back({place, earlier_.size() - place.size()});
  }

  /// The last first, since a place may have been written twice.
  void undo() {
    for (; !places_.empty(); places_.pop_back()) {
      const auto [place, start] = places_.back();
      std::copy_n(earlier_.data() + start, place.size(), place.data());
    }
    clear();
  }

  void clear() {
    places_.clear();
    earlier_.clear();
  }

 private:
  struct Entry {
    std::span<std::byte> place;
    /// In earlier_.
    std::size_t start;
  };

  std::vector<Entry> places_;
  std::vector<std::byte> earlier_;
};

}  // namespace brink
