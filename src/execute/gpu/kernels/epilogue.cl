// Activations, and the end that most kernels share. The function is an argument, so that one program serves many
// layers. FUNCTIONS says how many are compiled in, since the rarer ones cost registers and build time:
//   0  piecewise polynomials    1  also those made of exp, erf and sqrt    2  all

#if FUNCTIONS >= 2
static float rare_function(int function, float x, float alpha) {
  switch (function) {
    case kSign: return x > 0 ? 1.0f : x < 0 ? -1.0f : x;
    case kFloor: return floor(x);
    case kCeil: return ceil(x);
    case kRound: return rint(x);
    case kLog: return log(x);
    case kSin: return sin(x);
    case kCos: return cos(x);
    case kTan: return tan(x);
    case kAsin: return asin(x);
    case kAcos: return acos(x);
    case kAtan: return atan(x);
    case kSinh: return sinh(x);
    case kCosh: return cosh(x);
    case kAsinh: return asinh(x);
    case kAcosh: return acosh(x);
    case kAtanh: return atanh(x);
    case kSoftplus: return (x < 0 ? 0.0f : x) + log1p(exp(-fabs(x)));
    case kSoftsign: return x / (1 + fabs(x));
    default: return x < 0 ? alpha * expm1(x / alpha) : x;
  }
}
#endif

HELPER floatv clipped(floatv x, float low, float high) {
  x = x < low ? (floatv)(low) : x;
  return x > high ? (floatv)(high) : x;
}

HELPER floatv activate(floatv x, const Activation* f) {
  const floatv zero = 0.0f;
  switch (f->function) {
    case kNoActivation: return x;
    case kRelu: return x < zero ? zero : x;
    case kClip: return clipped(x, f->alpha, f->beta);
    case kLeakyRelu: return x < zero ? f->alpha * x : x;
    case kHardSigmoid: return clipped(f->alpha * x + f->beta, 0, 1);
    case kHardSwish: return x * clipped(x * (1.0f / 6) + 0.5f, 0, 1);
    case kThresholdedRelu: return x > f->alpha ? x : zero;
    case kAbs: return fabs(x);
    case kNeg: return -x;
#if FUNCTIONS >= 1
    case kReciprocal: return divide(1.0f, x);
    case kSqrt: return root(x);
    case kExp: return exp(x);
    case kTanh: return tanh(x);
    case kSigmoid: return logistic(x);
    case kSwish: return x * logistic(f->alpha * x);
    case kGeluTanh: return x * logistic(1.5957691216f * (x + 0.044715f * x * x * x));
    case kErf:
    case kGelu: {
      const floatv y = erf(f->function == kErf ? x : x * M_SQRT1_2_F);
      return f->function == kErf ? y : 0.5f * x * (1.0f + y);
    }
    case kElu:
    case kSelu: return (f->function == kSelu ? f->beta : 1.0f) * (x < zero ? f->alpha * expm1(x) : x);
    case kMish: {
      // tanh(log(1 + e)) is n / (n + 2), which is 1 in f32 long before e overflows.
      const floatv e = exp(fmin(x, 20.0f));
      const floatv n = e * (e + 2.0f);
      return x * (n / (n + 2.0f));
    }
#endif
  }
#if FUNCTIONS >= 2
  float lanes[WIDTH];
  vstorev(x, 0, lanes);
  NO_UNROLL for (int lane = 0; lane < WIDTH; ++lane) lanes[lane] = rare_function(f->function, lanes[lane], f->alpha);
  x = vloadv(0, lanes);
#endif
  return x;
}

#define EPILOGUE_BUFFERS global real *y, global const real *first_addend, global const real *second_addend
#define FINISH(value, point) finish(value, &point, &p.ending, y, first_addend, second_addend)

HELPER void finish(floatv value, const Point* point, const Ending* ending, EPILOGUE_BUFFERS) {
  if (ending->addend_count > 0) value += load_at(first_addend, &ending->addends[0], point);
  if (ending->addend_count > 1) value += load_at(second_addend, &ending->addends[1], point);
  store_at(activate(value, &ending->activation), y, &ending->y, point);
}
