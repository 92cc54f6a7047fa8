#include "formats/common/composite/region_yolo.h"

#include "base/errors.h"
#include "formats/common/composite/size_lists.h"
#include "graph/operators/build.h"
#include "ops/movement/split.h"
#include "ops/reduction/softmax.h"

namespace brink::formats {

int64_t RegionYolo::channels() const {
  return checked_multiply(regions, checked_add(checked_add(coordinates, classes), 1));
}

ValueId region_yolo(Builder& b, ValueId x, const RegionYolo& layer) {
  using namespace ops;
  if (layer.regions == 0 && !layer.has_softmax) return x;
  if (!compatible(b.shape(x), Shape{Dim::unknown(), layer.channels(), Dim::unknown(), Dim::unknown()})) {
    throw InvalidModel("{} regions with {} coordinates and {} classes need an image of {} channels, but there is {}",
                       layer.regions, layer.coordinates, layer.classes, layer.channels(), b.shape(x));
  }
  const ValueId sizes = shape_of(b, x);
  const ValueId entries = integers(b, {layer.regions, layer.coordinates + layer.classes + 1});
  x = reshape(b, x, joined_lists(b, {list_element(b, sizes, 0), entries, slice(b, sizes, 0, 2, 4)}));
  ValueIds parts = b.emit_all(Split{2, 4}, {x, integers(b, {2, checked_add(layer.coordinates, -2), 1, layer.classes})});
  for (const size_t part : {0, 2}) parts[part] = unary(b, Unary::Function::sigmoid, parts[part]);
  parts[3] = layer.has_softmax ? b.emit(Softmax{2}, {parts[3]}) : unary(b, Unary::Function::sigmoid, parts[3]);
  if (!layer.has_softmax) return reshape(b, concat(b, parts, 2), sizes);

  const auto first = static_cast<int64_t>(layer.first_axis.in(4));
  const auto last = static_cast<int64_t>(layer.last_axis.in(4));
  return reshape(b, concat(b, parts, 2),
                 joined_lists(b, {slice(b, sizes, 0, 0, first), integers(b, {-1}), slice(b, sizes, 0, last + 1, 4)}));
}

}  // namespace brink::formats
