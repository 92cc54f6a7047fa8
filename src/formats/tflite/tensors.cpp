#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/tflite/model.h"

namespace brink::formats::tflite {
namespace {

enum SparsityField : std::uint8_t { kTraversalOrder, kBlockMap, kLevels };
/// Each of the two lists is a union, whose type is the field before it.
enum LevelField : std::uint8_t { kIsCompressed, kDenseSize, kSegments = 3, kIndices = 5 };

Ints index_list(const FlatTable& level, int field) {
  const FlatTable list = level.table(field);
  const auto kind = level.scalar<std::uint8_t>(field - 1);
  return kind == 1 ? list.list<std::int32_t>(0) : kind == 2 ? list.list<std::uint16_t>(0) : list.list<std::uint8_t>(0);
}

/// A sparse tensor is a tree with a level for each axis, and one more for each axis that is divided into blocks.
class Densifier {
 public:
  Densifier(const FlatTable& sparsity, const Tensor& values, Tensor& dense) : values_(values), dense_(dense) {
    const Ints order = sparsity.list<std::int32_t>(kTraversalOrder);
    const Ints blocked = sparsity.list<std::int32_t>(kBlockMap);
    const std::vector<FlatTable> tables = sparsity.tables(kLevels);
    const size_t rank = dense.rank();
    require(blocked.size() <= rank && order.size() == rank + blocked.size() && tables.size() == order.size() &&
            is_permutation(order));

    Ints extents = dense.shape();
    Ints strides = row_major_strides(extents);
    const Ints level_of = inverse_permutation(order);
    for (size_t i = 0; i < blocked.size(); ++i) {
      const int64_t axis = blocked[i];
      const int64_t block = tables[level_of[rank + i]].scalar<std::int32_t>(kDenseSize);
      require(axis >= 0 && axis < static_cast<int64_t>(rank) && block > 0 && extents[axis] % block == 0);
      extents.push_back(block);
      strides.push_back(int64_t{strides[axis]});
      extents[axis] /= block;
      strides[axis] *= block;
    }
    for (size_t i = 0; i < order.size(); ++i) {
      const Level& level = levels_.emplace_back(
          Level{extents[order[i]], strides[order[i]], tables[i].scalar<std::uint8_t>(kIsCompressed) != 0,
                index_list(tables[i], kSegments), index_list(tables[i], kIndices)});
      require(std::is_sorted(level.segments.begin(), level.segments.end()));
    }
  }

  /// `branch` counts through the nodes of the level above, and `offset` is where that node starts in the dense tensor.
  void visit(size_t depth, int64_t branch, int64_t offset) {
    if (depth == levels_.size()) {
      require(branch < values_.size());
      const size_t width = size_of(dense_.type());
      std::memcpy(dense_.data() + offset * width, values_.data() + branch * width, width);
      return;
    }
    const Level& level = levels_[depth];
    if (!level.is_compressed) {
      for (int64_t i = 0; i < level.extent; ++i) {
        visit(depth + 1, checked_multiply(branch, level.extent) + i, offset + i * level.stride);
      }
      return;
    }
    require(branch + 1 < std::ssize(level.segments));
    for (int64_t i = level.segments[branch]; i < level.segments[branch + 1]; ++i) {
      require(i >= 0 && i < std::ssize(level.indices) && level.indices[i] >= 0 && level.indices[i] < level.extent);
      visit(depth + 1, i, offset + level.indices[i] * level.stride);
    }
  }

 private:
  struct Level {
    int64_t extent;
    int64_t stride;
    bool is_compressed;
    Ints segments;
    Ints indices;
  };

  static void require(bool holds) {
    if (!holds) throw InvalidModel("its sparse layout does not fit its shape and data");
  }

  const Tensor& values_;
  Tensor& dense_;
  std::vector<Level> levels_;
};

/// Two to a byte, the first in the low bits.
Tensor unpacked_nibbles(std::string_view data, const Ints& sizes) {
  if (std::ssize(data) != ceil_div(product(sizes), 2)) {
    throw InvalidModel("{} bytes cannot hold 4-bit integers of shape {}", data.size(), sizes);
  }
  Tensor tensor(ElementType::i8, sizes);
  const std::span<std::int8_t> values = tensor.values<std::int8_t>();
  for (size_t i = 0; i < values.size(); ++i) {
    const int bits = (static_cast<std::uint8_t>(data[i / 2]) >> (i % 2 * 4)) & 15;
    values[i] = static_cast<std::int8_t>(bits < 8 ? bits : bits - 16);
  }
  return tensor;
}

}  // namespace

Tensor stored_tensor(const TensorDef& tensor, const MappedFile& file) {
  const ElementType type = tensor.type().element;
  if (tensor.is_external) throw Unsupported("its data is in another file");
  if (std::any_of(tensor.sizes.begin(), tensor.sizes.end(), [](int64_t size) { return size < 0; })) {
    throw InvalidModel("its shape is {}", tensor.sizes);
  }
  if (tensor.stored_type == StoredType::int4) return unpacked_nibbles(tensor.data, tensor.sizes);
  if (type == ElementType::boolean) return converted(file.tensor(ElementType::u8, tensor.sizes, tensor.data), type);
  if (product(tensor.sizes) == 0) return {type, tensor.sizes};
  if (!tensor.sparsity) return file.tensor(type, tensor.sizes, tensor.data);

  Tensor dense(type, tensor.sizes);
  if (tensor.data.empty()) return dense;
  const Tensor values = file.tensor(type, {static_cast<int64_t>(tensor.data.size() / size_of(type))}, tensor.data);
  Densifier(tensor.sparsity, values, dense).visit(0, 0, 0);
  return dense;
}

}  // namespace brink::formats::tflite
