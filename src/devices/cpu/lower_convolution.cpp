#include "base/numbers.h"
#include "devices/cpu/convolution.h"
#include "devices/cpu/products.h"
#include "kernels/depthwise.h"
#include "kernels/first_layer.h"
#include "ops/layers/conv.h"

namespace brink::cpu {
namespace {

/// Along one axis, outputs that all use the same taps: output first + i * output_step reads, for each tap, the input
/// position i * input_step + its offset. A convolution has one such phase; a transposed one, one for each remainder
/// of its stride.
struct Phase {
  int64_t first = 0;
  int64_t count = 0;
  int64_t output_step = 1;
  int64_t input_step = 1;
  Ints taps = {};
  Ints offsets = {};
};

std::vector<Phase> phases_along(const Convolution& conv, size_t axis) {
  const ops::Window& window = conv.window;
  const int64_t stride = window.strides[axis];
  const int64_t outputs = conv.output.shape[axis + 2];
  std::vector<Phase> phases;
  for (int64_t first = 0; first < (conv.transposed ? std::min(stride, outputs) : 1); ++first) {
    Phase& phase = phases.emplace_back(conv.transposed ? Phase{first, ceil_div(outputs - first, stride), stride, 1}
                                                       : Phase{0, outputs, 1, stride});
    for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
      const int64_t reach = tap * window.dilations[axis] - window.pads_before[axis];
      if (conv.transposed && (first - reach) % stride != 0) continue;
      phase.taps.push_back(tap);
      phase.offsets.push_back(conv.transposed ? (first - reach) / stride : reach);
    }
  }
  return phases;
}

/// The input with zeros stored wherever the phases reach outside it. Its address is still that of position 0.
View padded_input(Lowering& l, const Convolution& conv, const std::vector<std::vector<Phase>>& phases,
                  const Order& order, Packing packing) {
  Ints before(conv.input.rank());
  Ints shape = conv.input.shape;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    for (const Phase& phase : phases[axis - 2]) {
      for (const int64_t offset : phase.offsets) {
        before[axis] = std::max(before[axis], -offset);
        shape[axis] = std::max(shape[axis], (phase.count - 1) * phase.input_step + offset + 1);
      }
    }
    shape[axis] += before[axis];
  }
  View padded;
  if (conv.integer) {
    // Channels that are broadcast are all one element.
    const int64_t run = conv.input.strides[1] == 0 ? 1 : conv.weights.shape[2];
    padded = conv.integer->staged(l, conv.input, shape, before, order, run);
  } else if (shape == conv.input.shape) {
    padded = l.packed(conv.input, order, packing);
  } else {
    padded = l.temporary(ElementType::f32, shape, order);
    copy_with_padding(l, conv.input, padded, before, l.constant(filled(ElementType::f32, {}, 0)));
  }
  for (size_t axis = 2; axis < shape.size(); ++axis) padded = padded.sliced(axis, before[axis], conv.input.shape[axis]);
  return padded;
}

