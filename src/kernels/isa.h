#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace brink::kernels {

using std::int64_t;

/// An instruction set that the kernels are compiled for. Packed weights are valid only for the one that packed them.
enum class Isa : std::uint8_t { scalar, sse4, neon, neon_dot, avx2, avx2_vnni, avx512, avx512_vnni };

/// Whether one instruction multiplies four pairs of bytes and adds them to a sum. Only integer kernels take such a set.
constexpr bool has_byte_dot(Isa isa) {
  return isa == Isa::neon_dot || isa == Isa::avx2_vnni || isa == Isa::avx512_vnni;
}
constexpr Isa without_byte_dot(Isa isa) {
  return has_byte_dot(isa) ? static_cast<Isa>(static_cast<int>(isa) - 1) : isa;
}

std::string to_string(Isa isa);
/// Those that this processor runs, from the narrowest to the widest.
std::vector<Isa> supported_isas();
/// The widest supported one that the environment variable BRINK_ISA allows. Throws if that names none.
Isa best_isa();

/// Floats in a vector.
int64_t lanes(Isa isa);
/// Whether there are 32 vector registers, not 16.
constexpr bool has_32_registers(Isa isa) {
  return without_byte_dot(isa) == Isa::avx512 || without_byte_dot(isa) == Isa::neon;
}

/// Bytes of cache that one core can count on.
int64_t level2_cache_bytes();
/// Weights above this size are best read past the caches, which then keep all else. That has been measured only on
/// AMD's processors, so on the others there is no such size.
int64_t most_cached_weight_bytes();

}  // namespace brink::kernels
