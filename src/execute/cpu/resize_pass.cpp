#include "execute/cpu/resize_pass.h"

#include "execute/cpu/products.h"

namespace brink::cpu {

std::optional<ResizePass> ResizePass::along(const ops::Resize& op, const Inputs& facts, size_t axis) {
  for (size_t i = 1; i < facts.size(); ++i) {
    if (facts.has(i) && facts.constant(i) == nullptr) return std::nullopt;
  }
  ResizePass pass{axis};
  bool extrapolates = false;
  op.for_each_output(facts, axis, [&](std::span<const ops::Resize::Tap> taps) {
    for (const ops::Resize::Tap& tap : taps) {
      if (tap.weight != 0) pass.taps.push_back({table_offset(tap.index), static_cast<float>(tap.weight)});
    }
    extrapolates = extrapolates || std::ssize(pass.taps) == pass.starts.back();
    pass.starts.push_back(table_offset(std::ssize(pass.taps)));
  });
  if (extrapolates) return std::nullopt;
  return pass;
}

std::optional<int64_t> ResizePass::repeats(int64_t input_size) const {
  if (input_size == 0 || std::ssize(taps) != size() || size() % input_size != 0) return std::nullopt;
  for (int64_t i = 0; i < size(); ++i) {
    if (taps[i].weight != 1 || taps[i].row != i / (size() / input_size)) return std::nullopt;
  }
  return size() / input_size;
}

}  // namespace brink::cpu
