#include "formats/onnx/write/written_weights.h"

#include <cstring>

#include "base/numbers.h"
#include "ops/layers/matmul.h"
#include "ops/quantized/quantize_linear.h"

namespace brink::formats::onnx {
namespace {

/// Smaller ones stay in the graph that reads them, and a Transpose is worth it only for larger ones still.
constexpr size_t kLeastSharedBytes = 1025;
constexpr size_t kLeastTransposedBytes = 64 << 10;

Hash128 hash_of_elements(const Tensor& tensor) {
  return hash_bytes({reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes()});
}

/// It stops at the first difference, which for unrelated weights comes at once.
bool is_transpose_of(const Tensor& tensor, const Tensor& matrix) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  const size_t width = size_of(matrix.type());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      if (std::memcmp(matrix.data() + (row * columns + column) * width, tensor.data() + (column * rows + row) * width,
                      width) != 0)
        return false;
    }
  }
  return true;
}

}  // namespace

void WrittenWeights::add(const Weight& weight) {
  const Tensor& tensor = weight.tensor;
  if (tensor.size_bytes() < kLeastSharedBytes) return;
  const auto [entry, is_new] = by_elements_.emplace(hash_of_elements(tensor), weight);
  if (is_new && tensor.rank() == 2 && tensor.size_bytes() >= kLeastTransposedBytes)
    matrices_.emplace(std::pair(tensor.shape()[0], tensor.shape()[1]), &entry->second);
}

const Weight* WrittenWeights::find(const Tensor& tensor) const {
  if (tensor.size_bytes() < kLeastSharedBytes) return nullptr;
  const auto entry = by_elements_.find(hash_of_elements(tensor));
  return entry != by_elements_.end() && identical(entry->second.tensor, tensor) ? &entry->second : nullptr;
}

const Weight* WrittenWeights::find_transposed(const Tensor& tensor) const {
  if (tensor.rank() < 2) return nullptr;
  const auto [first, last] = matrices_.equal_range({tensor.shape().end()[-1], tensor.shape().end()[-2]});
  for (auto entry = first; entry != last; ++entry) {
    const Tensor& matrix = entry->second->tensor;
    if (matrix.type() == tensor.type() && matrix.size() == tensor.size() && is_transpose_of(tensor, matrix))
      return entry->second;
  }
  return nullptr;
}

std::set<ValueId> parts_of_dequantized_matrices(const Graph& graph) {
  const auto dequantizer = [&](ValueId value) {
    const Node* node = graph.producer(value);
    return node != nullptr && node->op.is<ops::DequantizeLinear>() ? node : nullptr;
  };
  std::set<ValueId> parts;
  for (const Node& node : graph.nodes()) {
    if (!node.op.is<ops::MatMul>() || dequantizer(node.inputs[0]) != nullptr) continue;
    if (const Node* weights = dequantizer(node.inputs[1])) parts.insert(weights->inputs.begin(), weights->inputs.end());
  }
  return parts;
}

}  // namespace brink::formats::onnx
