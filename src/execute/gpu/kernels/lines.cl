// What the kernels that go along whole lines share. TEAM work-items take one line: either one, or a whole group.

#define MEMBER (TEAM == 1 ? 0 : (int)get_local_id(0))
#define FOR_OWN(i) for (int i = MEMBER; i < p.length; i += TEAM)
#define ELEMENT(i) load(x + (i) * p.x_step)

#if TEAM == 1
#define BEGIN_LINE                                \
  if (get_global_id(0) >= p.space.items) return;  \
  local float* const shared = 0;                  \
  const Point line = locate(&p.space, get_global_id(0))
#else
#define BEGIN_LINE         \
  local float shared[TEAM]; \
  const Point line = locate(&p.space, get_group_id(0))
#endif

HELPER float joined(int function, float a, float b) {
  if (function == kLargest) return larger(a, b);
  return function == kSmallest ? smaller(a, b) : function == kProduct ? a * b : a + b;
}

/// Joins the values of a team, and gives every member the result.
HELPER float across_team(int function, float value, local float* shared) {
#if TEAM > 1
  shared[MEMBER] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  // In two rounds, which need fewer barriers than a tree.
  if (MEMBER < 8) {
    for (int i = MEMBER + 8; i < TEAM; i += 8) value = joined(function, value, shared[i]);
    shared[MEMBER] = value;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  value = shared[0];
  for (int i = 1; i < 8; ++i) value = joined(function, value, shared[i]);
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  return value;
}

/// Joins `term`, an expression in `i`, over the line. Blocks of 256 keep the rounding error of a long sum small.
#define OVER_LINE(result, function, term)                                                                          \
  {                                                                                                                \
    const float neutral = function == kLargest ? -INFINITY : function == kSmallest ? INFINITY : function == kProduct; \
    result = neutral;                                                                                              \
    for (int first = MEMBER; first < p.length; first += 256 * TEAM) {                                              \
      float block = neutral;                                                                                       \
      const int end = min(p.length, first + 256 * TEAM);                                                           \
      for (int i = first; i < end; i += TEAM) block = joined(function, block, term);                               \
      result = joined(function, result, block);                                                                    \
    }                                                                                                              \
    result = across_team(function, result, shared);                                                                \
  }
