#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace brink::formats {

/// A protocol buffer message, built field by field.
class Encoder {
 public:
  /// The bytes that open() adds for a field numbered below 16.
  static constexpr std::uint64_t kOpeningBytes = 6;

  Encoder& integer(std::uint32_t number, std::int64_t value);
  Encoder& real(std::uint32_t number, float value);
  Encoder& text(std::uint32_t number, std::string_view value);
  Encoder& message(std::uint32_t number, const Encoder& value) { return text(number, value.bytes()); }
  /// Starts a field whose `length` bytes the caller writes next. The length has a fixed width, so that positions in the
  /// file are known before the lengths in front of them are.
  Encoder& open(std::uint32_t number, std::uint64_t length);

  const std::string& bytes() const { return bytes_; }
  std::uint64_t size() const { return bytes_.size(); }

 private:
  std::string bytes_;
};

}  // namespace brink::formats
