// FlatBuffers' verifier first checks that every table, vector and string of schema.fbs lies within the file. The parser
// then checks what they say: the indices of tensors, buffers and codes, and the bytes that follow the tables.
#include "formats/tflite/model.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/errors.h"
#include "base/limits.h"
#include "formats/common/import/signatures.h"
#include "formats/tflite/schema.h"

namespace brink::formats::tflite {
namespace {

constexpr std::uint32_t kSchemaVersion = 3;
constexpr std::int32_t kCustomOperator = 32;

flatbuffers::Verifier verifier_for(std::string_view bytes) {
  // In a larger file the tables all lie at the start, and only buffers follow.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  constexpr flatbuffers::uoffset_t kDepth = 16;
  // With no more tables than bytes, tables that share their parts cannot make it slow.
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(size);
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), size, kDepth, most_tables};
}

class Parser {
 public:
  explicit Parser(std::string_view bytes)
      : bytes_(bytes), verifier_(verifier_for(bytes)), allowance_(64 * bytes.size()) {}

  ModelDef parse(const std::string& signature) {
    if (const std::uint32_t version = verified_root<schema::Header>().version(); version != kSchemaVersion) {
      throw Unsupported("it has version {} of TFLite's schema, and brink reads version {}", version, kSchemaVersion);
    }
    const auto& model = verified_root<schema::Model>();
    buffers_ = tables_of(model.buffers());
    codes_ = tables_of(model.codes());
    ModelDef result;
    std::vector<SubgraphDef>& subgraphs = result.subgraphs;
    for (const schema::Subgraph* table : tables_of(model.subgraphs())) subgraphs.push_back(parse_subgraph(*table));
    if (subgraphs.empty()) throw InvalidModel("it has no subgraph");
    settle_ranks(subgraphs);

    const std::vector<const schema::Signature*> signatures = tables_of(model.signatures());
    for (const schema::Signature* table : signatures) {
      result.signatures.emplace_back(counted(bytes_of(table->name())));
      if (table->subgraph() == 0 && result.signature.empty()) result.signature = result.signatures.back();
    }
    if (signature.empty()) {
      make_names_unique(subgraphs[0]);
      for (const TensorDef* output : subgraphs[0].outputs) result.outputs.emplace_back(output->name, output);
    } else {
      result.signature = signature;
      take_names_from(*signatures[find_signature(result.signatures, signature)], result);
    }
    for (size_t i = 0; i < subgraphs.size(); ++i) {
      if (i != result.main) make_names_unique(subgraphs[i]);
    }
    return result;
  }

 private:
  template <class Root>
  const Root& verified_root() {
    require_verified(verifier_.VerifyBuffer<Root>());
    return *flatbuffers::GetRoot<Root>(bytes_.data());
  }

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

  /// Bytes that are stored in a table, or else after the tables.
  std::string_view payload(const flatbuffers::Vector<std::uint8_t>* inside, std::uint64_t offset,
                           std::uint64_t size) const {
    if (offset <= 1) return bytes_of(inside);
    if (offset > bytes_.size() || size > bytes_.size() - offset) {
      throw InvalidModel("the file is cut short: it has {} bytes, and a buffer of {} at {}", bytes_.size(), size,
                         offset);
    }
    return bytes_.substr(offset, size);
  }

  void parse_quantization(const schema::Quantization& table, TensorDef& tensor) {
    tensor.has_other_quantization = table.scheme() != 0;
    Quantization quantization{counted(list_of<std::vector<float>>(table.scales())),
                              counted(list_of<std::vector<int64_t>>(table.zero_points()))};
    const size_t count = quantization.scales.size();
    if (count == 0 || !tensor.element() || is_float(*tensor.element())) return;
    Ints& zero_points = quantization.zero_points;
    if (zero_points.size() <= 1) zero_points.resize(count, zero_points.empty() ? 0 : zero_points[0]);
    // Old files give a bias the axis of its weights.
    if (count > 1 && tensor.sizes.size() > 1) quantization.axis = static_cast<std::uint32_t>(table.axis());
    const bool fits = quantization.axis < tensor.sizes.size() && std::cmp_equal(tensor.sizes[quantization.axis], count);
    if (zero_points.size() != count || (count > 1 && !fits)) {
      throw InvalidModel("the tensor '{}' has the shape {}, but {} scales and {} zero points along axis {}",
                         tensor.name, tensor.sizes, count, zero_points.size(), quantization.axis);
    }
    tensor.quantization = std::make_shared<const Quantization>(std::move(quantization));
  }

