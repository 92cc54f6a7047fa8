#pragma once

#include <map>
#include <set>
#include <string>

#include "base/hash.h"
#include "formats/onnx/write/weights.h"
#include "graph/graph.h"

namespace brink::formats::onnx {

/// The large constants that a file has so far. Optimising gives each body its own copy of the weights that it reads,
/// and folds the Transpose of a tied embedding; with this they are still written once.
class WrittenWeights {
 public:
  void add(const Weight& weight);
  /// These give null if there is none.
  const Weight* find(const Tensor& tensor) const;
  /// The matrix whose transpose this is, but for leading axes of one element.
  const Weight* find_transposed(const Tensor& tensor) const;

 private:
  std::map<Hash128, Weight> by_elements_;
  /// The sizes of the matrices among them.
  std::multimap<std::pair<int64_t, int64_t>, const Weight*> matrices_;
};

/// The levels, scales and zero points of the matrices that multiply floats. ONNX Runtime joins such a DequantizeLinear
/// and its MatMul, and in a subgraph fails to load unless these are the subgraph's own initializers.
std::set<ValueId> parts_of_dequantized_matrices(const Graph& graph);

}  // namespace brink::formats::onnx
