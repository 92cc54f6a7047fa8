#pragma once

#include "brink/element_type.h"
#include "kernels/rows.h"

// The integer kernels take tensors of several types, so their pointers and steps are in bytes.
namespace brink::kernels {

/// How a kernel reads a tensor of 8 or 16 bits: as (stored - zero_point) * scale.
struct Levels {
  ElementType type = ElementType::u8;
  std::int32_t zero_point = 0;
  /// The tensor's own scale over that of the result.
  float scale = 1;
};

/// How a kernel stores a result that is in steps of the output's scale: it clamps it, rounds it with ties to even and
/// adds the zero point. For f32 it only clamps.
struct Rounding {
  ElementType type = ElementType::u8;
  std::int32_t zero_point = 0;
  float low = 0;
  float high = 0;
};

constexpr bool is_byte(ElementType type) { return type == ElementType::u8 || type == ElementType::i8; }
constexpr bool is_levels(ElementType type) {
  return is_byte(type) || type == ElementType::u16 || type == ElementType::i16;
}

/// What flipping the top bit adds to a signed value, to make it unsigned.
constexpr std::int32_t sign_offset(ElementType type) {
  return type == ElementType::i8 ? 0x80 : type == ElementType::i16 ? 0x8000 : 0;
}

}  // namespace brink::kernels
