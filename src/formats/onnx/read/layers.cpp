#include <algorithm>
#include <limits>

#include "base/numbers.h"
#include "formats/common/composite/patches.h"
#include "formats/common/composite/size_lists.h"
#include "formats/onnx/read/translations.h"
#include "ops/indexing/scatter.h"
#include "ops/layers/conv.h"
#include "ops/layers/matmul.h"
#include "ops/layers/pool.h"
#include "ops/layers/recurrent.h"
#include "ops/movement/pad.h"

namespace brink::formats::onnx {
namespace {

using namespace ops;
using enum ElementType;
using U = Unary::Function;

/// One value for each spatial axis. Exporters also write an empty list for the default.
Ints per_axis(NodeReader& n, std::string_view name, size_t count, int64_t fallback) {
  // Small enough for any arithmetic on two of them to fit.
  constexpr int64_t kLargest = std::numeric_limits<std::int32_t>::max();
  Ints values = n.integers(name, Ints{});
  if (values.empty()) values.assign(count, fallback);
  const bool fits =
      std::all_of(values.begin(), values.end(), [&](int64_t v) { return v >= -kLargest && v <= kLargest; });
  if (values.size() != count || !fits) throw InvalidModel("'{}' is {}, but should hold {} sizes", name, values, count);
  return values;
}

bool has_kernel_of_open_size(NodeReader& n) {
  return n.integers("kernel_shape", Ints{}).empty() && has_open_kernel(n, n.input(1));
}

/// For a kernel of open size, it says only how many axes there are.
Window any_conv_window(NodeReader& n) {
  return has_kernel_of_open_size(n) ? read_window(n, Ints(n.rank(n.input(1)) - 2, 1)) : read_conv_window(n, n.input(1));
}

ValueId plus_bias(NodeReader& n, ValueId y, const Window& window) {
  return n.optional_input(2) ? add(n, y, lay_along(n, n.input(2), 0, window.rank() + 1)) : y;
}

ValueId conv(NodeReader& n) {
  const Window window = any_conv_window(n);
  const int64_t groups = n.integer("group", 1);
  if (has_kernel_of_open_size(n))
    return plus_bias(n, convolve_patches(n, n.input(0), n.input(1), window, groups), window);
  return n.emit(Conv{window, groups}, {n.input(0), n.input(1), n.optional_input(2)});
}

ValueIds conv_transpose(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId weights = n.input(1);
  Window window = any_conv_window(n);
  const size_t rank = window.rank();
  const int64_t groups = n.integer("group", 1);
  const ValueId extra = integers(n, per_axis(n, "output_padding", rank, 0));
  Ints wanted = n.integers("output_shape", Ints{});
  if (wanted.size() == rank + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && wanted.size() != rank) throw InvalidModel("'output_shape' is {} for {} axes", wanted, rank);
  window.check(n.shape(x));

  ValueId before = integers(n, window.pads_before);
  ValueId after = sub(n, integers(n, window.pads_after), extra);
  if (!wanted.empty() || window.padding != Window::Padding::given) {
    const auto larger = [&](ValueId a, ValueId b) { return binary(n, Binary::Function::max, a, b); };
    Ints known_spans;
    for (size_t axis = 0; axis < rank; ++axis) known_spans.push_back(window.span(axis));
    const ValueId spans = has_kernel_of_open_size(n) ? kernel_spans(n, weights, window) : integers(n, known_spans);
    // What the full result has beyond the wanted size. SAME wants input * stride, but never extends the result.
    const ValueId surplus = wanted.empty() ? larger(sub(n, spans, integers(n, window.strides)), scaled(n, extra, -1))
                                           : sub(n, full_transposed_sizes(n, x, spans, window), integers(n, wanted));
    const ValueId total = larger(add(n, surplus, extra), integers(n, {0}));
    const ValueId half = div(n, total, integers(n, {2}));
    before = window.padding == Window::Padding::same_upper ? half : sub(n, total, half);
    after = sub(n, surplus, before);
  }
  if (has_kernel_of_open_size(n) || n.constant_value(before) == nullptr || n.constant_value(after) == nullptr) {
    return {plus_bias(n, cropped_transposed(n, x, weights, window, groups, before, after), window)};
  }
  window.pads_before = to_integers(*n.constant_value(before));
  window.pads_after = to_integers(*n.constant_value(after));
  window.padding = Window::Padding::given;
  return n.emit_all(ConvTranspose{window, groups}, {x, weights, n.optional_input(2)});
}

ValueIds causal_conv_with_state(NodeReader& n) {
  const ValueId x = n.input(0);
  const ValueId weights = n.input(1);
  Window window = Window::of({n.shape(weights)[2].value()});
  window.dilations = {n.integer("dilation", 1)};
  const int64_t history = window.span(0) - 1;
  const ValueId past = n.optional_input(3);
  const ValueId all = past ? concat(n, {past, x}, 2) : n.emit(Pad{}, {x, integers(n, {0, 0, history, 0, 0, 0})});
  const ValueId bias = n.optional_input(2);
  // With no new frame, no window fits, and the result is as empty as x.
  const bool is_empty = n.shape(x).is_ranked() && n.shape(x)[2] == 0;
  const ValueId y = is_empty ? x : n.emit(Conv{window, n.shape(weights)[0].value()}, {all, weights, bias});
  const bool is_activated = n.choice<size_t>("activation", "none", {"none", "silu", "swish"}) > 0;
  return {is_activated ? unary(n, U::swish, y, 1) : y, slice(n, all, 2, -history, history > 0 ? INT64_MAX : 0)};
}

ValueIds max_pool(NodeReader& n) {
  const auto order = n.flag("storage_order") ? MaxPool::Indices::column_major : MaxPool::Indices::row_major;
  return n.emit_all(MaxPool{pool_window(n), n.has_output(1) ? order : MaxPool::Indices::none}, {n.input(0)});
}

/// The p-norm over whatever `sum` adds up.
ValueId norm(NodeReader& n, const std::function<ValueId(ValueId)>& sum) {
  const ValueId x = unary(n, U::abs, n.input(0));
  const float p = n.real("p", 2);
  const ValueId total = sum(binary(n, Binary::Function::pow, x, scalar_like(n, x, p)));
  return binary(n, Binary::Function::pow, total, scalar_like(n, x, 1.0 / p));
}

ValueIds lp_pool(NodeReader& n) {
  const Window window = with_overhang_as_padding(pool_window(n));
  const auto taps = static_cast<double>(product(window.kernel));
  return {norm(n, [&](ValueId x) { return scaled(n, n.emit(AveragePool{window, true}, {x}), taps); })};
}

ValueId global_pool(NodeReader& n, Reduce::Function function, ValueId x) {
  return n.emit(Reduce{function}, {x, axes_from(n, x, 2)});
}

ValueIds max_unpool(NodeReader& n) {
  const ValueId x = n.input(0);
  const Window window = read_window(n, n.integers("kernel_shape"));
  ValueId sizes = n.optional_input(2);
  if (!sizes) {
    Ints strides{1, 1};
    Ints offsets{0, 0};
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      strides.push_back(window.strides[axis]);
      offsets.push_back(window.span(axis) - window.strides[axis] - window.pads_before[axis] - window.pads_after[axis]);
    }
    sizes = add(n, mul(n, shape_of(n, x), integers(n, strides)), integers(n, offsets));
  }
  const auto flat = [&](ValueId value) { return reshape(n, value, Ints{-1}); };
  const ValueId zeros = flat(fill(n, scalar_like(n, x, 0), sizes));
  return {reshape(n, n.emit(ScatterElements{}, {zeros, flat(n.input(1)), flat(x)}), sizes)};
}

ValueIds col2im(NodeReader& n) {
  const Window window = read_window(n, Ints(known_length(n, n.input(1), "image shape"), 1));
  return {fold_patches(n, n.input(0), as_list(n, n.input(1)), as_list(n, n.input(2)), window)};
}

/// alpha * A * B, with either transposed.
ValueId scaled_product(NodeReader& n, ValueId a, ValueId b) {
  if (n.flag("transA")) a = transpose_matrices(n, a);
  const bool is_vector = n.op() == "FusedMatMul" && n.shape(b).is_ranked() && n.rank(b) == 1;
  return scaled(n, n.emit(MatMul{n.flag("transB") && !is_vector}, {a, b}), n.real("alpha", 1));
}

ValueIds fused_matmul(NodeReader& n) {
  // With this flag, an operand has its rows in front of the batch axes.
  const auto operand = [&](size_t input, std::string_view flag) {
    const ValueId x = n.input(input);
    if (!n.flag(flag) || n.rank(x) < 3) return x;
    Ints order = first_integers(n.rank(x));
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    return transpose(n, x, order);
  };
  const ValueId a = operand(0, "transBatchA");
  return {scaled_product(n, a, operand(1, "transBatchB"))};
}

ValueId gemm(NodeReader& n) {
  n.ignore({"broadcast"});
  const ValueId y = scaled_product(n, n.input(0), n.input(1));
  const ValueId c = n.optional_input(2);
  const float beta = n.real("beta", 1);
  return c && beta != 0 ? add(n, y, scaled(n, c, beta)) : y;
}

ValueIds grouped_matmul(NodeReader& n) {
  const ValueId rows = unsqueeze(n, n.input(0), {1, 2});
  const ValueId y = squeeze(n, n.emit(MatMul{n.flag("transB")}, {rows, gather(n, n.input(1), n.input(2))}), {2});
  return {n.optional_input(3) ? add(n, y, gather(n, n.input(3), n.input(2))) : y};
}

/// Hands out `values` in turn, and then each caller's own default.
std::function<float(float)> in_turn(std::vector<float> values) {
  return [values = std::move(values), next = size_t{0}](float fallback) mutable {
    return next < values.size() ? values[next++] : fallback;
  };
}

ValueIds activated(NodeReader& n, ValueId x, std::vector<float> parameters) {
  const std::string_view name = n.text("activation", "");
  const auto next = in_turn(std::move(parameters));
  if (name.empty()) return {x};
  if (name != "Clip") return n.emit_all(named_activation(name, next, next), {x});
  const float low = next(std::numeric_limits<float>::lowest());
  return {unary(n, U::clip, x, low, next(std::numeric_limits<float>::max()))};
}

ValueIds fused_conv(NodeReader& n) {
  const ValueId residual = n.optional_input(3);
  return activated(n, residual ? add(n, conv(n), residual) : conv(n), n.reals("activation_params"));
}

ValueIds fused_gemm(NodeReader& n) {
  std::vector<float> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (n.has(name)) parameters.push_back(n.real(name));
  }
  return activated(n, gemm(n), parameters);
}

