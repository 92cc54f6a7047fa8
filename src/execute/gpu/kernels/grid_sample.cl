// Nearest or bilinear sampling of an image. A work-item takes one vector of channels of one point.

HELPER float reflected(float position, float low, float high) {
  if (high <= low) return low;
  const float folded = fmod(fabs(position - low), 2 * (high - low));
  return low + fmin(folded, 2 * (high - low) - folded);
}

typedef struct {
  /// Negative for a tap that reads nothing.
  int index;
  float weight;
} GridTap;

/// Tap 0 or 1 along one axis.
HELPER GridTap grid_tap(const GridSample* p, float coordinate, int size, int tap) {
  const float last = size - 1;
  const float margin = p->align_corners ? 0.0f : 0.5f;
  const float position = (coordinate + 1) / 2 * (last + 2 * margin) - margin;
  const bool reflects = p->padding == kReflection;
  const float fraction = isinf(position) ? 0.0f : position - floor(position);
  float index = floor(position) + tap;
  if (p->nearest) index = rint(position);
  if (reflects) index = reflected(index, -margin, last + margin);
  if (p->padding != kZeros) index = index < 0 ? 0.0f : index > last ? last : index;
  const float weight = p->nearest ? 1.0f : tap ? fraction : 1 - fraction;
  const GridTap result = {index >= 0 && index <= last ? (int)index : -1, weight};
  return result;
}

KERNEL(GROUP, 1) grid_sample(global const real* x, global const real* grid, global real* y, GridSample p) {
  if (get_global_id(0) >= p.space.items) return;
  const Point point = locate(&p.space, get_global_id(0));
  Point start = point;
  start.at[0] = 0;
  grid += offset_of(&p.grid, &start);

  floatv sum = 0.0f;
  NO_UNROLL for (int corner = 0; corner < (p.nearest ? 1 : 4); ++corner) {
    const GridTap across = grid_tap(&p, load(grid), p.input[0], corner % 2);
    const GridTap down = grid_tap(&p, load(grid + p.grid.strides[0]), p.input[1], corner / 2);
    Point source = point;
    source.at[1] = across.index;
    source.at[2] = down.index;
    if (across.index >= 0 && down.index >= 0) sum += across.weight * down.weight * load_at(x, &p.x, &source);
  }
  store_at(sum, y, &p.y, &point);
}
