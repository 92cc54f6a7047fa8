#include "ops/layers/matmul.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "base/threads/cancellation.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"

namespace brink::ops {
namespace {

/// The sizes of one product of a MatMul's batch, with vectors taken as matrices.
struct Product {
  Dim rows;
  Dim depth;
  Dim columns;
};

Product product_of(const Inputs& in, bool transpose_b) {
  require_rank_from(in, 0, 1);
  require_rank_from(in, 1, transpose_b ? 2 : 1);
  const Dims& a = in.shape(0).dims();
  const Dims& b = in.shape(1).dims();
  const Dim& depth = b.size() == 1 || transpose_b ? b.back() : b[b.size() - 2];
  if (provably_different(a.back(), depth)) {
    throw InvalidModel("matrices of shapes {} and {}{} cannot be multiplied", in.shape(0), in.shape(1),
                       transpose_b ? " transposed" : "");
  }
  return {a.size() == 1 ? 1 : a[a.size() - 2], depth.is_known() ? depth : a.back(),
          b.size() == 1 ? 1 : b[b.size() - (transpose_b ? 2 : 1)]};
}

Dims batch_of(const Shape& matrices) {
  const Dims& dims = matrices.dims();
  return {dims.begin(), dims.end() - std::min<size_t>(dims.size(), 2)};
}

Dims result_batch(const Shape& a, const Shape& b) {
  const bool is_left =
      b.rank() <= 2 || (a.rank() == b.rank() && std::equal(b.dims().begin(), b.dims().end() - 2, a.dims().begin()));
  if (is_left) return batch_of(a);
  return broadcast(batch_of(a), batch_of(b)).dims();
}

template <class Wide>
void multiply(const Inputs& in, bool transpose_b, Tensor& y) {
  // b is widened a row at a time, once for this many rows of a.
  constexpr int64_t kRowsAtOnce = 32;
  const Product sizes = product_of(in, transpose_b);
  const int64_t rows = sizes.rows.value();
  const int64_t depth = sizes.depth.value();
  const int64_t columns = sizes.columns.value();
  const Ints batch = known_values(result_batch(in.shape(0), in.shape(1))).value();
  const Ints left_strides = broadcast_strides(known_values(batch_of(in.shape(0))).value(), batch);
  const Ints right_strides = broadcast_strides(known_values(batch_of(in.shape(1))).value(), batch);

  std::vector<Wide> a(std::min(rows, kRowsAtOnce) * depth);
  std::vector<Wide> b(transpose_b ? depth : columns);
  std::vector<Wide> sums;
  Ints position(batch.size());
  int64_t written = 0;
  do {
    const int64_t right = offset_of(position, right_strides) * depth * columns;
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      throw_if_cancelled();
      const int64_t count = std::min(kRowsAtOnce, rows - first);
      load(in[0], (offset_of(position, left_strides) * rows + first) * depth, a.data(), count * depth);
      sums.assign(count * columns, 0);
      for (int64_t j = 0; j < (transpose_b ? columns : depth); ++j) {
        load(in[1], right + j * std::ssize(b), b.data(), std::ssize(b));
        for (int64_t i = 0; i < count; ++i) {
          if (transpose_b) {
            sums[i * columns + j] = std::inner_product(b.begin(), b.end(), a.begin() + i * depth, Wide{});
          } else {
            add_scaled(a[i * depth + j], b.data(), 1, &sums[i * columns], 1, columns);
          }
        }
      }
      store(y, written, sums.data(), count * columns);
      written += count * columns;
    }
  } while (brink::advance(position, batch));
}

}  // namespace

ElementTypes MatMul::element_types(const Inputs& in) const { return {common_type(in, {1, 0})}; }

Shapes MatMul::shapes(const Inputs& in) const {
  const Product sizes = product_of(in, transpose_b);
  Dims dims = result_batch(in.shape(0), in.shape(1));
  if (in.rank(0) > 1) dims.push_back(sizes.rows);
  if (in.rank(1) > 1) dims.push_back(sizes.columns);
  return one_shape(std::move(dims));
}

std::optional<size_t> MatMul::carried_axis(const Inputs& in, size_t input, size_t axis) const {
  const size_t rank = in.rank(input);
  const size_t summed = input == 0 || transpose_b || rank == 1 ? rank - 1 : rank - 2;
  if (axis == summed) return std::nullopt;
  const size_t batch_rank = std::max<size_t>(broadcast_rank(in), 2) - 2;
  if (axis + 2 < rank) return axis + batch_rank + 2 - rank;
  return batch_rank + (input == 1 && in.rank(0) > 1 ? 1 : 0);
}

Dim MatMul::flops(const Inputs& in, const Shapes& out) const {
  return out[0].element_count() * product_of(in, transpose_b).depth * 2;
}

std::string MatMul::attributes() const {
  return AttributeText().flag("transpose_b", transpose_b).add("rounding_block", rounding_block, 0).text();
}

void MatMul::evaluate(const Inputs& in, Outputs& out) const {
  (is_float(in.element(0)) ? multiply<double> : multiply<std::uint64_t>)(in, transpose_b, out[0]);
}

}  // namespace brink::ops
