#include "formats/tflite/builtins.h"

#include <iterator>
#include <utility>

#include "formats/tflite/schema.h"

namespace brink::formats::tflite {
namespace {

void add_option(Options& fields, std::string_view name, decltype(Option::value) value) {
  // flatc puts an underscore after a keyword of C++, such as "else".
  fields.push_back({name.substr(0, name.size() - (name.ends_with('_') ? 1 : 0)), std::move(value)});
}

template <class Field>
void add_field(Options& fields, std::string_view name, Field field) {
  if constexpr (std::is_integral_v<Field>) {
    add_option(fields, name, int64_t{field});
  } else if constexpr (std::is_same_v<Field, float>) {
    add_option(fields, name, field);
  } else if constexpr (std::is_same_v<Field, const flatbuffers::String*>) {
    add_option(fields, name, bytes_of(field));
  } else if constexpr (std::is_same_v<Field, const flatbuffers::Vector<float>*>) {
    add_option(fields, name, list_of<std::vector<float>>(field));
  } else {
    add_option(fields, name, list_of<Ints>(field));
  }
}

template <class Table, size_t... kFields>
Options fields_of(const Table& table, std::index_sequence<kFields...>) {
  Options fields;
  (add_field(fields, Table::Traits::field_names[kFields], table.template get_field<kFields>()), ...);
  return fields;
}

template <class Table>
Options options(const schema::AnyTable* stored, flatbuffers::Verifier& verifier) {
  const auto* table = reinterpret_cast<const Table*>(stored);
  require_verified(verifier.VerifyTable(table));
  return fields_of(or_defaults(table), std::make_index_sequence<Table::Traits::fields_number>());
}

/// In the order of their numbers.
constexpr Builtin kBuiltins[] = {
    {"ADD", "Add", options<schema::Activation>},
    {"AVERAGE_POOL_2D", "", options<schema::Pool>},
    {"CONCATENATION", "", options<schema::Concatenation>},
    {"CONV_2D", "", options<schema::Conv2D>},
    {"DEPTHWISE_CONV_2D", "", options<schema::DepthwiseConv>},
    {"DEPTH_TO_SPACE", "DepthToSpace", options<schema::BlockSize>},
    {"DEQUANTIZE"},
    {"EMBEDDING_LOOKUP"},
    {"FLOOR", "Floor"},
    {"FULLY_CONNECTED", "", options<schema::FullyConnected>},
    {"HASHTABLE_LOOKUP"},
    {"L2_NORMALIZATION", "", options<schema::Activation>},
    {"L2_POOL_2D", "", options<schema::Pool>},
    {"LOCAL_RESPONSE_NORMALIZATION", "LRN", options<schema::LocalResponseNorm>},
    {"LOGISTIC", "Sigmoid"},
    {"LSH_PROJECTION"},
    {"LSTM", "", options<schema::Lstm>},
    {"MAX_POOL_2D", "", options<schema::Pool>},
    {"MUL", "Mul", options<schema::Activation>},
    {"RELU", "Relu"},
    {"RELU_N1_TO_1"},
    {"RELU6", "Relu6"},
    {"RESHAPE", "", options<schema::Reshape>},
    {"RESIZE_BILINEAR", "ResizeBilinear", options<schema::ResizeBilinear>},
    {"RNN", "", options<schema::Rnn>},
    {"SOFTMAX", "", options<schema::Softmax>},
    {"SPACE_TO_DEPTH", "SpaceToDepth", options<schema::BlockSize>},
    {"SVDF", "", options<schema::Svdf>},
    {"TANH", "Tanh"},
    {"CONCAT_EMBEDDINGS"},
    {"SKIP_GRAM"},
    {"CALL", "", options<schema::Call>},
    {"CUSTOM"},
    {"EMBEDDING_LOOKUP_SPARSE"},
    {"PAD", "Pad"},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", "", options<schema::OneWayRnn>},
    {"GATHER", "Gather", options<schema::Gather>},
    {"BATCH_TO_SPACE_ND", "BatchToSpaceND"},
    {"SPACE_TO_BATCH_ND", "SpaceToBatchND"},
    {"TRANSPOSE", "Transpose"},
    {"MEAN", "Mean", options<schema::Reduction>},
    {"SUB", "Sub", options<schema::Activation>},
    {"DIV", "Div", options<schema::Activation>},
    {"SQUEEZE", "", options<schema::Squeeze>},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", "", options<schema::OneWayLstm>},
    {"STRIDED_SLICE", "StridedSlice", options<schema::StridedSlice>},
    {"BIDIRECTIONAL_SEQUENCE_RNN", "", options<schema::TwoWayRnn>},
    {"EXP", "Exp"},
    {"TOPK_V2", "TopKV2"},
    {"SPLIT", "Split"},
    {"LOG_SOFTMAX", "LogSoftmax"},
    {"DELEGATE"},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", "", options<schema::TwoWayLstm>},
    {"CAST", "Cast"},
    {"PRELU"},
    {"MAXIMUM", "Maximum"},
    {"ARG_MAX", "ArgMax"},
    {"MINIMUM", "Minimum"},
    {"LESS", "Less"},
    {"NEG", "Neg"},
    {"PADV2", "PadV2"},
    {"GREATER", "Greater"},
    {"GREATER_EQUAL", "GreaterEqual"},
    {"LESS_EQUAL", "LessEqual"},
    {"SELECT", "Select"},
    {"SLICE", "Slice"},
    {"SIN", "Sin"},
    {"TRANSPOSE_CONV", "", options<schema::TransposeConv>},
    {"SPARSE_TO_DENSE", "SparseToDense"},
    {"TILE", "Tile"},
    {"EXPAND_DIMS", "ExpandDims"},
    {"EQUAL", "Equal"},
    {"NOT_EQUAL", "NotEqual"},
    {"LOG", "Log"},
    {"SUM", "Sum", options<schema::Reduction>},
    {"SQRT", "Sqrt"},
    {"RSQRT", "Rsqrt"},
    {"SHAPE", "Shape"},
    {"POW", "Pow"},
    {"ARG_MIN", "ArgMin"},
    {"FAKE_QUANT", "FakeQuantWithMinMaxArgs", options<schema::FakeQuant>},
    {"REDUCE_PROD", "Prod", options<schema::Reduction>},
    {"REDUCE_MAX", "Max", options<schema::Reduction>},
    {"PACK", "Pack", options<schema::Packing>},
    {"LOGICAL_OR", "LogicalOr"},
    {"ONE_HOT", "OneHot", options<schema::OneHot>},
    {"LOGICAL_AND", "LogicalAnd"},
    {"LOGICAL_NOT", "LogicalNot"},
    {"UNPACK", "Unpack", options<schema::Packing>},
    {"REDUCE_MIN", "Min", options<schema::Reduction>},
    {"FLOOR_DIV", "FloorDiv"},
    {"REDUCE_ANY", "Any", options<schema::Reduction>},
    {"SQUARE", "Square"},
    {"ZEROS_LIKE", "ZerosLike"},
    {"FILL", "Fill"},
    {"FLOOR_MOD", "FloorMod"},
    {"RANGE", "Range"},
    {"RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", options<schema::ResizeNearest>},
    {"LEAKY_RELU", "LeakyRelu", options<schema::LeakyRelu>},
    {"SQUARED_DIFFERENCE", "SquaredDifference"},
    {"MIRROR_PAD", "MirrorPad", options<schema::MirrorPad>},
    {"ABS", "Abs"},
    {"SPLIT_V", "SplitV"},
    {"UNIQUE"},
    {"CEIL", "Ceil"},
    {"REVERSE_V2", "ReverseV2"},
    {"ADD_N", "AddN"},
    {"GATHER_ND", "GatherNd"},
    {"COS", "Cos"},
    {"WHERE", "Where"},
    {"RANK", "Rank"},
    {"ELU", "Elu"},
    {"REVERSE_SEQUENCE", "ReverseSequence", options<schema::ReverseSequence>},
    {"MATRIX_DIAG", "MatrixDiag"},
    {"QUANTIZE"},
    {"MATRIX_SET_DIAG", "MatrixSetDiag"},
    {"ROUND", "Round"},
    {"HARD_SWISH"},
    {"IF", "", options<schema::If>},
    {"WHILE", "", options<schema::While>},
    {"NON_MAX_SUPPRESSION_V4", "NonMaxSuppressionV4"},
    {"NON_MAX_SUPPRESSION_V5", "NonMaxSuppressionV5"},
    {"SCATTER_ND", "ScatterNd"},
    {"SELECT_V2", "SelectV2"},
    {"DENSIFY"},
    {"SEGMENT_SUM", "SegmentSum"},
    {"BATCH_MATMUL", "BatchMatMul", options<schema::BatchMatMul>},
    {"PLACEHOLDER_FOR_GREATER_OP_CODES"},
    {"CUMSUM", "Cumsum", options<schema::Cumsum>},
    {"CALL_ONCE", "", options<schema::CallOnce>},
    {"BROADCAST_TO", "BroadcastTo"},
    {"RFFT2D", "RFFT2D"},
    {"CONV_3D", "", options<schema::Conv3D>},
    {"IMAG", "Imag"},
    {"REAL", "Real"},
    {"COMPLEX_ABS", "ComplexAbs"},
    {"HASHTABLE"},
    {"HASHTABLE_FIND"},
    {"HASHTABLE_IMPORT"},
    {"HASHTABLE_SIZE"},
    {"REDUCE_ALL", "All", options<schema::Reduction>},
    {"CONV_3D_TRANSPOSE", "", options<schema::Conv3D>},
    {"VAR_HANDLE", "", options<schema::VarHandle>},
    {"READ_VARIABLE"},
    {"ASSIGN_VARIABLE"},
    {"BROADCAST_ARGS", "BroadcastArgs"},
    {"RANDOM_STANDARD_NORMAL", "RandomStandardNormal", options<schema::Seeds>},
    {"BUCKETIZE", "Bucketize", options<schema::Bucketize>},
    {"RANDOM_UNIFORM", "RandomUniform", options<schema::Seeds>},
    {"MULTINOMIAL", "Multinomial", options<schema::Seeds>},
    {"GELU", "", options<schema::Gelu>},
    {"DYNAMIC_UPDATE_SLICE", "XlaDynamicUpdateSlice"},
    {"RELU_0_TO_1"},
    {"UNSORTED_SEGMENT_PROD", "UnsortedSegmentProd"},
    {"UNSORTED_SEGMENT_MAX", "UnsortedSegmentMax"},
    {"UNSORTED_SEGMENT_SUM", "UnsortedSegmentSum"},
    {"ATAN2", "Atan2"},
    {"UNSORTED_SEGMENT_MIN", "UnsortedSegmentMin"},
    {"SIGN", "Sign"},
    {"BITCAST"},
    {"BITWISE_XOR", "BitwiseXor"},
    {"RIGHT_SHIFT", "RightShift"},
    {"STABLEHLO_LOGISTIC"},
    {"STABLEHLO_ADD", "Add"},
    {"STABLEHLO_DIVIDE"},
    {"STABLEHLO_MULTIPLY", "Mul"},
    {"STABLEHLO_MAXIMUM", "Maximum"},
    {"STABLEHLO_RESHAPE"},
    {"STABLEHLO_CLAMP"},
    {"STABLEHLO_CONCATENATE"},
    {"STABLEHLO_BROADCAST_IN_DIM"},
    {"STABLEHLO_CONVOLUTION"},
    {"STABLEHLO_SLICE"},
    {"STABLEHLO_CUSTOM_CALL"},
    {"STABLEHLO_REDUCE"},
    {"STABLEHLO_ABS"},
    {"STABLEHLO_AND"},
    {"STABLEHLO_COSINE"},
    {"STABLEHLO_EXPONENTIAL"},
    {"STABLEHLO_FLOOR"},
    {"STABLEHLO_LOG"},
    {"STABLEHLO_MINIMUM", "Minimum"},
    {"STABLEHLO_NEGATE"},
    {"STABLEHLO_OR"},
    {"STABLEHLO_POWER"},
    {"STABLEHLO_REMAINDER"},
    {"STABLEHLO_RSQRT"},
    {"STABLEHLO_SELECT"},
    {"STABLEHLO_SUBTRACT"},
    {"STABLEHLO_TANH"},
    {"STABLEHLO_SCATTER"},
    {"STABLEHLO_COMPARE"},
    {"STABLEHLO_CONVERT"},
    {"STABLEHLO_DYNAMIC_SLICE"},
    {"STABLEHLO_DYNAMIC_UPDATE_SLICE"},
    {"STABLEHLO_PAD"},
    {"STABLEHLO_IOTA"},
    {"STABLEHLO_DOT_GENERAL"},
    {"STABLEHLO_REDUCE_WINDOW"},
    {"STABLEHLO_SORT"},
    {"STABLEHLO_WHILE"},
    {"STABLEHLO_GATHER"},
    {"STABLEHLO_TRANSPOSE"},
    {"DILATE"},
    {"STABLEHLO_RNG_BIT_GENERATOR"},
    {"REDUCE_WINDOW"},
    {"STABLEHLO_COMPOSITE", "", options<schema::Composite>},
    {"STABLEHLO_SHIFT_LEFT"},
    {"STABLEHLO_CBRT"},
    {"STABLEHLO_CASE"},
};
static_assert(kBuiltins[32].name == "CUSTOM" && kBuiltins[206].name == "STABLEHLO_COMPOSITE");

constexpr Builtin kUnknown{"a newer builtin operator"};

}  // namespace

const Builtin& builtin(std::int32_t number) {
  return number >= 0 && number < std::ssize(kBuiltins) ? kBuiltins[number] : kUnknown;
}

}  // namespace brink::formats::tflite
