// Local response normalisation. Axis 0 is the channel.

KERNEL(GROUP, 1) response_norm(global const real* x, global real* y, ResponseNorm p) {
  if (get_global_id(0) >= p.space.items) return;
  const Point point = locate(&p.space, get_global_id(0));
  x += offset_of(&p.x, &point);
  float squares = 0;
  const int last = min(p.size / 2, p.space.sizes[0] - 1 - point.at[0]);
  for (int i = -min((p.size - 1) / 2, point.at[0]); i <= last; ++i) {
    const float neighbour = load(x + i * p.x.strides[0]);
    squares += neighbour * neighbour;
  }
  store(load(x) / pow(p.bias + p.alpha * squares / p.size, p.beta), y + offset_of(&p.y, &point));
}