std::vector<Unary> recurrent_activations(NodeReader& n, const Recurrent& op) {
  const auto alphas = in_turn(n.reals("activation_alpha"));
  const auto betas = in_turn(n.reals("activation_beta"));
  std::vector<Unary> activations;
  for (const std::string_view name : n.texts("activations"))
    activations.push_back(named_activation(name, alphas, betas));
  // RNN's default lists two, and exporters copy it for one direction.
  if (op.cell == Recurrent::Cell::rnn && op.directions() == 1 && activations.size() == 2) activations.pop_back();

  std::vector<Unary> usual;
  for (int64_t direction = 0; direction < op.directions(); ++direction) {
    if (op.cell != Recurrent::Cell::rnn) usual.push_back({U::sigmoid});
    usual.insert(usual.end(), op.cell == Recurrent::Cell::lstm ? 2 : 1, {U::tanh});
  }
  return activations == usual ? std::vector<Unary>{} : activations;
}

ValueIds recurrent(NodeReader& n) {
  using enum Recurrent::Cell;
  return read_recurrent(n, n.op() == "LSTM" ? lstm : n.op() == "GRU" ? gru : rnn, n.inputs());
}

}  // namespace

Window read_window(NodeReader& n, Ints kernel) {
  const size_t rank = kernel.size();
  Window window = Window::of(std::move(kernel));
  window.strides = per_axis(n, "strides", rank, 1);
  window.dilations = per_axis(n, "dilations", rank, 1);
  const Ints pads = per_axis(n, "pads", 2 * rank, 0);
  const std::string_view padding = n.text("auto_pad", "");
  if (padding.empty() || padding == "NOTSET") {
    window.pads_before.assign(pads.begin(), pads.begin() + static_cast<int64_t>(rank));
    window.pads_after.assign(pads.begin() + static_cast<int64_t>(rank), pads.end());
  } else {
    window.padding = n.choice<Window::Padding>("auto_pad", "", {"VALID", "SAME_UPPER", "SAME_LOWER"});
  }
  return window;
}

