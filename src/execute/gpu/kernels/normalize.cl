// Gives each line mean 0 and variance 1. The variance has a pass of its own, so a large mean costs no digits.

HELPER float squared(float x) { return x * x; }

KERNEL(GROUP, 1) normalize_lines(global const real* x, global real* y, Lines p) {
  BEGIN_LINE;
  x += offset_of(&p.x, &line);
  y += offset_of(&p.y, &line);
  float mean;
  float squares;
  // Measured from the first element, the mean of a constant line is exact.
  const float origin = ELEMENT(0);
  OVER_LINE(mean, kSum, ELEMENT(i) - origin);
  mean = origin + divide1(mean, p.length);
  OVER_LINE(squares, kSum, squared(ELEMENT(i) - mean));
  const float scale = 1 / sqrt(squares / p.length + p.epsilon);
  FOR_OWN(i) store((ELEMENT(i) - mean) * scale, y + i * p.y_step);
}
