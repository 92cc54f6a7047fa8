#pragma once

#include "kernels/elementwise.h"
#include "kernels/integer/levels.h"

namespace brink::kernels {

/// `rows` rows of `length` elements.
struct RowPairs {
  const std::byte* input = nullptr;
  int64_t input_step = 0;
  std::byte* output = nullptr;
  int64_t output_step = 0;
  int64_t rows = 1;
  int64_t length = 0;
};

/// To another scale or type, or to f32.
void requantize(Isa isa, const RowPairs& data, const Levels& from, const Rounding& to);
/// From f32, by a true division as QuantizeLinear defines it.
void quantize(Isa isa, const RowPairs& data, float scale, const Rounding& to);
/// The same levels in a type that is at least as wide. They are moved by retyping_offset().
void retype(Isa isa, const RowPairs& data, ElementType from, ElementType to);
constexpr std::int32_t retyping_offset(ElementType from, ElementType to) {
  return is_byte(from) == is_byte(to) ? sign_offset(from) - sign_offset(to) : sign_offset(from);
}
/// `table` has an entry of the type `to` for each value of `from`, from the lowest up.
void look_up(Isa isa, const RowPairs& data, ElementType from, const std::byte* table, ElementType to);

/// output = a op b, over `rows` rows of `length` elements. There is no division.
struct IntegerBinary {
  struct Operand {
    const std::byte* data = nullptr;
    int64_t row_step = 0;
    /// One value stands for the whole row.
    bool repeated = false;
    /// In a product, and as a slope, b has its own scale and not that over the result's.
    Levels levels;
  };

  Arithmetic arithmetic = Arithmetic::add;
  Operand a;
  Operand b;
  std::byte* output = nullptr;
  int64_t output_step = 0;
  int64_t rows = 1;
  int64_t length = 0;
  Rounding rounding;
};

void integer_binary(Isa isa, const IntegerBinary& problem);

}  // namespace brink::kernels