Window read_conv_window(NodeReader& n, ValueId weights) {
  Ints kernel = n.integers("kernel_shape", Ints{});
  if (kernel.empty()) {
    for (size_t axis = 2; axis < n.rank(weights); ++axis) kernel.push_back(n.shape(weights)[axis].value());
  }
  return read_window(n, std::move(kernel));
}

Window pool_window(NodeReader& n) {
  Window window = read_window(n, n.integers("kernel_shape"));
  window.ceil_mode = n.flag("ceil_mode") && window.padding == Window::Padding::given;
  return window;
}

Window with_overhang_as_padding(Window window) {
  for (size_t axis = 0; window.ceil_mode && axis < window.rank(); ++axis) {
    int64_t& after = window.pads_after[axis];
    after = std::max(after, checked_add(std::min(checked_add(after, window.strides[axis]), window.span(axis)), -1));
  }
  window.ceil_mode = false;
  return window;
}

ValueIds read_recurrent(NodeReader& n, Recurrent::Cell cell, ValueIds inputs) {
  using enum Recurrent::Cell;
  n.ignore({"output_sequence"});
  Recurrent op{.cell = cell};
  op.direction = n.choice<Recurrent::Direction>("direction", "forward", {"forward", "reverse", "bidirectional"});
  op.hidden_size =
      n.has("hidden_size")
          ? n.integer("hidden_size")
          : n.shape(inputs.size() > Recurrent::kRecurrence ? inputs[Recurrent::kRecurrence] : ValueId{})[2].value();
  op.activations = recurrent_activations(n, op);
  if (n.has("clip")) op.clip = n.real("clip");
  op.linear_before_reset = op.cell == gru && n.flag("linear_before_reset");
  op.input_forget = op.cell == lstm && n.flag("input_forget");
  if (!n.flag("layout")) return n.emit_all(op, inputs);

  for (const size_t index : {Recurrent::kX, Recurrent::kInitialH, Recurrent::kInitialC}) {
    if (n.optional_input(index)) inputs[index] = transpose(n, inputs[index], {1, 0, 2});
  }
  ValueIds outputs = n.emit_all(op, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = transpose(n, outputs[i], i == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2});
  return outputs;
}

