#include "program/weights.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "base/numbers.h"
#include "base/text.h"

namespace brink {
namespace {

bool have_same_elements(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() && (a.data() == b.data() || identical(a, b));
}

/// Nibbles have a shape of their own, whatever that of their bytes is.
Tensor listed(const EncodedTensor& weights) {
  return weights.nibbles ? weights.stored.reshaped({weights.stored.size()}) : weights.stored;
}

bool are_same(const Weight& a, const Weight& b) {
  if (!a.encoded || !b.encoded) return !a.encoded && !b.encoded && have_same_elements(a.data, b.data);
  return a.encoded->block == b.encoded->block && a.encoded->nibbles == b.encoded->nibbles &&
         have_same_elements(a.encoded->scales, b.encoded->scales) &&
         have_same_elements(a.encoded->zero_points, b.encoded->zero_points) &&
         have_same_elements(listed(*a.encoded), listed(*b.encoded));
}

}  // namespace

std::string to_string(const Weight& weight) {
  if (!weight.encoded) return to_string(weight.data);
  const std::span<const int64_t> shape = weight.encoded->shape();
  return format("f32{} held as {}", Ints(shape.begin(), shape.end()), weight.encoded->encoding());
}

WeightId WeightTable::add(Weight weight) {
  const Tensor& tensor = weight.encoded ? weight.encoded->stored : weight.data;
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
    if (are_same(weights_[(--candidate)->second], weight)) return candidate->second;
  }
  weights_.push_back(std::move(weight));
  return by_sample_.emplace(key, static_cast<WeightId>(weights_.size() - 1))->second;
}

}  // namespace brink
