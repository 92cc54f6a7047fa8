#include <algorithm>
#include <bit>
#include <cstring>

#include "base/half.h"
#include "kernels/block_weights.h"

namespace brink::kernels {
namespace {

using Parameters = BlockMatrix::Parameters;

constexpr int64_t kWordTerms = 8;
constexpr std::uint64_t kEachByte = 0x0101010101010101;

template <class T>
T read_as(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void write_as(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof(T));
}

float read_parameter(Parameters type, const std::byte* from) {
  if (type == Parameters::f32) return read_as<float>(from);
  return (type == Parameters::f16 ? f16_to_float : bf16_to_float)(read_as<std::uint16_t>(from));
}

void write_parameter(Parameters type, float value, std::byte* to) {
  if (type == Parameters::f32) return write_as(value, to);
  write_as(type == Parameters::f16 ? to_f16(value) : to_bf16(value), to);
}

float scale_of(const UnpackedBlockMatrix& source, int64_t block, int64_t column) {
  return source.scales[block * source.scale_block_step + column * source.scale_column_step];
}

/// That of the codes, which have no sign.
float zero_point_of(const UnpackedBlockMatrix& source, int64_t block, int64_t column) {
  const int64_t at = block * source.scale_block_step + column * source.scale_column_step;
  return static_cast<float>(source.offset) + (source.zero_points != nullptr ? source.zero_points[at] : 0);
}

template <class Holds>
bool holds_for_all_blocks(const BlockMatrix& matrix, const Holds& holds) {
  for (int64_t column = 0, blocks = ceil_div(matrix.depth, matrix.block); column < matrix.columns; ++column) {
    for (int64_t block = 0; block < blocks; ++block) {
      if (!holds(block, column)) return false;
    }
  }
  return true;
}

/// The codes of up to eight terms, one in each byte.
std::uint64_t codes_from(const UnpackedBlockMatrix& source, int64_t element, int64_t count) {
  const bool are_adjacent = source.term_step == 1 && count >= kWordTerms;
  std::uint64_t codes = 0;
  if (are_adjacent && source.element_bits == 8) {
    codes = read_as<std::uint64_t>(source.data + element);
  } else if (are_adjacent && element % 2 == 0) {
    codes = read_as<std::uint32_t>(source.data + element / 2);
    codes = (codes | codes << 16) & 0x0000FFFF0000FFFF;
    codes = (codes | codes << 8) & 0x00FF00FF00FF00FF;
    codes |= codes << 4;
  } else {
    for (int64_t term = 0; term < std::min(count, kWordTerms); ++term, element += source.term_step) {
      const int64_t bit = element * source.element_bits;
      codes |= std::to_integer<std::uint64_t>(source.data[bit >> 3] >> (bit & 7)) << 8 * term;
    }
  }
  return codes ^ source.flip * kEachByte;
}

/// Calls on_block(block, scale, zero point) and on_word(first term, word, bytes to its second plane) along one column.
template <class Byte, class OnBlock, class OnWord>
void walk_column(const BlockMatrix& matrix, Byte* packed, int64_t column, const OnBlock& on_block,
                 const OnWord& on_word) {
  const int64_t width = lanes(matrix.isa);
  const int64_t lane = column % width;
  const int64_t run = matrix.run();
  const int64_t plane_bytes = run / 2 * width;
  const int64_t row_bytes = matrix.parameter_bytes() * width;
  const int64_t block_terms = matrix.block_runs() * run;
  Byte* at = packed + column / width * matrix.strip_bytes() + 4 * width;
  for (int64_t term = 0, block = 0; term < matrix.depth; ++block) {
    Byte* scale = at + lane * matrix.parameter_bytes();
    on_block(block, scale, matrix.has_zero_points ? scale + row_bytes : nullptr);
    at += matrix.has_zero_points ? 2 * row_bytes : row_bytes;
    for (const int64_t end = std::min(matrix.depth, term + block_terms); term < end; term += run) {
      for (int64_t i = 0; i < run; i += kWordTerms) on_word(term + i, at + i / 2 * width + 4 * lane, plane_bytes);
      at += matrix.planes * plane_bytes;
    }
  }
}

}  // namespace

BlockMatrix with_parameters_for(BlockMatrix sizes, const UnpackedBlockMatrix& source) {
  sizes.zero_point = zero_point_of(source, 0, 0);
  sizes.has_zero_points =
      source.zero_points != nullptr && !holds_for_all_blocks(sizes, [&](int64_t block, int64_t column) {
        return zero_point_of(source, block, column) == sizes.zero_point;
      });
  for (const Parameters type : {Parameters::bf16, Parameters::f16, Parameters::f32}) {
    const auto is_exact = [type](float value) {
      std::byte stored[sizeof(float)];
      write_parameter(type, value, stored);
      return read_parameter(type, stored) == value;
    };
    sizes.parameters = type;
    if (type == Parameters::f32 || holds_for_all_blocks(sizes, [&](int64_t block, int64_t column) {
          return is_exact(scale_of(source, block, column)) &&
                 (!sizes.has_zero_points || is_exact(zero_point_of(source, block, column)));
        }))
      break;
  }
  return sizes;
}

void pack_blocks(const BlockMatrix& matrix, const UnpackedBlockMatrix& source, std::byte* packed) {
  const int64_t width = lanes(matrix.isa);
  for (int64_t column = 0; column < matrix.columns; ++column) {
    std::byte* strip = packed + column / width * matrix.strip_bytes();
    if (column % width == 0) std::fill_n(strip, matrix.strip_bytes(), std::byte{0});
    if (source.bias != nullptr) write_as(source.bias[column], strip + column % width * 4);
    const auto write_block = [&](int64_t block, std::byte* scale, std::byte* zero_point) {
      write_parameter(matrix.parameters, scale_of(source, block, column), scale);
      if (zero_point != nullptr) write_parameter(matrix.parameters, zero_point_of(source, block, column), zero_point);
    };
    const auto write_word = [&](int64_t term, std::byte* word, int64_t plane_bytes) {
      const std::uint64_t codes =
          codes_from(source, term * source.term_step + column * source.column_step, matrix.depth - term);
      for (int64_t plane = 0; plane < matrix.planes; ++plane) {
        const std::uint64_t halves = codes >> 4 * plane & 15 * kEachByte;
        write_as(static_cast<std::uint32_t>(halves | halves >> 28), word + plane * plane_bytes);
      }
    };
    walk_column(matrix, packed, column, write_block, write_word);
  }
}

void unpack_column(const BlockMatrix& matrix, const std::byte* packed, int64_t column, float* output) {
  float scale = 0;
  float zero_point = matrix.zero_point;
  const auto read_block = [&](int64_t, const std::byte* own_scale, const std::byte* own_zero_point) {
    scale = read_parameter(matrix.parameters, own_scale);
    if (own_zero_point != nullptr) zero_point = read_parameter(matrix.parameters, own_zero_point);
  };
  const auto read_word = [&](int64_t term, const std::byte* word, int64_t plane_bytes) {
    const auto low = read_as<std::uint32_t>(word);
    const auto high = matrix.planes > 1 ? read_as<std::uint32_t>(word + plane_bytes) : 0;
    for (int64_t i = 0; i < std::min(kWordTerms, matrix.depth - term); ++i) {
      const int64_t bit = i % 4 * 8 + i / 4 * 4;
      output[term + i] = (static_cast<float>((low >> bit & 15) | (high >> bit & 15) << 4) - zero_point) * scale;
    }
  };
  walk_column(matrix, packed, column, read_block, read_word);
}

}  // namespace brink::kernels
