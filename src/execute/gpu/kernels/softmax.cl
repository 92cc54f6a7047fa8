KERNEL(GROUP, 1) softmax(global const real* x, global real* y, Lines p) {
  BEGIN_LINE;
  x += offset_of(&p.x, &line);
  y += offset_of(&p.y, &line);
  float largest;
  float sum;
  OVER_LINE(largest, kLargest, ELEMENT(i));
  // LogSoftmax sums the terms that are 1 apart from the rest. A confident line's result would else round to 0.
  float ties;
  OVER_LINE(ties, kSum, p.function && ELEMENT(i) - largest == 0 ? 1.0f : 0.0f);
  OVER_LINE(sum, kSum, p.function && ELEMENT(i) - largest == 0 ? 0.0f : exp(ELEMENT(i) - largest));
  const float log_sum = log1p(ties - 1 + sum);
  FOR_OWN(i) {
    const float shifted = ELEMENT(i) - largest;
    store(p.function ? shifted - log_sum : divide1(exp(shifted), sum), y + i * p.y_step);
  }
}
