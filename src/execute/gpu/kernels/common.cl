// Comes before every kernel. The host defines:
//   WIDTH    floats in one vector
//   GROUP    work-items in one group, a power of two
//   HALF     1 if real numbers are stored as f16. Arithmetic is always f32, so this needs no extension.
//   DIVIDES_EXACTLY   1 if the driver rounds quotients and square roots correctly

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define HELPER static inline __attribute__((always_inline))
#define KERNEL(x, y) kernel __attribute__((reqd_work_group_size(x, y, 1))) void
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

// A GPU keeps a private array in registers only if every index is known. Wide vectors are for processors, which have a
// stack and would only compile more slowly.
#if WIDTH <= 4
#define FOR_LANES(lane) UNROLL for (int lane = 0; lane < WIDTH; ++lane)
#else
#define FOR_LANES(lane) NO_UNROLL for (int lane = 0; lane < WIDTH; ++lane)
#endif

typedef PASTE(float, WIDTH) floatv;
#define vloadv PASTE(vload, WIDTH)
#define vstorev PASTE(vstore, WIDTH)

#if HALF
#define real half
#define load(p) vload_half(0, p)
#define store(value, p) vstore_half(value, 0, p)
#define load_whole(p) PASTE(vload_half, WIDTH)(0, p)
#define store_whole(value, p) PASTE(vstore_half, WIDTH)(value, 0, p)
#else
#define real float
#define load(p) (*(p))
#define store(value, p) (*(p) = (value))
#define load_whole(p) vloadv(0, p)
#define store_whole(value, p) vstorev(value, 0, p)
#endif

HELPER floatv load_lanes(global const real* p, int stride, int count) {
  if (stride == 1 && count == WIDTH) return load_whole(p);
  if (stride == 0) return (floatv)(load(p));
  float lanes[WIDTH];
  vstorev((floatv)(0.0f), 0, lanes);
  FOR_LANES(lane) {
    if (lane >= count) break;
    lanes[lane] = load(p + lane * stride);
  }
  return vloadv(0, lanes);
}

HELPER void store_lanes(floatv value, global real* p, int stride, int count) {
  if (stride == 1 && count == WIDTH) {
    store_whole(value, p);
    return;
  }
  float lanes[WIDTH];
  vstorev(value, 0, lanes);
  FOR_LANES(lane) {
    if (lane >= count) break;
    store(lanes[lane], p + lane * stride);
  }
}

/// A position, and how many lanes from there on along axis 0 lie inside the tensor.
typedef struct {
  int at[kAxes];
  int count;
} Point;

HELPER Point locate(const Space* space, uint item) {
  Point point;
  UNROLL for (int axis = 0; axis < kAxes; ++axis) {
    const uint size = axis == 0 ? space->runs : space->sizes[axis];
    // Division is slow, and most spaces have one or two axes.
    uint rest = 0;
    if (axis + 1 < space->rank) rest = size == 1 ? item : item / size;
    point.at[axis] = item - rest * size;
    item = rest;
  }
  point.at[0] *= space->lanes;
  point.count = min(space->lanes, space->sizes[0] - point.at[0]);
  return point;
}

HELPER int offset_of(const Operand* operand, const Point* point) {
  int offset = operand->offset;
  UNROLL for (int axis = 0; axis < kAxes; ++axis) offset += point->at[axis] * operand->strides[axis];
  return offset;
}

HELPER floatv load_at(global const real* p, const Operand* operand, const Point* point) {
  return load_lanes(p + offset_of(operand, point), operand->strides[0], point->count);
}

HELPER void store_at(floatv value, global real* p, const Operand* operand, const Point* point) {
  store_lanes(value, p + offset_of(operand, point), operand->strides[0], point->count);
}

// OpenCL lets a quotient or a root be up to three units off. Where the driver offers no better, the exact remainder
// that fma() gives brings it within one, and then picks the nearer of the two neighbours.
#if DIVIDES_EXACTLY
HELPER floatv divide(floatv a, floatv b) { return a / b; }
#define divide1(a, b) ((a) / (b))
#define root sqrt
#define root1 sqrt
#else
#define EXACT_FUNCTIONS(type, divide, root)                                                        \
  HELPER type divide(type a, type b) {                                                             \
    const type rough = a / b;                                                                      \
    const type near = rough + fma(-rough, b, a) / b;                                               \
    const type rest = fma(-near, b, a);                                                            \
    const type other = nextafter(near, copysign((type)(INFINITY), rest * sign(b)));                \
    return isfinite(rest) && rough != 0.0f ? (fabs(fma(-other, b, a)) < fabs(rest) ? other : near) : rough; \
  }                                                                                                \
  HELPER type root(type x) {                                                                       \
    const type rough = sqrt(x);                                                                    \
    const type near = rough + fma(-rough, rough, x) / (2.0f * rough);                              \
    const type below = nextafter(near, (type)(0.0f));                                              \
    const type above = nextafter(near, (type)(INFINITY));                                          \
    const type best = fma(-near, above, x) > 0.0f ? above : fma(-near, below, x) <= 0.0f ? below : near; \
    return isfinite(near) && x >= 0x1p-100f ? best : rough;                                        \
  }
EXACT_FUNCTIONS(floatv, divide, root)
EXACT_FUNCTIONS(float, divide1, root1)
#endif

// Unlike fmax and fmin, these keep a NaN. They take scalars and vectors.
#define larger(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))
#define smaller(a, b) ((b) < (a) || (b) != (b) ? (b) : (a))
#define logistic(x) (1.0f / (1.0f + exp(-(x))))
