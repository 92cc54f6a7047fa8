#include "program/weights.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "base/numbers.h"

namespace brink {

WeightId WeightTable::add(const Tensor& tensor) {
  constexpr size_t kSampleBytes = 256;
  // Tensors that differ only outside the sample could otherwise take quadratic time.
  constexpr int kMostCompared = 8;
  const size_t bytes = tensor.size_bytes();
  const size_t sampled = std::min(bytes, kSampleBytes);
  const std::string_view sample(reinterpret_cast<const char*>(tensor.data()) + (bytes - sampled) / 2, sampled);
  const std::pair key(bytes, std::hash<std::string_view>()(sample));

  const auto [first, last] = by_sample_.equal_range(key);
  auto candidate = last;
  for (int compared = 0; candidate != first && compared < kMostCompared; ++compared) {
    const Tensor& known = weights_[(--candidate)->second].data;
    if (known.type() != tensor.type() || known.shape() != tensor.shape()) continue;
    if (known.data() == tensor.data() || identical(known, tensor)) return candidate->second;
  }
  weights_.push_back({tensor});
  return by_sample_.emplace(key, static_cast<WeightId>(weights_.size() - 1))->second;
}

}  // namespace brink
