#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace brink::gpu {

/// 64 bits that tell contents apart, the same in every run. It guards against accidents, not against forgery.
inline std::uint64_t digest(std::string_view bytes) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const auto mixed = [](std::uint64_t value) {
    value *= kGoldenRatio;
    return value ^ (value >> 32);
  };
  std::uint64_t state = mixed(bytes.size() + 1);
  std::uint64_t word = 0;
  for (; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    state = mixed(state ^ mixed(word));
  }
  for (const char byte : bytes) state = mixed(state ^ mixed(static_cast<unsigned char>(byte)));
  return mixed(state);
}

}  // namespace brink::gpu
