// What the host tells each kernel. This is compiled as C++ and as OpenCL C, so it holds only int and float.
#ifdef __cplusplus
#pragma once
namespace brink::gpu::parameters {
#endif

enum { kAxes = 6, kSpatialAxes = 3, kMostAddends = 2 };

/// Nested loops, the innermost first. One work-item takes `lanes` neighbours along the first.
typedef struct {
  int items;
  int rank;
  int lanes;
  /// How many work-items the first axis takes.
  int runs;
  int sizes[kAxes];
} Space;

/// Where a tensor lies in its buffer, in elements, for each axis of a Space.
typedef struct {
  int offset;
  int strides[kAxes];
} Operand;

// These five are in the order of ElementType, ops::Unary, ops::Binary, ops::Reduce and ops::Recurrent::Cell.
// clang-format off
enum { kF32, kF64, kF16, kBf16, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64, kBoolean };
enum {
  kAbs, kNeg, kSign, kFloor, kCeil, kRound, kReciprocal, kSqrt, kExp, kLog, kErf, kSin, kCos, kTan, kAsin, kAcos, kAtan,
  kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kRelu, kClip, kLeakyRelu, kSigmoid, kHardSigmoid, kHardSwish, kSwish,
  kGelu, kGeluTanh, kMish, kSoftplus, kSoftsign, kElu, kCelu, kSelu, kThresholdedRelu, kNot, kBitwiseNot, kIsNan,
  kIsInf, kNoActivation
};
enum {
  kAdd, kSub, kMul, kDiv, kPow, kMin, kMax, kMod, kFmod, kPrelu, kEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual,
  kAnd, kOr, kXor, kBitwiseAnd, kBitwiseOr, kBitwiseXor, kShiftLeft, kShiftRight,
  kFirstOperand, kWhere, kQuantize, kDequantize
};
enum { kSum, kMean, kLargest, kSmallest, kProduct, kL1, kL2, kSumSquare, kLogSum, kLogSumExp };
enum { kRnn, kGru, kLstm };
// clang-format on

typedef struct {
  int function;
  float alpha;
  float beta;
} Activation;

/// How a kernel ends: y = activation(result + addends).
typedef struct {
  Operand y;
  Operand addends[kMostAddends];
  int addend_count;
  Activation activation;
} Ending;

/// The axes of the kernels that slide a window.
enum { kChannel, kX, kY, kZ, kImage, kGroup };

/// Along x, y and z: tap t of output i reads input i * stride + t * dilation + start, if there is one.
typedef struct {
  int input[kSpatialAxes];
  int taps[kSpatialAxes];
  int stride[kSpatialAxes];
  int dilation[kSpatialAxes];
  int start[kSpatialAxes];
} Window;

/// A convolution as a matrix product: each output pixel is a row, and each output channel of a group a column.
typedef struct {
  Window window;
  int output[kSpatialAxes];
  int rows;
  int columns;
  /// The input channels of one group. They lie next to each other.
  int channels;
  /// Taps times channels.
  int depth;
  int panels;
  Operand x;
  Ending ending;
} Product;

enum { kMaxPool, kAveragePool, kAveragePoolWithPadding };

/// A window over each channel by itself. The channels of x lie next to each other.
typedef struct {
  Space space;
  /// The outputs along x, where the space counts runs of them.
  int width;
  Window window;
  Operand x;
  int weights_offset;
  int pooling;
  /// Where the padding after the input ends.
  int padded_end[kSpatialAxes];
  Ending ending;
} Channelwise;

typedef struct {
  Space space;
  Operand a;
  Operand b;
  int function;
  Ending ending;
} Map;

/// y, a, b and c, each of any element type.
typedef struct {
  Space space;
  Operand operands[4];
  int types[4];
  int function;
  /// If its function is not kNoActivation, it stands in for `function`.
  Activation unary;
  int fault;
} Scalar;

/// Axis 0 has a stride of 1 in y, and axis 1 in x. Each item of the space is a tile.
typedef struct {
  Space space;
  /// The elements along axis 1, whose size in the space counts tiles.
  int height;
  Operand x;
  Operand y;
} Transpose;

/// The offset of a position that lies outside the input.
enum { kOutside = -2147483647 };

typedef struct {
  int offset;
  float weight;
} Tap;

typedef struct {
  Space space;
  Operand x;
  Operand y;
  Operand tables[2];
  int taps[2];
  float outside;
} Resample;

/// Moves elements between `dense` and the places of `indexed` that coordinates select.
typedef struct {
  Space space;
  Operand dense;
  Operand indexed;
  Operand indices;
  int index_type;
  int element_bytes;
  int scatters;
  int coordinates;
  int coordinate_stride;
  int limits[kAxes];
  int strides[kAxes];
  int fault;
} Index;

/// Each point of the space is the start of a line of x.
typedef struct {
  Space space;
  Operand x;
  Operand y;
  Operand positions;
  int length;
  int x_step;
  int y_step;
  int positions_step;
  /// For a reduction, its function; for a softmax, whether to take the logarithm.
  int function;
  float epsilon;
  /// For a selection.
  int count;
  int largest;
  int last;
  int passes_nan;
  /// For a running sum.
  int exclusive;
} Lines;

typedef struct {
  Space space;
  Operand x;
  Operand y;
  int size;
  float alpha;
  float beta;
  float bias;
} ResponseNorm;

enum { kZeros, kBorder, kReflection };

/// The axes are channel, x, y and image. Axis 0 of the grid holds a point's two coordinates.
typedef struct {
  Space space;
  Operand x;
  Operand y;
  Operand grid;
  int input[2];
  int nearest;
  int padding;
  int align_corners;
} GridSample;

typedef struct {
  int steps;
  int samples;
  int hidden;
  int directions;
  int reverse;
  int input_forget;
  float clip;
  /// Offsets of dense tensors.
  int projected;
  int recurrence;
  int bias;
  int peepholes;
  int first_h;
  int first_c;
  int y;
  int last_h;
  int last_c;
} Recurrence;

#ifdef __cplusplus
}  // namespace brink::gpu::parameters
#endif
