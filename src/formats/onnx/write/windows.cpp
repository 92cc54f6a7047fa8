// The windows that ONNX Runtime refuses or misplaces.
#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/numbers.h"
#include "formats/common/composite/helpers.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/write/rewrites.h"
#include "graph/operators/integer_products.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"
#include "ops/movement/pad.h"
#include "ops/quantized/dynamic.h"
#include "ops/quantized/quantized.h"
#include "ops/vision/resize.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using B = Binary::Function;

/// Pads for all axes of [N, C, spatial...].
ValueId spatial_pads(Builder& b, ValueId before, ValueId after) {
  return joined_lists(b, {integers(b, {0, 0}), before, integers(b, {0, 0}), after});
}

/// Pads x as the window would, and takes the padding out of the window.
ValueId pad_ahead(Builder& b, ValueId x, Window& window, const Tensor& value) {
  ValueId before = integers(b, window.pads_before);
  ValueId after = integers(b, window.pads_after);
  if (window.padding != Window::Padding::given) {
    Ints reach;
    for (size_t axis = 0; axis < window.rank(); ++axis) reach.push_back(window.span(axis) - 1);
    const ValueId last = sub(b, slice(b, shape_of(b, x), 0, 2, INT64_MAX), scalar(b, i64, 1));
    const ValueId needed = sub(b, integers(b, reach), binary(b, B::mod, last, integers(b, window.strides)));
    const ValueId total = binary(b, B::max, needed, scalar(b, i64, 0));
    before = div(b, total, scalar(b, i64, 2));
    after = sub(b, total, before);
    if (window.padding == Window::Padding::same_lower) std::swap(before, after);
  }
  window.padding = Window::Padding::given;
  window.pads_before = window.pads_after = Ints(window.rank(), 0);
  return b.emit(Pad{}, {x, spatial_pads(b, before, after), b.constant(value)});
}

/// ONNX Runtime's automatic padding ignores dilation, and turns negative where a stride is longer than the kernel.
bool is_padded_wrongly(const Window& window) {
  if (window.padding == Window::Padding::given) return false;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] > 1 || window.strides[axis] > window.kernel[axis]) return true;
  }
  return false;
}

/// `op` is a Conv, or a Quantized around one.
Replacement legalize_convolution(Builder& b, const Op& op, ValueIds in) {
  Conv conv = *unwrapped(op).as<Conv>();
  const auto* wrapper = op.as<Quantized>();
  if (wrapper == nullptr && !is_float(b.element(in[0])))
    throw Unsupported("ONNX convolves only floats and 8-bit integers");
  if (!is_padded_wrongly(conv.window.with_given_pads(b.shape(in[0])).value_or(conv.window))) return std::nullopt;
  const Ints zero{wrapper != nullptr ? wrapper->inputs.at(0)->zero_points[0] : 0};
  in[0] = pad_ahead(b, in[0], conv.window, from_integers(b.element(in[0]), {}, zero));
  return b.emit_all(rewrapped(op, conv), in);
}

/// ONNX Runtime's pools also refuse pads as large as the kernel.
bool is_pooled_wrongly(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (std::max(window.pads_before[axis], window.pads_after[axis]) >= window.kernel[axis]) return true;
  }
  return is_padded_wrongly(window);
}

/// The same positions without `ceil_mode`, by more padding at the end.
Window rounded_down(Window window) {
  for (size_t axis = 0; window.ceil_mode && axis < window.rank(); ++axis) {
    int64_t& pad = window.pads_after[axis];
    pad = std::max(pad, std::min(pad + window.strides[axis], window.span(axis)) - 1);
  }
  window.ceil_mode = false;
  return window;
}

Replacement legalize_pool(Builder& b, MaxPool op, const ValueIds& in) {
  const Window given = op.window.with_given_pads(b.shape(in[0])).value_or(op.window);
  if (!is_pooled_wrongly(given) && !may_drop_last_window(given)) return std::nullopt;
  op.window = rounded_down(given);
  if (!is_pooled_wrongly(op.window)) return b.emit_all(op, in);
  if (op.indices != MaxPool::Indices::none) {
    if (!is_pooled_wrongly(given)) return std::nullopt;
    throw Unsupported("ONNX Runtime cannot give the positions of the maxima under this padding");
  }
  const ValueId padded = pad_ahead(b, in[0], op.window, lowest_value(b.element(in[0])));
  return b.emit_all(op, {padded});
}

Replacement legalize_pool(Builder& b, const AveragePool& op, const ValueIds& in, int64_t opset) {
  const ValueId x = in[0];
  const Window given = op.window.with_given_pads(b.shape(x)).value_or(op.window);
  const bool drops = may_drop_last_window(given);
  const bool rounds_right = op.count_padding ? !given.ceil_mode || opset >= (drops ? 22 : 19) : !drops;
  if (!is_pooled_wrongly(given) && rounds_right) return std::nullopt;
  const Window whole = rounded_down(given);
  if (!op.count_padding && !is_pooled_wrongly(whole)) return b.emit_all(AveragePool{whole}, in);

  // The mean with zeros for padding, over the share of the window that counts.
  const auto mean_with_zeros = [&](ValueId values, Window window) {
    const ValueId padded = pad_ahead(b, values, window, Tensor(b.element(x), {}));
    return b.emit(AveragePool{window}, {padded});
  };
  const ValueId means = mean_with_zeros(x, whole);
  if (op.count_padding && whole == given) return ValueIds{means};
  const ValueId one = scalar_like(b, x, 1);
  ValueId counted = fill(b, one, joined_lists(b, {integers(b, {1, 1}), slice(b, shape_of(b, x), 0, 2, INT64_MAX)}));
  Window rest = whole;
  if (op.count_padding) {
    counted =
        b.emit(Pad{}, {counted, spatial_pads(b, integers(b, given.pads_before), integers(b, given.pads_after)), one});
    for (size_t axis = 0; axis < rest.rank(); ++axis) {
      rest.pads_before[axis] = 0;
      rest.pads_after[axis] -= given.pads_after[axis];
    }
  }
  const ValueId least_share = scalar_like(b, x, 1 / static_cast<double>(product(whole.kernel)));
  return ValueIds{div(b, means, binary(b, B::max, mean_with_zeros(counted, rest), least_share))};
}

