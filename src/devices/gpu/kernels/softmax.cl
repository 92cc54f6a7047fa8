KERNEL(GROUP, 1) softmax(global const real* x, global real* y, Lines p) {
  BEGIN_LINE;
  x += offset_of(&p.x, &line);
  y += offset_of(&p.y, &line);
  float largest;
  float sum;
  OVER_LINE(largest, kLargest, ELEMENT(i));
  OVER_LINE(sum, kSum, exp(ELEMENT(i) - largest));
  const float log_sum = log(sum);
  FOR_OWN(i) {
    const float shifted = ELEMENT(i) - largest;
    store(p.function ? shifted - log_sum : divide1(exp(shifted), sum), y + i * p.y_step);
  }
}
