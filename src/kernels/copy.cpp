#include "kernels/copy.h"

#include <algorithm>
#include <cstring>

namespace brink::kernels {
namespace {

using std::int64_t;

/// Four floats. Every 64-bit processor has vectors this wide, so this file needs no dispatch.
using Quad = float __attribute__((vector_size(16)));

Quad load_quad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof quad);
  return quad;
}

void store_quad(float* to, Quad quad) { std::memcpy(to, &quad, sizeof quad); }

template <size_t kBytes>
void copy_elements(const std::byte* from, std::byte* to, CopyAxis outer, CopyAxis inner) {
  constexpr auto kStep = static_cast<int64_t>(kBytes);
  if (inner.size < 4 && outer.size > inner.size) std::swap(inner, outer);
  // Blocks of the inner axis keep the lines that a transposition reads in L1.
  constexpr int64_t kBlock = 128;
  for (int64_t first = 0; first < inner.size; first += kBlock) {
    const int64_t end = std::min(inner.size, first + kBlock);
    for (int64_t o = 0; o < outer.size; ++o) {
      const std::byte* source = from + o * outer.from_step * kStep;
      std::byte* target = to + o * outer.to_step * kStep;
      for (int64_t i = first; i < end; ++i)
        std::memcpy(target + i * inner.to_step * kStep, source + i * inner.from_step * kStep, kBytes);
    }
  }
}

void transpose_4x4(const float* from, int64_t from_step, float* to, int64_t to_step) {
  const auto row = [&](int64_t index) { return load_quad(from + index * from_step); };
  const Quad low_01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
  const Quad high_01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
  const Quad low_23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
  const Quad high_23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
  store_quad(to, __builtin_shufflevector(low_01, low_23, 0, 1, 4, 5));
  store_quad(to + to_step, __builtin_shufflevector(low_01, low_23, 2, 3, 6, 7));
  store_quad(to + 2 * to_step, __builtin_shufflevector(high_01, high_23, 0, 1, 4, 5));
  store_quad(to + 3 * to_step, __builtin_shufflevector(high_01, high_23, 2, 3, 6, 7));
}

/// Both axes are at least 4 long. The last square of each steps back to stay whole.
void transpose(const float* from, float* to, CopyAxis outer, CopyAxis inner) {
  constexpr int64_t kBlock = 16;
  for (int64_t first = 0; first < inner.size; first += kBlock) {
    for (int64_t next_o = 0; next_o < outer.size; next_o += 4) {
      const int64_t o = std::min(next_o, outer.size - 4);
      for (int64_t next_i = first; next_i < std::min(inner.size, first + kBlock); next_i += 4) {
        const int64_t i = std::min(next_i, inner.size - 4);
        transpose_4x4(from + i * inner.from_step + o, inner.from_step, to + o * outer.to_step + i, outer.to_step);
      }
    }
  }
}

/// Rows of at least four floats, from every other one: a channel shuffle, or a slice with a step of two.
void copy_alternate(const float* from, float* to, CopyAxis outer, int64_t length) {
  for (int64_t o = 0; o < outer.size; ++o, from += outer.from_step, to += outer.to_step) {
    for (int64_t next = 0; next < length; next += 4) {
      const int64_t i = std::min(next, length - 4);
      // The second load overlaps the first, so as to end on the last float that is wanted.
      store_quad(to + i, __builtin_shufflevector(load_quad(from + 2 * i), load_quad(from + 2 * i + 3), 0, 2, 5, 7));
    }
  }
}

/// Rows of at least 16 bytes. Short ones are not worth a call to memcpy.
void copy_rows(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t rows, int64_t bytes) {
  for (; rows > 0; --rows, from += from_step, to += to_step) {
    if (bytes > 128) {
      std::memcpy(to, from, bytes);
      continue;
    }
    for (int64_t i = 0; i < bytes - 16; i += 16) std::memcpy(to + i, from + i, 16);
    std::memcpy(to + bytes - 16, from + bytes - 16, 16);
  }
}

}  // namespace

void copy_plane(const std::byte* from, std::byte* to, size_t element_bytes, CopyAxis outer, CopyAxis inner) {
  const auto bytes = static_cast<int64_t>(element_bytes);
  if (inner.from_step == 1 && inner.to_step == 1 && inner.size * bytes >= 16) {
    copy_rows(from, outer.from_step * bytes, to, outer.to_step * bytes, outer.size, inner.size * bytes);
  } else if (bytes == 4 && inner.from_step == 2 && inner.to_step == 1 && inner.size >= 4) {
    copy_alternate(reinterpret_cast<const float*>(from), reinterpret_cast<float*>(to), outer, inner.size);
  } else if (bytes == 1 && inner.from_step == 0 && inner.to_step == 1) {
    for (int64_t o = 0; o < outer.size; ++o) std::fill_n(to + o * outer.to_step, inner.size, from[o * outer.from_step]);
  } else if (bytes == 4 && outer.from_step == 1 && inner.to_step == 1 && std::min(outer.size, inner.size) >= 4) {
    transpose(reinterpret_cast<const float*>(from), reinterpret_cast<float*>(to), outer, inner);
  } else {
    const auto copy = bytes == 4   ? copy_elements<4>
                      : bytes == 8 ? copy_elements<8>
                      : bytes == 2 ? copy_elements<2>
                                   : copy_elements<1>;
    copy(from, to, outer, inner);
  }
}

}  // namespace brink::kernels