  TensorDef parse_tensor(const schema::Tensor& table) {
    TensorDef tensor{.name = std::string(counted(bytes_of(table.name()))),
                     .stored_type = StoredType{table.type()},
                     .sizes = counted(list_of<Ints>(table.sizes())),
                     .signature = counted(list_of<Ints>(table.signature())),
                     .has_rank = table.has_rank(),
                     .is_external = table.external_buffer() != 0,
                     .is_variable = table.is_variable(),
                     .sparsity = table.sparsity()};
    if (tensor.name.ends_with(":0")) tensor.name.resize(tensor.name.size() - 2);
    if (tensor.signature.size() != tensor.sizes.size()) tensor.signature = tensor.sizes;
    if (tensor.sizes.size() > limits::kRank) {
      throw Unsupported("the tensor '{}' is past the limit of rank {}", tensor.name, limits::kRank);
    }
    if (table.buffer() != 0) {
      const schema::Buffer& buffer = *item(buffers_, table.buffer(), "buffer");
      tensor.data = payload(buffer.data(), buffer.offset(), buffer.size());
    }
    parse_quantization(or_defaults(table.quantization()), tensor);
    return tensor;
  }

  std::vector<const TensorDef*> tensors_at(const flatbuffers::Vector<std::int32_t>* indices,
                                           const SubgraphDef& subgraph, bool optional) {
    std::vector<const TensorDef*> tensors;
    for (const int64_t index : counted(list_of<Ints>(indices))) {
      tensors.push_back(optional && index == -1 ? nullptr : &item(subgraph.tensors, index, "tensor"));
    }
    return tensors;
  }

  Options parse_options(const schema::Operator& table, const Builtin& op) {
    if (op.read_options == nullptr) return {};
    Options options =
        counted(op.read_options(table.options() != nullptr ? table.options() : table.later_options(), verifier_));
    for (Option& option : options) {
      if (auto* list = std::get_if<Ints>(&option.value)) *list = counted(std::move(*list));
      if (auto* list = std::get_if<std::vector<float>>(&option.value)) *list = counted(std::move(*list));
    }
    return options;
  }

