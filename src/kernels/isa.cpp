#include "kernels/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/errors.h"
#include "kernels/processor.h"
#include "kernels/targets.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64
#include <sys/auxv.h>
#endif

namespace brink::kernels {
namespace {

constexpr std::array<std::string_view, 8> kNames{"scalar", "sse4",      "neon",   "neon_dot",
                                                 "avx2",   "avx2_vnni", "avx512", "avx512_vnni"};

#if HWY_ARCH_X86
/// Neither __builtin_cpu_supports nor cpuinfo has a name for it in Debian 12.
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & (1U << 4)) != 0;
}
#endif

}  // namespace

std::string to_string(Isa isa) { return std::string(kNames[static_cast<size_t>(isa)]); }

// The processor itself is asked, and not cpuinfo, which knows no feature where /proc or /sys is missing.
std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
  if ((HWY_TARGETS & (HWY_SCALAR | HWY_EMU128)) != 0) isas.push_back(Isa::scalar);
  if ((HWY_TARGETS & HWY_NEON) != 0) isas.push_back(Isa::neon);
#if HWY_ARCH_ARM_A64
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) isas.push_back(Isa::neon_dot);
#elif HWY_ARCH_X86
  if (!__builtin_cpu_supports("sse4.2")) return isas;
  if ((HWY_TARGETS & HWY_SSE4) != 0) isas.push_back(Isa::sse4);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) return isas;
  if ((HWY_TARGETS & HWY_AVX2) != 0) {
    isas.push_back(Isa::avx2);
    if (has_avx_vnni()) isas.push_back(Isa::avx2_vnni);
  }
  if ((HWY_TARGETS & HWY_AVX3) != 0 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    isas.push_back(Isa::avx512);
    if (__builtin_cpu_supports("avx512vnni")) isas.push_back(Isa::avx512_vnni);
  }
#endif
  return isas;
}

Isa best_isa() {
  std::vector<Isa> isas = supported_isas();
  const char* setting = std::getenv("BRINK_ISA");
  if (setting == nullptr || trim(setting).empty()) return isas.back();
  const auto* name = std::find(kNames.begin(), kNames.end(), lower_case(trim(setting)));
  if (name == kNames.end()) {
    throw InvalidArgument("BRINK_ISA is '{}', which is no instruction set\n  hint: use one of {}", setting, kNames);
  }
  while (isas.size() > 1 && static_cast<int>(isas.back()) > name - kNames.begin()) isas.pop_back();
  return isas.back();
}

int64_t lanes(Isa isa) {
  if (isa == Isa::scalar) return (HWY_TARGETS & HWY_SCALAR) != 0 ? 1 : 4;
  return isa >= Isa::avx512 ? 16 : isa >= Isa::avx2 ? 8 : 4;
}

int64_t level2_cache_bytes() {
  static const int64_t bytes = [] {
    const int64_t reported = processor().level2_bytes;
    return reported > 0 ? std::clamp<int64_t>(reported, 256 << 10, 2 << 20) : 512 << 10;
  }();
  return bytes;
}

int64_t most_cached_weight_bytes() {
#if defined(__x86_64__)
  if (__builtin_cpu_is("amd") && processor().level3_bytes > 0) return processor().level3_bytes;
#endif
  return INT64_MAX;
}

}  // namespace brink::kernels
