// Element-wise operators on integers and booleans, and conversions between types. One element to a work-item.

HELPER bool is_real(int type) { return type == kF32 || type == kF16 || type == kBf16; }

HELPER float to_real(long bits, int type) {
  const ushort narrow = bits;
  if (type == kF16) return vload_half(0, (const half*)&narrow);
  return type == kF32 ? as_float((uint)bits) : type == kBf16 ? as_float((uint)bits << 16) : (float)bits;
}

/// The bits of `value` in another type.
HELPER long from_real(float value, int type) {
  const uint bits = as_uint(value);
  if (type == kF32) return bits;
  if (type == kBf16) return isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  if (type == kBoolean) return value != 0;
  if (type != kF16) return isnan(value) ? 0 : value >= 0x1p63f ? LONG_MAX : (long)fmax(value, -0x1p63f);
  ushort narrow;
  vstore_half(value, 0, (half*)&narrow);
  return narrow;
}

HELPER void store_bits(long bits, global void* p, int type, int at) {
  switch (type) {
    case kBoolean: ((global uchar*)p)[at] = bits != 0; break;
    case kI8:
    case kU8: ((global uchar*)p)[at] = bits; break;
    case kF16:
    case kBf16:
    case kI16:
    case kU16: ((global ushort*)p)[at] = bits; break;
    case kF32:
    case kI32:
    case kU32: ((global uint*)p)[at] = bits; break;
    default: ((global long*)p)[at] = bits;
  }
}

#define COMPARE(function, a, b)          \
  (function == kEqual         ? a == b   \
   : function == kLess        ? a < b    \
   : function == kLessOrEqual ? a <= b   \
   : function == kGreater     ? a > b    \
                              : a >= b)

HELPER long integer_unary(const Activation* f, long x) {
  switch (f->function) {
    case kAbs: return abs(x);
    case kNeg: return 0 - (ulong)x;
    case kSign: return x > 0 ? 1 : x < 0 ? -1 : 0;
    case kRelu: return max(x, 0L);
    case kClip: return min(max(x, from_real(f->alpha, kI64)), from_real(f->beta, kI64));
    case kNot: return x == 0;
    default: return ~x;
  }
}

/// Sums and products wrap. The divisor is not zero.
HELPER long integer_binary(int function, long a, long b) {
  switch (function) {
    case kAdd: return (ulong)a + (ulong)b;
    case kSub: return (ulong)a - (ulong)b;
    case kMul: return (ulong)a * (ulong)b;
    case kDiv:
    case kMod:
    case kFmod: {
      const long quotient = b == -1 ? (long)(0 - (ulong)a) : a / b;
      const long rest = (ulong)a - (ulong)quotient * (ulong)b;
      return function == kDiv ? quotient : function == kMod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case kMin: return min(a, b);
    case kMax: return max(a, b);
    case kPrelu: return a < 0 ? (ulong)a * (ulong)b : a;
    case kAnd:
    case kBitwiseAnd: return a & b;
    case kOr:
    case kBitwiseOr: return a | b;
    case kXor:
    case kBitwiseXor: return a ^ b;
    case kShiftLeft: return (ulong)b < 64 ? (ulong)a << b : 0;
    case kShiftRight: return a >> min((ulong)b, 63UL);
    default: return COMPARE(function, a, b);
  }
}

HELPER long quantized(float x, float scale, long zero_point, int type) {
  const int bits = type == kI8 || type == kU8 ? 8 : type == kI16 || type == kU16 ? 16 : 32;
  const long low = type >= kU8 ? 0 : -(1L << (bits - 1));
  const float levels = divide1(x, scale);
  if (isnan(levels)) return low;
  return clamp((long)clamp(rint(levels), -0x1p40f, 0x1p40f) + zero_point, low, low + (1L << bits) - 1);
}

KERNEL(GROUP, 1)
scalar(global void* y, global const void* first, global const void* second, global const void* third,
       global uint* faults, Scalar p) {
  if (get_global_id(0) >= p.space.items) return;
  const Point point = locate(&p.space, get_global_id(0));
  const int type = p.types[0];
  const long a = load_integer(first, p.types[1], offset_of(&p.operands[1], &point));
  long result = a;
  if (p.unary.function != kNoActivation) {
    const float x = to_real(a, p.types[1]);
    result = p.unary.function == kIsNan ? isnan(x) : p.unary.function == kIsInf ? isinf(x) : integer_unary(&p.unary, a);
  } else if (p.function == kFirstOperand) {
    if (type != p.types[1] && (is_real(type) || is_real(p.types[1]))) result = from_real(to_real(a, p.types[1]), type);
  } else {
    const long b = load_integer(second, p.types[2], offset_of(&p.operands[2], &point));
    const long c = load_integer(third, p.types[3], offset_of(&p.operands[3], &point));
    const float real_a = to_real(a, p.types[1]);
    const float real_b = to_real(b, p.types[2]);
    if (p.function == kWhere) {
      result = a ? b : c;
    } else if (p.function == kQuantize) {
      result = quantized(real_a, real_b, c, type);
    } else if (p.function == kDequantize) {
      result = from_real((a - c) * real_b, type);
    } else if (is_real(p.types[1])) {
      result = COMPARE(p.function, real_a, real_b);
    } else if (p.fault != 0 && b == 0) {
      report(faults, p.fault);
    } else {
      result = integer_binary(p.function, a, b);
    }
  }
  store_bits(result, y, type, offset_of(&p.operands[0], &point));
}
