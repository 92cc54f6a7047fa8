#include "formats/tflite/model.h"

#include <unordered_set>
#include <utility>

#include "base/errors.h"
#include "base/limits.h"

namespace brink::formats::tflite {
namespace {

// The field ids of each table.
enum ModelField : std::uint8_t { kVersion, kOperatorCodes, kSubgraphs, kBuffers = 4 };
enum CodeField : std::uint8_t { kSmallCode, kCustomCode, kCode = 3 };
enum BufferField : std::uint8_t { kData, kDataOffset };
enum SubgraphField : std::uint8_t { kTensors, kGraphInputs, kGraphOutputs, kOperators, kGraphName };
enum TensorField : std::uint8_t {
  kShape,
  kType,
  kBuffer,
  kName,
  kQuantization,
  kIsVariable,
  kSparsity,
  kSignature,
  kExternalBuffer = 10
};
enum QuantizationField : std::uint8_t { kScales = 2, kZeroPoints, kDetailsType, kQuantizedAxis = 6 };
enum OperatorField : std::uint8_t {
  kCodeIndex,
  kInputs,
  kOutputs,
  kOptions = 4,
  kCustomOptions,
  kCustomOptionsOffset = 9,
  kLaterOptions = 12
};

constexpr std::uint32_t kSchemaVersion = 3;
constexpr std::int32_t kCustomOperator = 32;

class Parser {
 public:
  explicit Parser(std::string_view bytes) : bytes_(bytes), allowance_(64 * bytes.size()) {}

  std::vector<SubgraphDef> parse() {
    const FlatTable model = FlatTable::root(bytes_);
    if (const auto version = model.scalar<std::uint32_t>(kVersion); version != kSchemaVersion) {
      throw Unsupported("it has version {} of TFLite's schema, and brink reads version {}", version, kSchemaVersion);
    }
    buffers_ = model.tables(kBuffers);
    codes_ = model.tables(kOperatorCodes);
    std::vector<SubgraphDef> subgraphs;
    for (const FlatTable& table : model.tables(kSubgraphs)) subgraphs.push_back(parse_subgraph(table));
    if (subgraphs.empty()) throw InvalidModel("it has no subgraph");
    return subgraphs;
  }

 private:
  /// Tables can share their parts, so a small damaged file could otherwise unfold without bound.
  template <class List>
  List counted(List list) {
    const size_t cost = list.size() * sizeof(typename List::value_type) + 1;
    if (cost > allowance_) throw InvalidModel("the file is damaged: its tables overlap");
    allowance_ -= cost;
    return list;
  }

  template <class T>
  static const T& item(const std::vector<T>& items, int64_t index, std::string_view what) {
    if (index < 0 || index >= std::ssize(items)) {
      throw InvalidModel("it refers to {} {}, but has only {}", what, index, items.size());
    }
    return items[index];
  }

  /// Bytes that are stored in a table, or else after the tables at the offset and size in two adjacent fields.
  std::string_view payload(const FlatTable& table, int inline_field, int offset_field) const {
    const auto offset = table.scalar<std::uint64_t>(offset_field);
    const auto size = table.scalar<std::uint64_t>(offset_field + 1);
    if (offset <= 1) return table.bytes(inline_field);
    if (offset > bytes_.size() || size > bytes_.size() - offset) {
      throw InvalidModel("the file is cut short: it has {} bytes, and a buffer of {} at {}", bytes_.size(), size,
                         offset);
    }
    return bytes_.substr(offset, size);
  }

  void parse_quantization(const FlatTable& table, TensorDef& tensor) {
    tensor.has_other_quantization = table.scalar<std::uint8_t>(kDetailsType) != 0;
    Quantization quantization{counted(table.list<float, float>(kScales)), counted(table.list<int64_t>(kZeroPoints))};
    const size_t count = quantization.scales.size();
    if (count == 0 || !tensor.element() || is_float(*tensor.element())) return;
    Ints& zero_points = quantization.zero_points;
    if (zero_points.size() <= 1) zero_points.resize(count, zero_points.empty() ? 0 : zero_points[0]);
    // Old files give a bias the axis of its weights.
    if (count > 1 && tensor.sizes.size() > 1) quantization.axis = table.scalar<std::uint32_t>(kQuantizedAxis);
    const bool fits = quantization.axis < tensor.sizes.size() && std::cmp_equal(tensor.sizes[quantization.axis], count);
    if (zero_points.size() != count || (count > 1 && !fits)) {
      throw InvalidModel("the tensor '{}' has the shape {}, but {} scales and {} zero points along axis {}",
                         tensor.name, tensor.sizes, count, zero_points.size(), quantization.axis);
    }
    tensor.quantization = std::make_shared<const Quantization>(std::move(quantization));
  }

