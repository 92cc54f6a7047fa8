// One number from each line. SHIFTED is 1 for the logarithm of a sum of exponentials.

HELPER float term_of(int function, float x) {
  return function == kL1 ? fabs(x) : function == kL2 || function == kSumSquare ? x * x : x;
}

KERNEL(GROUP, 1) reduce(global const real* x, global real* y, Lines p) {
  BEGIN_LINE;
  x += offset_of(&p.x, &line);
  float result;
#if SHIFTED
  float largest;
  OVER_LINE(largest, kLargest, ELEMENT(i));
  OVER_LINE(result, kSum, exp(ELEMENT(i) - largest));
  result = isfinite(largest) ? largest + log(result) : largest;
#else
  OVER_LINE(result, p.function, term_of(p.function, ELEMENT(i)));
  if (p.function == kMean) result = divide1(result, p.length);
  if (p.function == kL2) result = root1(result);
  if (p.function == kLogSum) result = log(result);
#endif
  if (MEMBER == 0) store(result, y + offset_of(&p.y, &line));
}
