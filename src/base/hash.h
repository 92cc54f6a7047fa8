#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace brink {

/// Wide enough that equal hashes can stand for equal bytes, unless someone has set out to make them collide.
struct Hash128 {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  auto operator<=>(const Hash128&) const = default;
};

/// XXH3, whose values are the same on every machine and in every version from 0.8.0 on.
Hash128 hash_bytes(std::string_view bytes);
/// 32 hexadecimal digits, as xxh128sum prints them.
std::string to_string(const Hash128& hash);

}  // namespace brink
