// Operators that ONNX called experimental and dropped in 2019. Converters of the time wrote them, and ONNX Runtime
// still runs them.
#include "base/numbers.h"
#include "formats/onnx/read/translations.h"
#include "ops/movement/slice.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;

ValueIds image_scaler(NodeReader& n) {
  const ValueId y = scaled(n, n.input(0), n.real("scale", 1));
  const std::vector<float> bias = n.reals("bias");
  if (bias.empty()) return {y};
  return {add(n, y, n.constant(converted(Tensor::of({std::ssize(bias), 1, 1}, bias), n.element(y))))};
}

ValueIds crop_border(NodeReader& n) {
  // Left, top, right and bottom; and a height and a width, which replace the last two.
  const Ints border = n.integers("border");
  const Ints sizes = n.integers("scale", Ints{});
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2)) {
    throw InvalidModel("'border' is {} and 'scale' is {}, but they should hold 4 and 2 sizes", border, sizes);
  }
  ValueId y = n.input(0);
  for (const int64_t axis : {0, 1}) {
    const int64_t start = border[1 - axis];
    const int64_t margin = border[3 - axis];
    const int64_t end = !sizes.empty() ? checked_add(start, sizes[axis]) : margin > 0 ? -margin : INT64_MAX;
    y = slice(n, y, 2 + axis, start, end);
  }
  return {y};
}

/// alpha * f(beta * x).
template <Unary::Function kFunction>
ValueIds between_factors(NodeReader& n) {
  return {scaled(n, unary(n, kFunction, scaled(n, n.input(0), n.real("beta"))), n.real("alpha"))};
}

}  // namespace

void add_experimental(Translations& table) {
  table["Affine"] = [](NodeReader& n) -> ValueIds {
    return {add(n, scaled(n, n.input(0), n.real("alpha", 1)), scalar_like(n, n.input(0), n.real("beta", 0)))};
  };
  table["Crop"] = crop_border;
  table["DynamicSlice"] = [](NodeReader& n) {
    return n.emit_all(Slice{}, {n.input(0), n.input(1), n.input(2), n.optional_input(3)});
  };
  table["ImageScaler"] = image_scaler;
  table["ParametricSoftplus"] = between_factors<Unary::Function::softplus>;
  table["Scale"] = [](NodeReader& n) -> ValueIds { return {scaled(n, n.input(0), n.real("scale", 1))}; };
  table["ScaledTanh"] = between_factors<Unary::Function::tanh>;
}

}  // namespace brink::formats::onnx
