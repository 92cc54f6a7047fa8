// The most that the device can do, for the roofline of the counters.

/// 2 * 16 * WIDTH * rounds operations for each work-item, in enough chains to hide their latency.
KERNEL(GROUP, 1) peak(global float* y, int rounds) {
  floatv sums[16];
  UNROLL for (int i = 0; i < 16; ++i) sums[i] = get_local_id(0) + i;
  const float factor = 1.0f / rounds;
  for (int round = 0; round < rounds; ++round) {
    UNROLL for (int i = 0; i < 16; ++i) sums[i] = sums[i] * factor + 1.0f;
  }
  UNROLL for (int i = 1; i < 16; ++i) sums[0] += sums[i];
  vstorev(sums[0], get_global_id(0), y);
}

KERNEL(GROUP, 1) peak_copy(global const floatv* x, global floatv* y) { y[get_global_id(0)] = x[get_global_id(0)]; }
