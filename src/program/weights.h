#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/encoded_tensor.h"

namespace brink {

/// The index of a weight in its program's table.
using WeightId = std::int32_t;

/// It has one of the two. An encoded one is an f32 tensor to the steps that read it, and how long it stays narrow is up
/// to the backend.
struct Weight {
  Tensor data;
  std::optional<EncodedTensor> encoded = {};
};

std::string to_string(const Weight& weight);

/// The constants of a program. Each is here once, however many blocks read it and however often the file holds it.
class WeightTable {
 public:
  /// The id that these elements already have, or else a new one.
  WeightId add(const Tensor& tensor) { return add(Weight{tensor}); }
  WeightId add(Weight weight);

  const Weight& operator[](WeightId id) const { return weights_.at(id); }
  size_t size() const { return weights_.size(); }

 private:
  std::vector<Weight> weights_;
  /// By size and a sample of the elements.
  std::multimap<std::pair<size_t, size_t>, WeightId> by_sample_;
};

}  // namespace brink
