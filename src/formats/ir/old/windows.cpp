#include <algorithm>
#include <functional>
#include <numeric>

#include "formats/ir/old/layer_reader.h"
#include "formats/ir/spellings.h"
#include "ops/layers/conv.h"
#include "ops/layers/pool.h"

// Convolution, pooling and resampling of [N, C, spatial...].
namespace brink::formats::ir::old {
namespace {

using namespace ops;

/// Version 2 has an attribute for each of two axes.
Window planar_window(const Attributes& data) {
  const auto pair = [&](std::string_view y, std::string_view x, const Ints& fallback) {
    return Ints{data.integer(y, fallback[0]), data.integer(x, fallback[1])};
  };
  Window window = Window::of({data.integer("kernel-y"), data.integer("kernel-x")});
  window.strides = pair("stride-y", "stride-x", window.strides);
  std::ranges::replace(window.strides, 0, 1);
  window.dilations = pair("dilation-y", "dilation-x", window.dilations);
  window.pads_before = pair("pad-y", "pad-x", window.pads_before);
  window.pads_after = pair("pad-b", "pad-r", window.pads_before);
  return window;
}

Window listed_window(const Attributes& data) {
  const auto list = [&](std::string_view name, const Ints& fallback) {
    return data.has(name) ? data.integers(name) : fallback;
  };
  Window window = Window::of(data.integers("kernel"));
  window.strides = list("strides", window.strides);
  window.dilations = list("dilations", window.dilations);
  window.pads_before = list("pads_begin", window.pads_before);
  window.pads_after = list("pads_end", window.pads_before);
  return window;
}

/// Both ports have the window's axes.
Window checked_window(const NodeReader& n) {
  Window window = n.data.has("kernel") ? listed_window(n.data) : planar_window(n.data);
  window.padding = n.data.choice("auto_pad", kPaddings, "explicit");
  if (window.padding != Window::Padding::given || n.data.word("auto_pad", "") == "valid")
    window.pads_before = window.pads_after = Ints(window.rank());
  window.check(input_sizes(n));
  window.check(output_sizes(n));
  return window;
}

/// The pads at the end that let `steps` windows lie along an axis of `length`.
int64_t pads_to_fit(const Window& window, size_t axis, int64_t steps, int64_t length) {
  const int64_t reach = checked_multiply(steps - 1, window.strides[axis]);
  return checked_add(checked_add(reach, window.span(axis) - window.pads_before[axis]), -length);
}

/// The engine padded the end as far as the output port needed, and early files rely on that.
Window padded_to_port(const NodeReader& n, Window window) {
  if (window.padding != Window::Padding::given) return window;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t pads = pads_to_fit(window, axis, output_sizes(n)[axis + 2], input_sizes(n)[axis + 2]);
    if (pads > window.pads_after[axis] && pads < window.span(axis)) window.pads_after[axis] = pads;
  }
  return window;
}

/// The operands of a convolution whose weights are [rows, columns / groups, kernel...].
ValueIds filter_operands(NodeReader& n, const Window& window, int64_t rows, int64_t columns) {
  const int64_t groups = n.data.integer("group", 1);
  if (groups < 1 || columns % groups != 0) throw InvalidModel("{} channels do not make {} groups", columns, groups);
  Ints sizes{rows, columns / groups};
  sizes.insert(sizes.end(), window.kernel.begin(), window.kernel.end());
  return {n[0], layer_weights(n, sizes), layer_biases(n, output_sizes(n)[1])};
}

ValueId convolution(NodeReader& n) {
  const Window window = padded_to_port(n, checked_window(n));
  return n.b.emit(Conv{window, n.data.integer("group", 1)},
                  filter_operands(n, window, output_sizes(n)[1], input_sizes(n)[1]));
}

/// An output padding shows only in the port.
ValueId deconvolution(NodeReader& n) {
  Window window = ConvTranspose{checked_window(n)}.with_given_pads();
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t pads = pads_to_fit(window, axis, input_sizes(n)[axis + 2], output_sizes(n)[axis + 2]);
    if (pads > window.pads_after[axis] - window.strides[axis] && pads < window.pads_after[axis] + window.strides[axis])
      window.pads_after[axis] = pads;
  }
  return n.b.emit(ConvTranspose{window, n.data.integer("group", 1)},
                  filter_operands(n, window, input_sizes(n)[1], output_sizes(n)[1]));
}

