#pragma once

#include <map>
#include <vector>

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink {

/// The index of a weight in its program's table.
using WeightId = std::int32_t;

struct Weight {
  Tensor data;
};

inline std::string to_string(const Weight& weight) { return to_string(weight.data); }

/// The constants of a program. Each is here once, however many blocks read it and however often the file holds it.
class WeightTable {
 public:
  /// The id that these elements already have, or else a new one.
  WeightId add(const Tensor& tensor);

  const Weight& operator[](WeightId id) const { return weights_.at(id); }
  size_t size() const { return weights_.size(); }

 private:
  std::vector<Weight> weights_;
  /// By size and a sample of the elements.
  std::multimap<std::pair<size_t, size_t>, WeightId> by_sample_;
};

}  // namespace brink