  OperatorDef parse_operator(const schema::Operator& table, const SubgraphDef& subgraph) {
    const schema::OperatorCode& code = *item(codes_, table.code(), "operator code");
    const auto number = std::max<std::int32_t>(code.small_number(), code.number());
    return {
        .name = number == kCustomOperator ? counted(bytes_of(code.custom_name())) : builtin(number).name,
        .builtin = number == kCustomOperator ? nullptr : &builtin(number),
        .inputs = tensors_at(table.inputs(), subgraph, true),
        .outputs = tensors_at(table.outputs(), subgraph, false),
        .options = parse_options(table, builtin(number)),
        .custom_options = payload(table.custom_options(), table.custom_options_offset(), table.custom_options_size())};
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

  SubgraphDef parse_subgraph(const schema::Subgraph& table) {
    SubgraphDef subgraph{.name = std::string(counted(bytes_of(table.name())))};
    for (const schema::Tensor* tensor : tables_of(table.tensors())) subgraph.tensors.push_back(parse_tensor(*tensor));
    subgraph.inputs = tensors_at(table.inputs(), subgraph, false);
    subgraph.outputs = tensors_at(table.outputs(), subgraph, false);
    for (const schema::Operator* op : tables_of(table.operators())) {
      subgraph.operators.push_back(parse_operator(*op, subgraph));
    }
    return subgraph;
  }

  /// Converters before 2022 never set has_rank, and in their files a tensor without sizes is a scalar.
  static void settle_ranks(std::vector<SubgraphDef>& subgraphs) {
    const auto shows_rank = [](const TensorDef& tensor) { return !tensor.sizes.empty() || !tensor.data.empty(); };
    const auto any_tensor = [&](const auto& holds) {
      return std::ranges::any_of(subgraphs,
                                 [&](const SubgraphDef& s) { return std::ranges::any_of(s.tensors, holds); });
    };
    const bool is_older =
        !any_tensor([](const TensorDef& tensor) { return tensor.has_rank; }) && any_tensor(shows_rank);
    for (SubgraphDef& subgraph : subgraphs) {
      for (TensorDef& tensor : subgraph.tensors) tensor.has_rank = tensor.has_rank || is_older || shows_rank(tensor);
    }
  }

  void take_names_from(const schema::Signature& signature, ModelDef& model) {
    item(model.subgraphs, signature.subgraph(), "subgraph");
    model.main = signature.subgraph();
    SubgraphDef& subgraph = model.subgraphs[model.main];
    const auto tensor_of = [&](const schema::NamedTensor& entry) -> TensorDef& {
      item(subgraph.tensors, entry.tensor(), "tensor");
      return subgraph.tensors[entry.tensor()];
    };
    std::vector<std::string> names;
    for (const schema::NamedTensor* entry : tables_of(signature.inputs())) {
      tensor_of(*entry).name = names.emplace_back(counted(bytes_of(entry->name())));
    }
    for (const schema::NamedTensor* entry : tables_of(signature.outputs())) {
      TensorDef& tensor = tensor_of(*entry);
      names.push_back(output_name(std::string(counted(bytes_of(entry->name()))), names));
      model.outputs.emplace_back(names.back(), &tensor);
      if (std::ranges::find(subgraph.inputs, &tensor) == subgraph.inputs.end()) tensor.name = names.back();
    }
    make_names_unique(subgraph);
  }

  std::string_view bytes_;
  flatbuffers::Verifier verifier_;
  size_t allowance_;
  std::vector<const schema::Buffer*> buffers_;
  std::vector<const schema::OperatorCode*> codes_;
  std::unordered_set<std::string> names_;
};

}  // namespace

std::optional<ElementType> TensorDef::element() const {
  using enum ElementType;
  static constexpr std::pair<int, ElementType> kTypes[] = {
      {0, f32},  {1, f16},  {2, i32},  {3, u8},   {4, i64}, {6, boolean}, {7, i16}, {9, i8},
      {10, f64}, {12, u64}, {15, u32}, {16, u16}, {17, i8}, {18, bf16},   {19, i8}, {20, u8}};
  for (const auto& [number, type] : kTypes) {
    if (number == static_cast<int>(stored_type)) return type;
  }
  return std::nullopt;
}

int TensorDef::packed_bits() const {
  if (stored_type == StoredType::int2) return 2;
  return stored_type == StoredType::int4 || stored_type == StoredType::uint4 ? 4 : 0;
}

TensorType TensorDef::type() const {
  if (stored_type == StoredType::string) throw Unsupported("brink has no string tensors");
  if (stored_type == StoredType::complex64) throw Unsupported("brink has no complex tensors");
  if (!element()) throw Unsupported("brink has no tensors of TFLite's type number {}", static_cast<int>(stored_type));
  if (!has_rank) return {*element(), Shape::unranked(), quantization};
  Dims dims;
  for (const int64_t size : signature) dims.push_back(size < 0 ? Dim::unknown() : Dim(size));
  return {*element(), dims, quantization};
}

ModelDef parse_model(std::string_view bytes, const std::string& signature) { return Parser(bytes).parse(signature); }

}  // namespace brink::formats::tflite