/// One product for one phase of each axis.
void emit_phase(Lowering& l, const Convolution& conv, const View& input, const std::vector<const Phase*>& phases,
                bool depthwise) {
  const int64_t outputs = conv.weights.shape[1];
  const int64_t inputs = conv.weights.shape[2];
  Loops loops{{input.shape[0], {input.strides[0], conv.output.strides[0], conv.residual.strides[0]}}};
  View output = conv.output;
  View residual = conv.residual;
  Ints tap_counts;
  for (size_t axis = 2; axis < input.rank(); ++axis) {
    const Phase& phase = *phases[axis - 2];
    output = output.sliced(axis, phase.first, phase.count, phase.output_step);
    residual = residual.sliced(axis, phase.first, phase.count, phase.output_step);
    loops.push_back(
        {phase.count, {input.strides[axis] * phase.input_step, output.strides[axis], residual.strides[axis]}});
    tap_counts.push_back(std::ssize(phase.taps));
  }

  OffsetTable input_offsets;
  OffsetTable weight_offsets;
  Ints tap(tap_counts.size());
  for (int64_t left = product(tap_counts); left > 0; --left, brink::advance(tap, tap_counts)) {
    int64_t in_input = 0;
    int64_t in_weights = 0;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      in_input += phases[axis]->offsets[tap[axis]] * input.strides[axis + 2];
      in_weights += phases[axis]->taps[tap[axis]] * conv.weights.strides[axis + 3];
    }
    for (int64_t channel = 0; channel < inputs; ++channel) {
      input_offsets.push_back(table_offset(in_input + channel * input.strides[1]));
      weight_offsets.push_back(table_offset(in_weights + channel * conv.weights.strides[2]));
    }
  }

  if (!depthwise) {
    loops.push_back({conv.groups, {inputs * input.strides[1], outputs, conv.residual.address ? outputs : 0, 1}});
  }
  Matrices matrices = depthwise ? depthwise_matrix(conv, std::move(weight_offsets))
                                : Matrices{.source = conv.weights,
                                           .offsets = std::move(weight_offsets),
                                           .columns = outputs,
                                           .column_step = conv.weights.strides[1],
                                           .bias = conv.bias,
                                           .loops = {{conv.groups, {conv.weights.strides[0], outputs}}},
                                           .row_scale = conv.input_scale};
  Product product{.input = input.address,
                  .offsets = std::move(input_offsets),
                  .columns = matrices.columns,
                  .output = output.address,
                  .residual = residual.address,
                  .loops = std::move(loops),
                  .activation = conv.activation,
                  .depthwise = depthwise};
  if (!conv.transposed && input.rank() == 4 && (depthwise || conv.groups == 1))
    product.lines = LineAction{input, output, window_2d(conv.window, input, output).y};
  const char* kernel = depthwise ? "depthwise_taps" : conv.transposed ? "transposed_conv_gemm" : "conv_gemm";
  if (conv.integer) return conv.integer->multiply(l, kernel, std::move(matrices), std::move(product));
  pack_and_multiply(l, kernel, std::move(matrices), std::move(product));
}

void emit_direct(Lowering& l, const Convolution& conv, bool depthwise) {
  std::vector<std::vector<Phase>> phases;
  Ints counts;
  for (size_t axis = 0; axis < conv.window.rank(); ++axis)
    counts.push_back(std::ssize(phases.emplace_back(phases_along(conv, axis))));
  // The product reads any layout. A few planes, as in a colour image, or a few pixels cost no more than channels-last.
  const int64_t channels = conv.input.shape[1];
  const bool as_it_is =
      !depthwise && (conv.integer ? channels < 4 : channels <= 4 || conv.input.size() <= 16 * channels);
  const View input = as_it_is ? padded_input(l, conv, phases, conv.input.order(), Packing::any)
                              : padded_input(l, conv, phases, channels_last(conv.input.rank()), Packing::rows);
  Ints index(counts.size());
  do {
    std::vector<const Phase*> chosen;
    for (size_t axis = 0; axis < index.size(); ++axis) chosen.push_back(&phases[axis][index[axis]]);
    emit_phase(l, conv, input, chosen, depthwise);
  } while (brink::advance(index, counts));
}

