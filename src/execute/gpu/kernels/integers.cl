// Elements whose type is an argument, and how a kernel reports bad data.

/// Of a type that is not an integer, this gives the bits.
HELPER long load_integer(global const void* p, int type, int at) {
  switch (type) {
    case kI8: return ((global const char*)p)[at];
    case kU8: return ((global const uchar*)p)[at];
    case kBoolean: return ((global const uchar*)p)[at] != 0;
    case kI16: return ((global const short*)p)[at];
    case kF16:
    case kBf16:
    case kU16: return ((global const ushort*)p)[at];
    case kI32: return ((global const int*)p)[at];
    case kF32:
    case kU32: return ((global const uint*)p)[at];
    default: return ((global const long*)p)[at];
  }
}

/// `fault` is one more than the place of the message that the host is to raise. The earliest one wins.
HELPER void report(global uint* faults, int fault) { atomic_min(faults, (uint)fault); }