/// As in Caffe, sizes are rounded up unless the file says otherwise, which some say only by their ports.
ValueId pooling(NodeReader& n) {
  constexpr Spelling<bool> kIsMax[] = {{"max", true}, {"avg", false}};
  Window window = checked_window(n);
  window.ceil_mode = window.padding == Window::Padding::given && n.data.word("auto_pad", "") != "valid" &&
                     n.data.word("rounding_type", n.data.word("rounding-type", "ceil")) != "floor";
  const Ints port = output_sizes(n);
  if (!window.ceil_mode || window.output_sizes(input_sizes(n)) != Dims(port.begin() + 2, port.end())) {
    window.ceil_mode = false;
    window = padded_to_port(n, window);
  }
  if (n.data.choice("pool-method", kIsMax, "max")) return n.b.emit(MaxPool{window}, {n[0]});
  // Padding counts only if there is some at the start.
  const bool is_padded = window.with_given_pads(input_sizes(n)).value_or(window).pads_before != Ints(window.rank());
  return n.b.emit(AveragePool{window, is_padded && !n.data.flag("exclude-pad")}, {n[0]});
}

/// Resizes to what a second input says, or else to the port's sizes. With `by_factor` those grow with the input.
ValueId resize_to_port(NodeReader& n, Resize op, ValueId x, bool by_factor) {
  Builder& b = n.b;
  const Ints from = input_sizes(n), to = output_sizes(n);
  if (from.size() < 3 || from.size() != to.size()) throw InvalidModel("it cannot resize {} to {}", from, to);
  op.axes = first_integers(to.size());
  op.axes.erase(op.axes.begin(), op.axes.begin() + 2);
  ValueId sizes = integers(b, permuted(to, op.axes));
  if (n.has(1) && !is_stored(n, 1)) {
    sizes = slice(b, input_sizes(n, 1).size() > 1 ? shape_of(b, n[1]) : n.list(1), 0, -std::ssize(op.axes), INT64_MAX);
  } else if (by_factor && !n.has(1)) {
    Ints times, parts;
    for (const int64_t axis : op.axes) {
      const int64_t common = std::gcd(from[axis], to[axis]);
      times.push_back(to[axis] / common);
      parts.push_back(from[axis] / common);
    }
    sizes = div(b, mul(b, slice(b, shape_of(b, n[0]), 0, 2, INT64_MAX), integers(b, times)), integers(b, parts));
  }
  return b.emit(op, {x, {}, {}, sizes});
}

ValueId interp(NodeReader& n) {
  const int64_t before = n.data.integer("pad_beg", 0), after = n.data.integer("pad_end", 0);
  // As in Caffe, these only crop.
  if (before > 0) n.data.refuse("pad_beg");
  if (after > 0) n.data.refuse("pad_end");
  const ValueId x = before == 0 && after == 0
                        ? n[0]
                        : n.b.emit(Pad{}, {n[0], integers(n.b, {0, 0, before, before, 0, 0, after, after})});
  const auto coordinates =
      n.data.flag("align_corners", true) ? Resize::Coordinates::align_corners : Resize::Coordinates::asymmetric;
  return resize_to_port(n, {Resize::Mode::linear, coordinates}, x, n.data.real("height", 0) == 0);
}

ValueId resample(NodeReader& n) {
  constexpr Spelling<Resize::Mode> kModes[] = {{"caffe.resampleparameter.nearest", Resize::Mode::nearest},
                                               {"caffe.resampleparameter.linear", Resize::Mode::linear}};
  Resize op{.mode = n.data.choice("type", kModes)};
  const Ints from = input_sizes(n), to = output_sizes(n);
  const auto any_axis = [&](auto differs) { return !std::ranges::equal(from, to, std::not_fn(differs)); };
  if (op.mode == Resize::Mode::nearest) {
    op.rounding = Resize::Rounding::round_prefer_ceil;
  } else if (n.data.flag("antialias") && any_axis(std::greater())) {
    // The engine would narrow its filter along an axis that grows.
    if (any_axis(std::less())) n.data.refuse("antialias");
    op.antialias = op.exclude_outside = true;
  }
  return resize_to_port(n, op, n[0], n.data.has("factor"));
}

}  // namespace

Translations window_translations() {
  return {{"Convolution", convolution},
          {"Deconvolution", deconvolution},
          {"Interp", interp},
          {"Pooling", pooling},
          {"Resample", resample}};
}

}  // namespace brink::formats::ir::old