void add_layers(Translations& table) {
  table["AveragePool"] = [](NodeReader& n) {
    return n.emit_all(AveragePool{pool_window(n), n.flag("count_include_pad")}, {n.input(0)});
  };
  table["CausalConvWithState"] = causal_conv_with_state;
  table["Col2Im"] = col2im;
  table["Conv"] = [](NodeReader& n) -> ValueIds { return {conv(n)}; };
  table["ConvTranspose"] = conv_transpose;
  table["Einsum"] = [](NodeReader& n) -> ValueIds { return {einsum(n, n.text("equation"), n.inputs())}; };
  table["Gemm"] = [](NodeReader& n) -> ValueIds { return {gemm(n)}; };
  table["GlobalAveragePool"] = [](NodeReader& n) -> ValueIds {
    return {global_pool(n, Reduce::Function::mean, n.input(0))};
  };
  table["GlobalLpPool"] = [](NodeReader& n) -> ValueIds {
    return {norm(n, [&](ValueId x) { return global_pool(n, Reduce::Function::sum, x); })};
  };
  table["GlobalMaxPool"] = [](NodeReader& n) -> ValueIds {
    return {global_pool(n, Reduce::Function::max, n.input(0))};
  };
  table["GroupedMatMul"] = grouped_matmul;
  table["GRU"] = table["LSTM"] = table["RNN"] = recurrent;
  table["LpPool"] = lp_pool;
  table["MatMul"] = [](NodeReader& n) { return n.emit_all(MatMul{}, {n.input(0), n.input(1)}); };
  table["MaxPool"] = max_pool;
  table["MaxUnpool"] = max_unpool;
  table["com.microsoft.FusedConv"] = fused_conv;
  table["com.microsoft.FusedGemm"] = fused_gemm;
  table["com.microsoft.FusedMatMul"] = fused_matmul;
}

}  // namespace brink::formats::onnx
