#include "base/nibbles.h"

namespace brink {

Tensor Nibbles::unpacked(const Tensor& bytes) const {
  Tensor levels(type(), shape);
  std::byte* to = levels.data();
  for (int64_t i = 0, count = levels.size(); i < count; ++i) to[i] = static_cast<std::byte>(level(bytes.data(), i));
  return levels;
}

Tensor Nibbles::standard_codes(const Tensor& bytes) const {
  if (coding != Coding::offset) return bytes;
  Tensor codes = bytes.clone();
  for (std::uint8_t& pair : codes.values<std::uint8_t>()) pair ^= 0x88;
  return codes;
}

Tensor packed_nibbles(const Tensor& levels) {
  Tensor bytes(ElementType::u8, {ceil_div(levels.size(), 2)});
  std::byte* to = bytes.data();
  const std::byte* from = levels.data();
  for (int64_t i = 0, count = levels.size(); i < count; ++i) to[i >> 1] |= (from[i] & std::byte{15}) << (i & 1) * 4;
  return bytes;
}

}  // namespace brink
