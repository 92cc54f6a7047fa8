// Weights with a scale for each block. Microsoft's operators on them become a DequantizeLinear and a MatMul or a
// Gather, and integers of 4 bits stay in the bytes that the file has.
#include "formats/onnx/read/block_weights.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"
#include "formats/onnx/read/translations.h"
#include "graph/operators/custom.h"
#include "graph/operators/nibbles.h"
#include "ops/core/elements.h"
#include "ops/layers/matmul.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;

bool reads_packed(const NodeProto& node) {
  if (node.op == "GatherBlockQuantized") return node.domain == "com.microsoft";
  const AttributeProto* block = node.find("block_size");
  return node.op == "DequantizeLinear" && node.domain.empty() && block != nullptr && block->integers.size() == 1 &&
         block->integers[0] > 0;
}

void sort_reads(const GraphProto& graph, std::unordered_set<std::string>& packed,
                std::unordered_set<std::string>& plain) {
  for (const NodeProto& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i)
      (i == 0 && reads_packed(node) ? packed : plain).insert(node.inputs[i]);
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) sort_reads(*attribute.graph, packed, plain);
    }
  }
  for (const ValueInfoProto& output : graph.outputs) plain.insert(output.name);
}

/// Exporters reshape the weights that a Gather shares with the output head. Nothing for an input that is left out.
Tensor known_input(NodeReader& n, size_t index, std::string_view what) {
  const ValueId input = n.optional_input(index);
  if (!input) return {};
  ValueId source = input;
  for (const Node* node = nullptr; n.constant_value(source) == nullptr; source = node->inputs[0]) {
    node = n.graph().producer(source);
    if (node == nullptr || !(node->op.is<Identity>() || node->op.only_reshapes()) || !n.shape(input).is_static())
      throw Unsupported("brink needs its {} to be constant", what);
  }
  return n.constant_value(source)->reshaped(n.shape(input).sizes());
}

int64_t level_bits(NodeReader& n) {
  const int64_t bits = n.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw Unsupported("brink reads weights of 2, 4 or 8 bits, not {}", bits);
  return bits;
}

int64_t positive_attribute(NodeReader& n, std::string_view name, std::optional<int64_t> fallback = {}) {
  const int64_t value = n.integer(name, fallback);
  if (value < 1 || value > INT32_MAX) throw InvalidModel("its attribute '{}' is {}", name, value);
  return value;
}

void require_count(const Tensor& tensor, int64_t count, std::string_view what) {
  if (tensor.size() != count) throw InvalidModel("its {} should have {} elements, and are {}", what, count, tensor);
}

/// Unsigned integers that fill bytes from the low end. Each row starts a new byte.
struct PackedRows {
  Tensor bytes;
  int64_t bits;
  /// Its last size is that of a row.
  Ints shape;
  int64_t row_bytes;

  /// With a byte for each. If there is an `order`, it has the place that each element of a row comes from.
  Tensor unpacked(std::span<const int64_t> order = {}) const {
    Tensor levels(u8, shape);
    const int64_t length = shape.back();
    const std::byte* from = bytes.data();
    const auto mask = static_cast<std::byte>((1 << bits) - 1);
    for (std::byte *to = levels.data(), *end = to + levels.size(); to != end; to += length, from += row_bytes) {
      for (int64_t i = 0; i < length; ++i) {
        const int64_t bit = (order.empty() ? i : order[i]) * bits;
        to[i] = from[bit >> 3] >> (bit & 7) & mask;
      }
    }
    return levels;
  }

  /// The same in 4 bits where they fit, and without a copy where the bytes serve as they are.
  StoredLevels levels(std::span<const int64_t> order) const {
    const bool is_dense = order.empty() && shape.back() * bits == row_bytes * 8;
    if (bits == 8) return {is_dense ? bytes.reshaped(shape) : unpacked(order)};
    return is_dense && bits == 4 ? StoredLevels{bytes, Nibbles{shape}} : in_nibbles(unpacked(order));
  }
};

