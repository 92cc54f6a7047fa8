// A function of one or two real tensors, element by element. It is also the copy.

HELPER floatv combine(int function, floatv a, floatv b) {
  switch (function) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return divide(a, b);
    case kMin: return smaller(a, b);
    case kMax: return larger(a, b);
#if FUNCTIONS >= 2
    case kPow: return pow(a, b);
    case kMod:
    case kFmod: {
      const floatv rest = fmod(a, b);
      if (function == kFmod) return rest;
      return rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
    }
#endif
    default: return a < 0.0f ? a * b : a;
  }
}

KERNEL(GROUP, 1) map(global const real* a, global const real* b, EPILOGUE_BUFFERS, Map p) {
  if (get_global_id(0) >= p.space.items) return;
  const Point point = locate(&p.space, get_global_id(0));
  floatv value = load_at(a, &p.a, &point);
  if (p.function != kFirstOperand) value = combine(p.function, value, load_at(b, &p.b, &point));
  FINISH(value, point);
}
