#include "graph/operators/prior_box.h"

#include <limits>

#include "base/numbers.h"
#include "graph/operators/build.h"
#include "ops/indexing/range.h"

namespace brink::ops {
namespace {

ValueId rows_of_four(Builder& b, const std::vector<float>& values) {
  return b.constant(Tensor::of({std::ssize(values) / 4, 4}, values));
}

/// [height, width, 1, 4]: each cell's column and row, in the order of a box's coordinates.
ValueId cell_positions(Builder& b, ValueId grid) {
  const ValueId sizes = cast(b, grid, ElementType::i64);
  const auto along = [&](int64_t axis, const Ints& new_axes, const std::vector<float>& coordinates) {
    const ValueId count = ops::gather(b, sizes, scalar_like(b, sizes, static_cast<double>(axis)));
    const ValueId cells = b.emit(Range{}, {scalar_like(b, sizes, 0), count, scalar_like(b, sizes, 1)});
    return mul(b, unsqueeze(b, cast(b, cells, ElementType::f32), new_axes), rows_of_four(b, coordinates));
  };
  const ValueId rows = along(0, {1, 2, 3}, {0, 1, 0, 1});
  return add(b, rows, along(1, {0, 2, 3}, {1, 0, 1, 0}));
}

}  // namespace

ValueId prior_boxes(Builder& b, const PriorBoxes& priors, ValueId grid, ValueId image, ValueId step) {
  constexpr float kNoBound = std::numeric_limits<float>::max();
  std::vector<float> pixels, shares, lowest, highest;
  for (const PriorBoxes::Box& box : priors.boxes) {
    for (const float side : {-0.5F, 0.5F}) {
      for (const auto& [size, shift] : {std::pair(box.width, box.shift_x), std::pair(box.height, box.shift_y)}) {
        pixels.push_back(shift + (box.relative ? 0 : side * size));
        shares.push_back(box.relative ? side * size : 0);
        lowest.push_back(priors.clip || (box.cropped && side < 0) ? 0 : -kNoBound);
        highest.push_back(priors.clip || (box.cropped && side > 0) ? 1 : kNoBound);
      }
    }
  }
  const ValueId x_y_x_y = integers(b, {1, 0, 1, 0});
  const ValueId cells = cell_positions(b, grid);
  const ValueId positions = add(b, cells, scalar_like(b, cells, priors.offset));
  const ValueId anchors = mul(b, positions, gather(b, step, x_y_x_y));
  const ValueId image_height = gather(b, image, integers(b, {0}));
  const ValueId edges = add(b, rows_of_four(b, pixels), mul(b, rows_of_four(b, shares), image_height));

  ValueId corners = add(b, anchors, edges);
  corners = div(b, corners, gather(b, image, x_y_x_y));
  corners = binary(b, Binary::Function::max, corners, rows_of_four(b, lowest));
  corners = binary(b, Binary::Function::min, corners, rows_of_four(b, highest));
  const ValueId variances =
      fill(b, rows_of_four(b, {priors.variances.begin(), priors.variances.end()}), shape_of(b, corners));
  return reshape(b, concat(b, {corners, variances}, 0), {2, -1});
}

}  // namespace brink::ops
