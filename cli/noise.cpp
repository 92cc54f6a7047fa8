#include "noise.h"

#include <algorithm>

#include "base/errors.h"
#include "base/numbers.h"
#include "console.h"

namespace brink::cli {
namespace {

bool is_a_batch(const Dimension& dimension, const std::vector<TensorInfo>& inputs) {
  return std::any_of(inputs.begin(), inputs.end(), [&](const TensorInfo& input) {
    if (!input.shape || input.shape->size() < 2) return false;
    const Dimension& first = input.shape->front();
    return &first == &dimension || (dimension.symbol != "?" && first.symbol == dimension.symbol);
  });
}

Ints noise_shape(const TensorInfo& input, const std::vector<TensorInfo>& inputs, std::optional<int64_t> open_size) {
  const auto is_settled = [&](const Dimension& dimension) {
    return dimension.size || open_size || is_a_batch(dimension, inputs);
  };
  if (!input.shape || !std::all_of(input.shape->begin(), input.shape->end(), is_settled)) {
    throw InvalidArgument(
        "input '{}' is {}, and its sizes are needed\n  hint: give --input_shape \"{}[SIZES]\", or -i FILE", input.name,
        input, input.name);
  }
  Ints shape;
  for (const Dimension& dimension : *input.shape) {
    shape.push_back(dimension.size ? *dimension.size : is_a_batch(dimension, inputs) ? 1 : open_size.value());
  }
  return shape;
}

}  // namespace

Tensor noise(ElementType type, const std::vector<int64_t>& shape, std::uint64_t& state) {
  // Wide integers are often indices, so they get only 0 and 1.
  const bool is_byte = type == ElementType::u8 || type == ElementType::i8;
  const double range = is_float(type) ? 1 : is_byte ? 256 : 2;
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    double value = next_uniform(state) * range;
    if (!is_float(type)) value = static_cast<int>(value);
    convert_elements(ElementType::f64, &value, type, tensor.data() + i * size_of(type), 1);
  }
  return tensor;
}

double next_uniform(std::uint64_t& state) {
  state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's 64-bit linear congruence.
  return static_cast<double>(state >> 11) * 0x1p-53;
}

void fill_with_noise(std::vector<Tensor>& tensors, const std::vector<TensorInfo>& inputs,
                     std::optional<int64_t> open_size) {
  std::uint64_t state = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tensors[i]) continue;
    tensors[i] = noise(inputs[i].type, noise_shape(inputs[i], inputs, open_size), state);
    const bool is_guessed = open_size && !inputs[i].static_shape();
    note("input '{}' is seeded noise, {}{}", inputs[i].name, tensors[i],
         is_guessed ? "; --input_shape sets other sizes" : "");
  }
}

}  // namespace brink::cli
