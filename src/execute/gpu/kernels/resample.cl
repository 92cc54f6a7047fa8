// Blends along two axes at once. Each has a table with the same number of taps for every output position.

KERNEL(GROUP, 1)
resample(global const real* x, global real* y, global const Tap* first, global const Tap* second, Resample p) {
  if (get_global_id(0) >= p.space.items) return;
  const Point point = locate(&p.space, get_global_id(0));
  first += offset_of(&p.tables[0], &point);
  second += offset_of(&p.tables[1], &point);
  x += offset_of(&p.x, &point);

  floatv sum = p.outside;
  if (first->offset != kOutside && second->offset != kOutside) {
    sum = 0.0f;
    for (int i = 0; i < p.taps[0]; ++i) {
      for (int j = 0; j < p.taps[1]; ++j) {
        // A tap that only fills its table must not spread an infinity.
        const float weight = first[i].weight * second[j].weight;
        const int offset = first[i].offset + second[j].offset;
        if (weight != 0) sum += weight * load_lanes(x + offset, p.x.strides[0], point.count);
      }
    }
  }
  store_at(sum, y, &p.y, &point);
}