/// The floats that the rows stand for, with a scale for each block of a row. Zero points are packed as the rows are, or
/// are floats; without any, they lie in the middle of the range.
ValueId dequantized_rows(NodeReader& n, const PackedRows& rows, int64_t block, const Tensor& scales, Tensor zero_points,
                         std::span<const int64_t> order = {}) {
  if (rows.bytes.type() != u8) throw InvalidModel("its weights are {}, and not bytes", rows.bytes);
  Ints blocks = rows.shape;
  blocks.back() = ceil_div(blocks.back(), block);
  const int64_t row_count = product(std::span(blocks).first(blocks.size() - 1));
  require_count(rows.bytes, checked_multiply(row_count, rows.row_bytes), "weights");
  require_count(scales, product(blocks), "scales");
  StoredLevels levels = rows.levels(order);
  if (!zero_points && rows.bits == 4) {
    levels.nibbles->coding = Nibbles::Coding::offset;
  } else if (!zero_points) {
    zero_points = filled(u8, blocks, 1 << (rows.bits - 1));
  } else if (is_float(zero_points.type())) {
    require_count(zero_points, product(blocks), "zero points");
    zero_points = zero_points.reshaped(blocks);
  } else {
    if (zero_points.type() != u8) throw InvalidModel("its zero points are {}, and not bytes or floats", zero_points);
    const int64_t row_bytes = ceil_div(blocks.back() * rows.bits, 8);
    require_count(zero_points, row_count * row_bytes, "zero points");
    zero_points = PackedRows{zero_points, rows.bits, blocks, row_bytes}.unpacked();
  }
  return n.emit(
      DequantizeLinear{std::ssize(blocks) - 1, block},
      {emit_levels(n, levels), n.constant(scales.reshaped(blocks)), zero_points ? n.constant(zero_points) : ValueId{}});
}

/// The order of the terms in which each group is a block. Empty if they have it already.
Ints order_by_group(const Tensor& groups, int64_t depth, int64_t block) {
  if (groups.size() < depth) require_count(groups, depth, "group indices");
  const Ints group_of = to_integers(groups);
  Ints order = first_integers(depth);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return group_of[a] < group_of[b]; });
  for (int64_t k = 0; k < depth; ++k) {
    if (group_of[order[k]] != k / block) throw Unsupported("brink needs each group of g_idx to have {} terms", block);
  }
  return is_identity_permutation(order) ? Ints() : order;
}

ValueIds matmul_nbits(NodeReader& n) {
  constexpr int64_t kAllowsBytes = 4;
  n.require("weight_prepacked", 0);
  const int64_t depth = positive_attribute(n, "K");
  const int64_t columns = positive_attribute(n, "N");
  const int64_t block = positive_attribute(n, "block_size");
  const int64_t bits = level_bits(n);
  for (const size_t required : {1, 2}) n.input(required);
  const Tensor bytes = known_input(n, 1, "weights");
  if (bytes.size() == 0) throw Unsupported("brink does not read a product whose weights are left empty");
  if (block * bits % 8 != 0) throw InvalidModel("a block of {} weights of {} bits is not whole bytes", block, bits);
  const Tensor zero_points = known_input(n, 3, "zero points");
  const Tensor groups = known_input(n, 4, "group indices");
  const Ints order = groups ? order_by_group(groups, depth, block) : Ints();

  const ValueId weights = dequantized_rows(n, {bytes, bits, {columns, depth}, round_up(depth, block) * bits / 8}, block,
                                           known_input(n, 2, "scales"), zero_points, order);
  ValueId x = n.input(0);
  if (!order.empty()) {
    if (n.shape(x).is_ranked() && n.rank(x) > 0 && provably_different(n.shape(x).dims().back(), depth))
      throw InvalidModel("its input is {}, and K is {}", n.shape(x), depth);
    x = gather(n, x, integers(n, order), -1);
  }
  // ONNX Runtime does not round for these forms either.
  const bool is_plain = !groups && !(zero_points && is_float(zero_points.type()));
  const bool rounds = n.integer("accuracy_level", 0) == kAllowsBytes && is_plain;
  const ValueId y = n.emit(MatMul{true, rounds ? block : 0}, {x, weights});
  return {n.optional_input(5) ? add(n, y, n.input(5)) : y};
}

