// The best `count` elements of each line, in order, and their positions. Each takes one pass over the line.

/// Orders the elements of a line with no two equal: by value, and then by position. NaN is the largest, but in a
/// search for one extreme it neither beats a number nor is beaten, so there it wins only from the first place.
HELPER ulong key_of(const Lines* p, float value, uint position) {
  const uint bits = isnan(value) ? 0x7FFFFFFF : value == 0 ? 0 : as_uint(value);
  const uint ordered = bits >> 31 ? ~bits : bits | 0x80000000;
  uint rank = p->largest ? ordered : ~ordered;
  if (p->passes_nan && isnan(value)) rank = position == 0 ? 0xFFFFFFFE : 0;
  return upsample(rank, p->last ? position : 0x7FFFFFFF - position);
}

KERNEL(GROUP, 1) select_best(global const real* x, global real* y, global long* positions, Lines p) {
#if TEAM > 1
  local ulong keys[TEAM];
#endif
  BEGIN_LINE;
  x += offset_of(&p.x, &line);
  ulong previous = ULONG_MAX;
  for (int rank = 0; rank < p.count; ++rank) {
    ulong best = 0;
    FOR_OWN(i) {
      const ulong key = key_of(&p, ELEMENT(i), i);
      if (key < previous && key > best) best = key;
    }
#if TEAM > 1
    keys[MEMBER] = best;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TEAM; ++i) best = max(best, keys[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    previous = best;
    if (MEMBER == 0) {
      const int position = p.last ? (uint)best : 0x7FFFFFFF - (uint)best;
      store(ELEMENT(position), y + (offset_of(&p.y, &line) + rank * p.y_step));
      positions[offset_of(&p.positions, &line) + rank * p.positions_step] = position;
    }
  }
}
