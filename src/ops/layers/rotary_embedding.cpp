#include "ops/layers/rotary_embedding.h"

#include "base/errors.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {

ElementTypes RotaryEmbedding::element_types(const Inputs& in) const {
  common_type(in, {0, 1, 2});
  return {float_type(in)};
}

Shapes RotaryEmbedding::shapes(const Inputs& in) const {
  for (const size_t input : {0, 1, 2}) require_rank_from(in, input, 1);
  const Dim& size = in.shape(0).dims().back();
  const Dim width = agreed(in.shape(1).dims().back(), in.shape(2).dims().back(), "the widths of the two tables");
  if (width.known().value_or(0) % 2 != 0 || provably_at_most(size + 1, width)) {
    throw InvalidModel("rows of {} elements cannot be rotated by tables of {} columns", size, width);
  }
  const Shape tables = broadcast(in.shape(1), in.shape(2));
  return one_shape(broadcast(in.shape(0), with_size(tables, tables.rank() - 1, 1)));
}

Dim RotaryEmbedding::flops(const Inputs& in, const Shapes& out) const {
  return size_between(out[0], 0, out[0].rank() - 1) * in.shape(1).dims().back() * 3;
}

std::string RotaryEmbedding::attributes() const { return AttributeText().flag("interleaved", interleaved).text(); }

void RotaryEmbedding::evaluate(const Inputs& in, Outputs& out) const {
  Ints shape = out.shape(0);
  const int64_t size = shape.back();
  std::vector<double> y = to_reals(broadcast_to(in[0], shape));
  const int64_t width = shape.back() = in[1].shape().back();
  const std::vector<double> cosines = to_reals(broadcast_to(in[1], shape));
  const std::vector<double> sines = to_reals(broadcast_to(in[2], shape));
  for (int64_t row = 0; row * size < std::ssize(y); ++row) {
    for (int64_t pair = 0; pair < width / 2; ++pair) {
      const int64_t i = interleaved ? 2 * pair : pair;
      const int64_t j = interleaved ? i + 1 : i + width / 2;
      const double a = y[row * size + i];
      const double b = y[row * size + j];
      y[row * size + i] = a * cosines[row * width + i] - b * sines[row * width + i];
      y[row * size + j] = b * cosines[row * width + j] + a * sines[row * width + j];
    }
  }
  store(out[0], 0, y.data(), std::ssize(y));
}

}  // namespace brink::ops
