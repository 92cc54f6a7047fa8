#pragma once

#include "base/threads/thread_pool.h"
#include "kernels/isa.h"
#include "kernels/paired_gemm.h"

namespace brink {

/// What the CPU device's choice of kernels depends on. By default, that of this processor.
struct CpuTraits {
  kernels::Isa isa = kernels::best_isa();
  /// What the bands of a picture must fit in.
  std::int64_t cache_bytes = kernels::level2_cache_bytes();
  std::int64_t most_cached_weight_bytes = kernels::most_cached_weight_bytes();
  bool has_spare_adders = kernels::has_spare_adders();
};

namespace cpu {

/// What the blocks of one compiled model share.
struct Machine {
  CpuTraits traits;
  ThreadPool pool;

  kernels::Isa isa() const { return kernels::without_byte_dot(traits.isa); }
};

}  // namespace cpu
}  // namespace brink
