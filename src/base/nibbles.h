#pragma once

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// How bytes hold a tensor of 4-bit integers: in row-major order, two to a byte, the first in the low half.
struct Nibbles {
  /// The codes 0 to 15 stand for themselves; for 0 to 7 and -8 to -1; or for -8 to 7.
  enum class Coding : std::uint8_t { plain, twos_complement, offset };

  Ints shape;
  Coding coding = Coding::plain;

  /// The narrowest type that holds one.
  ElementType type() const { return coding == Coding::plain ? ElementType::u8 : ElementType::i8; }
  // An integer is (code ^ flip()) - offset().
  int flip() const { return coding == Coding::twos_complement ? 8 : 0; }
  int offset() const { return coding == Coding::plain ? 0 : 8; }
  int level(const std::byte* bytes, int64_t index) const {
    return ((static_cast<int>(bytes[index >> 1]) >> (index & 1) * 4 & 15) ^ flip()) - offset();
  }
  /// With a byte for each.
  Tensor unpacked(const Tensor& bytes) const;
  /// The same integers in two's complement if they are signed, which is how files have them.
  Tensor standard_codes(const Tensor& bytes) const;

  bool operator==(const Nibbles&) const = default;
};

/// A list of bytes with the low four bits of each element of a tensor of i8 or u8.
Tensor packed_nibbles(const Tensor& levels);

}  // namespace brink
