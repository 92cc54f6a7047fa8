#include "data/long_tensors.h"

#include <algorithm>

#include "base/frames.h"
#include "base/text.h"

namespace brink::cli {

Tensor frames_of(const Tensor& tensor, size_t axis, int64_t first, int64_t count) {
  Ints shape = tensor.shape();
  shape[axis] = std::clamp<int64_t>(shape[axis] - first, 0, count);
  Tensor part(tensor.type(), shape);
  copy_frames(tensor, first, part, 0, shape[axis], axis);
  return part;
}

LongInput LongInput::of(const Tensor& tensor) {
  return {tensor.type(), tensor.shape(), [tensor] { return tensor; }, std::bind_front(frames_of, tensor)};
}

LongOutput LongOutput::of(const Tensor& tensor) {
  return {tensor.type(), tensor.shape(), std::bind_front(frames_of, tensor.reshaped({tensor.size()}), 0)};
}

std::vector<LongOutput> LongOutput::of(std::span<const Tensor> tensors) {
  std::vector<LongOutput> outputs;
  for (const Tensor& tensor : tensors) outputs.push_back(of(tensor));
  return outputs;
}

Tensor LongOutput::part_from(int64_t first) const {
  return elements(first, std::min(kPartBytes / static_cast<int64_t>(size_of(type)), product(shape) - first));
}

void LongOutput::for_each_part(const std::function<void(const Tensor&)>& take) const {
  for (int64_t first = 0; first < product(shape);) {
    const Tensor part = part_from(first);
    take(part);
    first += part.size();
  }
}

std::string type_text(ElementType type, const Ints& shape) { return format("{}{}", type, shape); }

}  // namespace brink::cli
