#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/tflite/model.h"
#include "formats/tflite/schema.h"

namespace brink::formats::tflite {
namespace {

template <class Table>
Ints indices_in(const void* table) {
  return list_of<Ints>(or_defaults(static_cast<const Table*>(table)).values());
}

/// Empty for a type that the verifier does not know, and so has passed over.
Ints index_list(schema::Indices type, const void* table) {
  if (type == schema::Indices::WideIndices) return indices_in<schema::WideIndices>(table);
  if (type == schema::Indices::ShortIndices) return indices_in<schema::ShortIndices>(table);
  return type == schema::Indices::ByteIndices ? indices_in<schema::ByteIndices>(table) : Ints();
}

/// A sparse tensor is a tree with a level for each axis, and one more for each axis that is divided into blocks.
class Densifier {
 public:
  Densifier(const schema::Sparsity& sparsity, const Tensor& values, Tensor& dense) : values_(values), dense_(dense) {
    const Ints order = list_of<Ints>(sparsity.traversal_order());
    const Ints blocked = list_of<Ints>(sparsity.blocked_axes());
    const std::vector<const schema::SparseLevel*> tables = tables_of(sparsity.levels());
    const size_t rank = dense.rank();
    require(blocked.size() <= rank && order.size() == rank + blocked.size() && tables.size() == order.size() &&
            is_permutation(order));

    Ints extents = dense.shape();
    Ints strides = row_major_strides(extents);
    const Ints level_of = inverse_permutation(order);
    for (size_t i = 0; i < blocked.size(); ++i) {
      const int64_t axis = blocked[i];
      const int64_t block = tables[level_of[rank + i]]->dense_size();
      require(axis >= 0 && axis < static_cast<int64_t>(rank) && block > 0 && extents[axis] % block == 0);
      extents.push_back(block);
      strides.push_back(int64_t{strides[axis]});
      extents[axis] /= block;
      strides[axis] *= block;
    }
    for (size_t i = 0; i < order.size(); ++i) {
      const schema::SparseLevel& table = *tables[i];
      const Level& level = levels_.emplace_back(Level{extents[order[i]], strides[order[i]], table.format() != 0,
                                                      index_list(table.segments_type(), table.segments()),
                                                      index_list(table.indices_type(), table.indices())});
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

/// Several to a byte, the first in the low bits. `type` is i8 or u8.
Tensor unpacked(std::string_view data, const Ints& sizes, int bits, ElementType type) {
  const int per_byte = 8 / bits;
  if (std::ssize(data) != ceil_div(product(sizes), per_byte)) {
    throw InvalidModel("{} bytes cannot hold {}-bit integers of shape {}", data.size(), bits, sizes);
  }
  Tensor tensor(type, sizes);
  const int levels = 1 << bits;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int code = (static_cast<std::uint8_t>(data[i / per_byte]) >> (i % per_byte * bits)) & (levels - 1);
    tensor.data()[i] = static_cast<std::byte>(type == ElementType::i8 && code >= levels / 2 ? code - levels : code);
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
  if (const int bits = tensor.packed_bits(); bits != 0) return unpacked(tensor.data, tensor.sizes, bits, type);
  if (type == ElementType::boolean) return converted(file.tensor(ElementType::u8, tensor.sizes, tensor.data), type);
  if (product(tensor.sizes) == 0) return {type, tensor.sizes};
  if (tensor.sparsity == nullptr) return file.tensor(type, tensor.sizes, tensor.data);

  Tensor dense(type, tensor.sizes);
  if (tensor.data.empty()) return dense;
  const Tensor values = file.tensor(type, {static_cast<int64_t>(tensor.data.size() / size_of(type))}, tensor.data);
  Densifier(*tensor.sparsity, values, dense).visit(0, 0, 0);
  return dense;
}

}  // namespace brink::formats::tflite
