#pragma once

// Chooses Highway's targets. A kernel's file includes this before any Highway header, defines its functions in
// HWY_NAMESPACE, and exports them with BRINK_DISPATCH. The caller names the instruction set, so there is no global
// choice and no need for Highway's library.

// The kernels keep vectors in arrays, which the sizeless vectors of SVE and RVV do not allow.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLE_PCLMUL_AES
#define HWY_IS_DEBUG_BUILD 0

#include <hwy/detect_targets.h>

#include "kernels/isa.h"

namespace brink::kernels {

template <class Function>
Function choose(Isa isa, std::type_identity_t<Function> avx512, std::type_identity_t<Function> avx2,
                std::type_identity_t<Function> neon, std::type_identity_t<Function> sse4, Function scalar) {
  return isa >= Isa::avx512 ? avx512
         : isa >= Isa::avx2 ? avx2
         : isa >= Isa::neon ? neon
         : isa == Isa::sse4 ? sse4
                            : scalar;
}

}  // namespace brink::kernels

#define BRINK_DISPATCH(isa, name)                                                                         \
  choose(isa, HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_NEON(name), HWY_CHOOSE_SSE4(name), \
         HWY_CHOOSE_FALLBACK(name))
