// One work-item to a line.

KERNEL(GROUP, 1) running_sum(global const real* x, global real* y, Lines p) {
  BEGIN_LINE;
  x += offset_of(&p.x, &line);
  y += offset_of(&p.y, &line);
  // Kahan's summation, since a long line would drift in f32.
  float total = 0;
  float lost = 0;
  FOR_OWN(i) {
    const float term = ELEMENT(i) - lost;
    const float next = total + term;
    lost = isfinite(next) ? (next - total) - term : 0.0f;
    store(p.exclusive ? total : next, y + i * p.y_step);
    total = next;
  }
}