void emit_first_layer(Lowering& l, const Convolution& conv, const kernels::Window2d& window) {
  const View& input = conv.input;
  const View& weights = conv.weights;
  const Ints terms{window.y.kernel, window.x.kernel, input.shape[1]};
  OffsetTable input_offsets;
  OffsetTable weight_offsets;
  Ints at(3);
  do {
    input_offsets.push_back(table_offset(at[0] * window.y.dilation * input.strides[2] +
                                         at[1] * window.x.dilation * input.strides[3] + at[2] * input.strides[1]));
    weight_offsets.push_back(
        table_offset(at[0] * weights.strides[3] + at[1] * weights.strides[4] + at[2] * weights.strides[2]));
  } while (brink::advance(at, terms));
  const kernels::FirstLayer problem{
      .window = window, .channels = input.shape[1], .columns = weights.shape[1], .activation = conv.activation};
  const Address packed =
      pack_matrices(l, {weights, std::move(weight_offsets), problem.columns, weights.strides[1], conv.bias}).address;
  const auto run = [=, from = Image::of(input), to = Image::of(conv.output), isa = l.isa()](
                       const Frame& frame, int64_t image, Range lines, int) {
    kernels::FirstLayer call = problem;
    call.input = from.rows<const float>(frame, image);
    call.offsets = input_offsets.data();
    call.weights = frame.at(packed);
    call.output = to.rows(frame, image);
    kernels::first_layer(isa, call, lines);
  };
  l.emit_lines(l.tuned("conv_first_layer"), {input, conv.output, window.y, 1, run}, {packed},
               conv.output.size() * product(terms) / kernels::lanes(l.isa()) / 2);
}

void emit_depthwise_image(Lowering& l, const Convolution& conv, const kernels::Window2d& window,
                          const std::optional<LineSums>& line_sums) {
  const View input = l.packed(conv.input, channels_last(conv.input.rank()), Packing::rows);
  const Address weights =
      pack_matrices(l, depthwise_matrix(conv, strided_offsets(window.y.kernel * window.x.kernel, 1))).address;
  const kernels::DepthwiseImage problem{.window = window, .channels = conv.groups, .activation = conv.activation};
  const auto run = [=, from = Image::of(input), to = Image::of(conv.output), isa = l.isa()](
                       const Frame& frame, int64_t image, Range lines, int) {
    kernels::DepthwiseImage call = problem;
    call.input = from.rows<const float>(frame, image);
    call.output = to.rows(frame, image);
    call.weights = frame.at(weights);
    if (!line_sums) return kernels::depthwise_image(isa, call, lines);
    for (int64_t line = lines.begin; line < lines.end; line += 2) {
      const Range pair{line, std::min(line + 2, lines.end)};
      kernels::depthwise_image(isa, call, pair);
      line_sums->compute(frame, {image * window.y.output + pair.begin, image * window.y.output + pair.end});
    }
  };
  l.emit_lines(l.tuned(format("depthwise_{}x{}", window.y.kernel, window.x.kernel)),
               {input, conv.output, window.y, 1, run}, {weights, line_sums ? line_sums->sums.address : Address{}},
               conv.output.size() * window.y.kernel * window.x.kernel / kernels::lanes(l.isa()));
}

/// Turns a depthwise convolution with several outputs for each channel into one with a single output, by repeating
/// each input channel.
void repeat_channels(Lowering& l, Convolution& conv, const View& dense_weights) {
  const int64_t multiplier = conv.weights.shape[1];
  View repeated = conv.input;
  repeated.shape.insert(repeated.shape.begin() + 2, multiplier);
  repeated.strides.insert(repeated.strides.begin() + 2, 0);
  conv.groups *= multiplier;
  conv.input.shape[1] = conv.groups;
  conv.input = l.temporary(conv.input.type, conv.input.shape, channels_last(conv.input.rank()));
  l.copy(repeated, *conv.input.reshaped(repeated.shape));
  conv.weights.shape[0] = conv.groups;
  conv.weights.shape[1] = 1;
  conv.weights = *dense_weights.reshaped(conv.weights.shape);
}

}  // namespace

Matrices depthwise_matrix(const Convolution& conv, OffsetTable taps) {
  return {.source = conv.weights,
          .offsets = std::move(taps),
          .columns = conv.groups,
          .column_step = conv.weights.strides[0],
          .bias = conv.bias,
          .depthwise = true};
}

kernels::Window2d window_2d(const ops::Window& window, const View& input, const View& output) {
  const auto axis = [&](size_t i) {
    return kernels::Window2d::Axis{input.shape[i + 2],  output.shape[i + 2],   window.kernel[i],    window.strides[i],
                                   window.dilations[i], window.pads_before[i], window.pads_after[i]};
  };
  return {window.rank() == 2 ? axis(0) : kernels::Window2d::Axis{}, axis(window.rank() - 1)};
}