  TensorDef parse_tensor(const FlatTable& table) {
    TensorDef tensor{.name = std::string(counted(table.bytes(kName))),
                     .stored_type = table.scalar<StoredType>(kType),
                     .sizes = counted(table.list<std::int32_t>(kShape)),
                     .signature = counted(table.list<std::int32_t>(kSignature)),
                     .is_external = table.scalar<std::uint32_t>(kExternalBuffer) != 0,
                     .is_variable = table.scalar<std::uint8_t>(kIsVariable) != 0,
                     .sparsity = table.table(kSparsity)};
    if (tensor.name.ends_with(":0")) tensor.name.resize(tensor.name.size() - 2);
    if (tensor.signature.size() != tensor.sizes.size()) tensor.signature = tensor.sizes;
    if (tensor.sizes.size() > limits::kRank) {
      throw Unsupported("the tensor '{}' is past the limit of rank {}", tensor.name, limits::kRank);
    }
    if (const auto buffer = table.scalar<std::uint32_t>(kBuffer); buffer != 0) {
      tensor.data = payload(item(buffers_, buffer, "buffer"), kData, kDataOffset);
    }
    parse_quantization(table.table(kQuantization), tensor);
    return tensor;
  }

  std::vector<const TensorDef*> tensors_at(const FlatTable& table, int field, const SubgraphDef& subgraph,
                                           bool optional) {
    std::vector<const TensorDef*> tensors;
    for (const int64_t index : counted(table.list<std::int32_t>(field))) {
      tensors.push_back(optional && index == -1 ? nullptr : &item(subgraph.tensors, index, "tensor"));
    }
    return tensors;
  }

  OperatorDef parse_operator(const FlatTable& table, const SubgraphDef& subgraph) {
    const FlatTable& code = item(codes_, table.scalar<std::uint32_t>(kCodeIndex), "operator code");
    // The first field became too small; newer files fill in both.
    const auto number = std::max<std::int32_t>(code.scalar<std::int8_t>(kSmallCode), code.scalar<std::int32_t>(kCode));
    const FlatTable options = table.table(kOptions);
    return {.name = number == kCustomOperator ? counted(code.bytes(kCustomCode)) : builtin(number).name,
            .builtin = number == kCustomOperator ? nullptr : &builtin(number),
            .inputs = tensors_at(table, kInputs, subgraph, true),
            .outputs = tensors_at(table, kOutputs, subgraph, false),
            .options = options ? options : table.table(kLaterOptions),
            .custom_options = payload(table, kCustomOptions, kCustomOptionsOffset)};
  }

  /// Names are optional and may repeat. Inputs and outputs have the first claim on theirs.
  void make_names_unique(SubgraphDef& subgraph) {
    std::vector<bool> done(subgraph.tensors.size());
    const auto claim = [&](const TensorDef* claimant) {
      const auto index = static_cast<size_t>(claimant - subgraph.tensors.data());
      if (done[index]) return;
      done[index] = true;
      std::string& name = subgraph.tensors[index].name;
      if (name.empty()) name = format("tensor_{}", index);
      while (!names_.insert(name).second) name += format("_{}", names_.size());
    };
    for (const TensorDef* tensor : subgraph.inputs) claim(tensor);
    for (const TensorDef* tensor : subgraph.outputs) claim(tensor);
    for (const TensorDef& tensor : subgraph.tensors) claim(&tensor);
  }

  SubgraphDef parse_subgraph(const FlatTable& table) {
    SubgraphDef subgraph{.name = std::string(counted(table.bytes(kGraphName)))};
    for (const FlatTable& tensor : counted(table.tables(kTensors))) subgraph.tensors.push_back(parse_tensor(tensor));
    subgraph.inputs = tensors_at(table, kGraphInputs, subgraph, false);
    subgraph.outputs = tensors_at(table, kGraphOutputs, subgraph, false);
    for (const FlatTable& op : counted(table.tables(kOperators)))
      subgraph.operators.push_back(parse_operator(op, subgraph));
    make_names_unique(subgraph);
    return subgraph;
  }

  std::string_view bytes_;
  size_t allowance_;
  std::vector<FlatTable> buffers_;
  std::vector<FlatTable> codes_;
  std::unordered_set<std::string> names_;
};

}  // namespace

std::optional<ElementType> TensorDef::element() const {
  using enum ElementType;
  static constexpr std::pair<int, ElementType> kTypes[] = {{0, f32},     {1, f16},  {2, i32}, {3, u8},   {4, i64},
                                                           {6, boolean}, {7, i16},  {9, i8},  {10, f64}, {12, u64},
                                                           {15, u32},    {16, u16}, {17, i8}, {18, bf16}};
  for (const auto& [number, type] : kTypes) {
    if (number == static_cast<int>(stored_type)) return type;
  }
  return std::nullopt;
}

TensorType TensorDef::type() const {
  if (stored_type == StoredType::string) throw Unsupported("brink has no string tensors");
  if (stored_type == StoredType::complex64) throw Unsupported("brink has no complex tensors");
  if (!element()) throw Unsupported("brink has no tensors of TFLite's type number {}", static_cast<int>(stored_type));
  Dims dims;
  for (const int64_t size : signature) dims.push_back(size < 0 ? Dim::unknown() : Dim(size));
  return {*element(), dims, quantization};
}

std::vector<SubgraphDef> parse_model(std::string_view bytes) { return Parser(bytes).parse(); }

}  // namespace brink::formats::tflite