ValueId dequantized_table(NodeReader& n) {
  const int64_t block = positive_attribute(n, "block_size", 128);
  const int64_t bits = level_bits(n);
  const Axis axis = n.integer("quantize_axis", 1);
  const TensorLoader& tensors = n.scope().context->tensors;
  const Tensor* own = n.constant_value(n.input(0));
  if (own != nullptr && (tensors.nibbles_of(*own) != nullptr || tensors.is_widened(*own)))
    return n.emit(DequantizeLinear{axis, block}, {packed_input(n), n.input(2), n.optional_input(3)});

  n.input(2);  // It is required.
  const Tensor bytes = known_input(n, 0, "table");
  if (axis.in(bytes.rank()) + 1 != bytes.rank()) throw InvalidModel("a table of bytes has blocks along its last axis");
  Ints shape = bytes.shape();
  shape.back() = checked_multiply(shape.back(), 8 / bits);
  return dequantized_rows(n, {bytes, bits, shape, bytes.shape().back()}, block, known_input(n, 2, "scales"),
                          known_input(n, 3, "zero points"));
}

/// Unlike Gather, it gives zeros for an index that is out of range.
ValueIds gather_block_quantized(NodeReader& n) {
  using Function = Binary::Function;
  const ValueId table = dequantized_table(n);
  const ValueId indices = n.input(1);
  const size_t axis = Axis(n.integer("gather_axis", 0)).in(n.rank(table));
  const auto size = static_cast<double>(n.shape(table)[axis].value());
  const ValueId inside = binary(n, Function::min, binary(n, Function::max, indices, scalar_like(n, indices, -size)),
                                scalar_like(n, indices, size - 1));
  ValueId is_inside = binary(n, Function::equal, inside, indices);
  for (size_t later = axis + 1; later < n.rank(table); ++later) is_inside = unsqueeze(n, is_inside, {-1});
  return {where(n, is_inside, gather(n, table, inside, static_cast<int64_t>(axis)), scalar_like(n, table, 0))};
}

}  // namespace

std::unordered_set<std::string> names_read_packed(const GraphProto& graph, const ReadOptions& options) {
  // The user's code, and a cut, see a byte for each element.
  const auto is_custom = [&](const char* op) { return options.custom != nullptr && options.custom->mentions(op); };
  if (options.offloader != nullptr || is_custom("DequantizeLinear") || is_custom("GatherBlockQuantized")) return {};
  std::unordered_set<std::string> packed;
  std::unordered_set<std::string> plain(options.outputs.begin(), options.outputs.end());
  for (const InputChoice& input : options.inputs) plain.insert(input.name);
  sort_reads(graph, packed, plain);
  std::erase_if(packed, [&](const std::string& name) { return plain.contains(name); });
  return packed;
}

ValueId packed_input(NodeReader& n) {
  const ValueId input = n.input(0);
  const Tensor* bytes = n.constant_value(input);
  const Nibbles* nibbles = bytes != nullptr ? n.scope().context->tensors.nibbles_of(*bytes) : nullptr;
  return nibbles != nullptr ? emit_levels(n, {*bytes, *nibbles}) : input;
}

void add_block_weights(Translations& table) {
  table["com.microsoft.GatherBlockQuantized"] = gather_block_quantized;
  table["com.microsoft.MatMulNBits"] = matmul_nbits;
}

}  // namespace brink::formats::onnx
