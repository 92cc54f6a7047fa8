#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/errors.h"

// Fields of binary files.
namespace brink::cli {

/// Throws InvalidArgument if the range is not inside `bytes`.
inline std::string_view part_of(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw InvalidArgument("it is cut short or damaged: expected {} bytes at offset {} of {}", size, offset,
                          bytes.size());
  }
  return bytes.substr(offset, size);
}

inline std::uint64_t big_endian(std::string_view bytes, std::uint64_t offset, size_t size) {
  std::uint64_t value = 0;
  for (const unsigned char byte : part_of(bytes, offset, size)) value = value << 8 | byte;
  return value;
}

inline std::uint64_t little_endian(std::string_view bytes, std::uint64_t offset, size_t size) {
  return __builtin_bswap64(big_endian(bytes, offset, size)) >> (64 - 8 * size);
}

inline void append_little_endian(std::string& bytes, std::uint64_t value, size_t size) {
  for (size_t i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
}

}  // namespace brink::cli