Image Image::of(const View& view) {
  return {view.address, view.strides[0], view.rank() == 4 ? view.strides[2] : 0, view.strides.back()};
}

Image Image::bytes_of(const View& view) {
  Image image = of(view);
  for (int64_t* step : {&image.image_step, &image.line_step, &image.step})
    *step *= static_cast<int64_t>(size_of(view.type));
  return image;
}

bool lower_convolution(Lowering& l, const Fused& group) {
  const Op& op = ops::unwrapped(group.node->op);
  const auto* forward = op.as<ops::Conv>();
  const auto* transposed = op.as<ops::ConvTranspose>();
  const bool is_integer = is_integer_product(l.graph(), *group.node);
  if ((forward == nullptr && transposed == nullptr) || !(is_integer || is_tuned_product(l.graph(), *group.node)))
    return false;

  const size_t rank = l.shape(group.result).size();
  const View weights = l.view(group.input(1), row_major(rank), Packing::dense);
  Convolution conv{.window = forward != nullptr
                                 ? forward->window.with_given_pads(l.graph().shape(group.input(0))).value()
                                 : transposed->with_given_pads(),
                   .groups = forward != nullptr ? forward->groups : transposed->groups,
                   .transposed = transposed != nullptr,
                   .input = l.view(group.input_scale ? group.unscaled_input : group.input(0)),
                   .bias = l.view(group.input(2), {0}, Packing::dense),
                   .residual = l.view(group.residual, channels_last(rank), Packing::rows),
                   .output = l.output(group.result, channels_last(rank), Packing::rows),
                   .activation = group.activation,
                   .input_scale = l.view(group.input_scale, row_major(rank), Packing::dense).address};
  if (!group.residual) conv.residual = {{}, ElementType::f32, conv.output.shape, Ints(rank)};
  Ints grouped = weights.shape;
  grouped[0] /= conv.groups;
  grouped.insert(grouped.begin(), conv.groups);
  conv.weights = *weights.reshaped(grouped);
  if (conv.transposed)
    conv.weights = conv.weights.transposed(with_outermost(with_outermost(row_major(rank + 1), 2), 0));

  // The depthwise kernels cannot give bare sums.
  const bool depthwise = conv.groups > 1 && conv.weights.shape[2] == 1 && conv.output.type != ElementType::i32;
  if (depthwise && conv.weights.shape[1] > 1) repeat_channels(l, conv, weights);
  if (is_integer) conv.integer.emplace(l, *group.node, depthwise);
  if (depthwise && !conv.transposed && !group.residual && rank <= 4) {
    const kernels::Window2d window = window_2d(conv.window, conv.input, conv.output);
    if (is_integer && emit_integer_depthwise_image(l, conv, window)) return true;
    if (!is_integer && kernels::has_depthwise_image_kernel(window)) {
      const bool sums_lines = group.is_averaged && conv.output.is_dense(channels_last(4)) &&
                              conv.output.size() * int64_t{sizeof(float)} >= l.traits().cache_bytes / 2;
      emit_depthwise_image(l, conv, window, sums_lines ? std::optional(l.keep_line_sums(group.result)) : std::nullopt);
      return true;
    }
  }
  if (rank == 4 && conv.groups == 1 && !conv.transposed && !group.residual && !group.input_scale && !is_integer) {
    const kernels::Window2d window = window_2d(conv.window, conv.input, conv.output);
    if (kernels::has_first_layer_kernel(window, conv.input.shape[1])) {
      emit_first_layer(l, conv, window);
      return true;
    }
  }
  const auto tile = best_winograd_tile(l, conv);
  if (!tile || !emit_winograd(l, conv, *tile)) emit_direct(l, conv, depthwise);
  return true;
}

}  // namespace brink::cpu
