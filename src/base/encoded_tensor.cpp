#include "base/encoded_tensor.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"

namespace brink {

EncodedTensor EncodedTensor::unpacked() const {
  return {nibbles ? nibbles->unpacked(stored) : stored, scales, zero_points, block};
}

EncodedTensor::Run EncodedTensor::run_at(int64_t element) const {
  const std::span<const int64_t> sizes = shape();
  Run run{(nibbles ? size() : stored.size()) - element};
  if (!scales) return run;
  int64_t inner = 1;
  int64_t scale_stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0; inner *= sizes[axis]) {
    if (scales.shape()[axis] == 1) continue;
    const int64_t size = sizes[axis];
    const int64_t position = element / inner % size;
    const int64_t index = position / block[axis];
    if (scale_stride == 1) {
      run.has_own_scales = inner == 1 && block[axis] == 1;
      const int64_t end = run.has_own_scales ? size : std::min(size, (index + 1) * block[axis]);
      run.count = (end - position) * inner - element % inner;
    }
    run.first_scale += index * scale_stride;
    scale_stride *= scales.shape()[axis];
  }
  return run;
}

int64_t EncodedTensor::size_bytes() const {
  return static_cast<int64_t>(stored.size_bytes() + scales.size_bytes() + zero_points.size_bytes());
}

Tensor EncodedTensor::decoded() const {
  Tensor result = converted(unpacked().stored, ElementType::f32);
  if (!scales) return result;
  float* values = result.values<float>().data();
  const float* factors = scales.values<float>().data();
  const float* zeros = zero_points ? zero_points.values<float>().data() : nullptr;
  for (int64_t element = 0; element < result.size();) {
    const Run run = run_at(element);
    for (int64_t i = 0; i < run.count; ++i, ++element) {
      const int64_t at = run.first_scale + (run.has_own_scales ? i : 0);
      values[element] = (values[element] - (zeros != nullptr ? zeros[at] : 0)) * factors[at];
    }
  }
  return result;
}

std::string EncodedTensor::encoding() const {
  if (!scales) return to_string(stored.type());
  const std::string type = !nibbles ? to_string(stored.type()) : nibbles->type() == ElementType::u8 ? "u4" : "i4";
  std::string text = format("{} with a scale{}", type, zero_points ? " and zero point" : "");
  for (size_t axis = 0; scales.size() > 1 && axis < block.size(); ++axis)
    text += format("{}{}", axis == 0 ? " for each " : "x", block[axis]);
  return text;
}

}  // namespace brink
