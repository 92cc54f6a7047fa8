#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "base/small_vector.h"

namespace brink {

/// A kernel's name in the counters, put together without allocating.
class Label {
 public:
  Label() = default;
  /// From texts, integers and other labels.
  template <class... Parts>
    requires(sizeof...(Parts) > 1)
  explicit Label(const Parts&... parts) {
    (append(parts), ...);
  }
  Label(std::string_view text) { append(text); }  // NOLINT(google-explicit-constructor)
  Label(const char* text) { append(text); }       // NOLINT(google-explicit-constructor)

  std::string_view text() const { return {text_.data(), text_.size()}; }

 private:
  void append(std::string_view part) { text_.insert(text_.end(), part.begin(), part.end()); }
  void append(const char* part) { append(std::string_view(part)); }
  void append(const std::string& part) { append(std::string_view(part)); }
  void append(const Label& part) { append(part.text()); }
  void append(std::int64_t number) {
    char digits[20];
    append(std::string_view(digits, std::to_chars(digits, std::end(digits), number).ptr));
  }

  SmallVector<char, 40> text_;
};

}  // namespace brink