/// ONNX can extend the result only at its end, and by less than the stride.
Replacement legalize_transposed(Builder& b, ConvTranspose op, const ValueIds& in) {
  Window& window = op.window = op.with_given_pads();
  Ints before;
  Ints after;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    before.push_back(std::max<int64_t>(-window.pads_before[axis], 0));
    after.push_back(-window.pads_after[axis] < window.strides[axis] ? 0 : -window.pads_after[axis]);
    window.pads_before[axis] += before.back();
    window.pads_after[axis] += after.back();
  }
  if (before == Ints(window.rank(), 0) && after == before) return std::nullopt;
  const ValueId y =
      b.emit(Pad{}, {b.emit(op, {in[0], in[1]}), spatial_pads(b, integers(b, before), integers(b, after))});
  return ValueIds{at(in, 2) ? add(b, y, lay_along(b, in[2], 1, window.rank() + 2)) : y};
}

/// The axes of a resize that may change.
Ints changing_axes(const Builder& b, const Resize& op, const ValueIds& in) {
  const Inputs facts = b.graph().facts(in);
  const Shape result = op.shapes(facts)[0];
  const bool sizes_are_known = at(in, 3) ? facts.dims(3).has_value() : facts.constant(2) != nullptr;
  Ints axes;
  for (size_t axis = 0; sizes_are_known && axis < result.rank(); ++axis) {
    // Exporters write out the size that an open batch had.
    const bool stays =
        axis == 0 ? !provably_different(result[0], facts.shape(0)[0]) : op.carried_axis(facts, 0, axis).has_value();
    if (!stays) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

/// ONNX Runtime blends only the axes of pictures and volumes. Any others are done one at a time, as a matrix's rows.
Replacement legalize_resize(Builder& b, const Resize& op, const ValueIds& in) {
  const bool is_separable =
      op.aspect_ratio == Resize::AspectRatio::stretch && op.coordinates != Resize::Coordinates::tf_crop_and_resize;
  if (op.mode == Resize::Mode::nearest || !is_separable || !b.shape(in[0]).is_ranked()) return std::nullopt;
  const size_t rank = b.rank(in[0]);
  const Ints axes = changing_axes(b, op, in);
  const auto stays = [&](int64_t axis) { return std::find(axes.begin(), axes.end(), axis) == axes.end(); };
  const bool is_linear = op.mode == Resize::Mode::linear;
  if (rank == 2 || (is_linear && rank == 3) || (rank == 4 && stays(0) && (stays(1) || (is_linear && stays(3)))) ||
      (is_linear && rank == 5 && stays(0) && stays(1)) || axes.empty()) {
    return std::nullopt;
  }
  Resize rows = op;
  rows.axes.clear();
  const std::vector<size_t> listed = distinct_axes(op.axes.empty() ? first_integers(rank) : op.axes, rank);
  ValueId x = in[0];
  for (const int64_t axis : axes) {
    const int64_t entry = std::find(listed.begin(), listed.end(), static_cast<size_t>(axis)) - listed.begin();
    Ints order = first_integers(rank);
    std::swap(order[axis], order.back());
    x = transpose(b, x, order);
    const ValueId matrix = reshape(b, x, joined_lists(b, {integers(b, {-1}), size_of_axis(b, x, -1)}));
    const ValueId y =
        at(in, 3)
            ? b.emit(rows,
                     {matrix, {}, {}, joined_lists(b, {size_of_axis(b, matrix, 0), list_element(b, in[3], entry)})})
            : b.emit(rows,
                     {matrix,
                      {},
                      b.constant(from_reals(f32, {2}, std::array{1.0, real_at(*b.constant_value(in[2]), entry)}))});
    x = transpose(b, reshape(b, y, joined_lists(b, {slice(b, shape_of(b, x), 0, 0, -1), size_of_axis(b, y, 1)})),
                  order);
  }
  return ValueIds{x};
}

}  // namespace

bool may_drop_last_window(const Window& window) {
  for (size_t axis = 0; window.ceil_mode && axis < window.rank(); ++axis) {
    if (window.strides[axis] > 1 && window.pads_after[axis] + window.strides[axis] > window.span(axis)) return true;
  }
  return false;
}

Replacement legalize_windows(Builder& b, const Op& op, const ValueIds& in, int64_t opset) {
  if (unwrapped(op).is<Conv>()) return legalize_convolution(b, op, in);
  if (const auto* sums = op.as<IntegerProduct>(); sums != nullptr && sums->op.is<Conv>()) {
    const Window& window = sums->op.as<Conv>()->window;
    if (is_padded_wrongly(window.with_given_pads(b.shape(in[0])).value_or(window)))
      return ValueIds{spell_out_product(b, sums->op, in)};
  }
  if (const auto* conv = op.as<ConvTranspose>()) return legalize_transposed(b, *conv, in);
  if (const auto* pool = op.as<MaxPool>()) return legalize_pool(b, *pool, in);
  if (const auto* pool = op.as<AveragePool>()) return legalize_pool(b, *pool, in, opset);
  const auto* resize = op.as<Resize>();
  return resize != nullptr ? legalize_resize(b, *resize, in) : std::nullopt;
}

}  // namespace brink::formats::onnx
