#include "execute/cpu/convolution.h"
#include "execute/cpu/line_sums.h"
#include "execute/cpu/products.h"
#include "kernels/depthwise.h"
#include "kernels/first_layer.h"

namespace brink::cpu {
namespace {

/// The input with zeros stored wherever the phases reach outside it. Its address is still that of position 0.
View padded_input(CpuBinder& binder, const Convolution& conv, const Phases& phases, const Order& order,
                  Packing packing) {
  Ints before(conv.input.rank());
  Ints shape = conv.input.shape;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    for (const Phase& phase : phases.along(axis - 2)) {
      for (const int64_t offset : phase.offsets) {
        before[axis] = std::max(before[axis], -offset);
        shape[axis] = std::max(shape[axis], (phase.count - 1) * phase.input_step + offset + 1);
      }
    }
    shape[axis] += before[axis];
  }
  View padded;
  if (conv.integer) {
    padded = conv.integer->staged(binder, conv.input, shape, before, order, phases.run(), packing);
  } else if (shape == conv.input.shape) {
    padded = binder.packed(conv.input, order, packing);
  } else {
    padded = binder.temporary(ElementType::f32, shape, order);
    copy_with_padding(binder, conv.input, padded, before, binder.filled(ElementType::f32, {}, 0));
  }
  for (size_t axis = 2; axis < shape.size(); ++axis) padded = padded.sliced(axis, before[axis], conv.input.shape[axis]);
  return padded;
}

/// The place of a choice of phases among those that were prepared, which may be more than these sizes have.
size_t prepared_index(const PreparedWeights& prepared, const Ints& choice) {
  size_t index = 0;
  for (size_t axis = 0; axis < choice.size(); ++axis) index = index * prepared.phase_counts[axis] + choice[axis];
  return index;
}

Address packed_weights(CpuBinder& binder, const Convolution& conv, const Phases& phases, const Ints& choice) {
  if (const PreparedWeights* prepared = binder.prepared())
    return binder.weights(prepared->matrices.at(prepared_index(*prepared, choice)));
  if (!conv.integer) return binder.pack_in_each_run(packing_of(binder.isa(), phases.matrices(choice)));
  const auto kernel = conv.is_depthwise ? kernels::PackedFor::depthwise_taps : kernels::PackedFor::gemm;
  return binder.pack_in_each_run(
      conv.integer->packing_of(conv.integer->in_words(phases.matrices(choice), phases.run()), kernel));
}

/// Of a convolution that is not transposed.
Address packed_weights(CpuBinder& binder, const Convolution& conv) {
  return packed_weights(binder, conv, Phases(conv), Ints(conv.window.rank()));
}

/// One product for one phase of each axis.
void emit_phase(CpuBinder& binder, const Convolution& conv, const View& input, const Phases& phases,
                const Ints& choice) {
  const int64_t outputs = conv.weights.shape[1];
  Loops loops{{input.shape[0], {input.strides[0], conv.output.strides[0], conv.residual.strides[0]}}};
  View output = conv.output;
  View residual = conv.residual;
  for (size_t axis = 2; axis < input.rank(); ++axis) {
    const Phase& phase = phases.along(axis - 2)[choice[axis - 2]];
    output = output.sliced(axis, phase.first, phase.count, phase.output_step);
    residual = residual.sliced(axis, phase.first, phase.count, phase.output_step);
    loops.push_back(
        {phase.count, {input.strides[axis] * phase.input_step, output.strides[axis], residual.strides[axis]}});
  }
  if (!conv.is_depthwise) {
    loops.push_back(
        {conv.groups, {conv.weights.shape[2] * input.strides[1], outputs, conv.residual.address ? outputs : 0, 1}});
  }
  const PreparedWeights* prepared = binder.prepared();
  Product product{.input = input.address,
                  .offsets = phases.input_offsets(choice, input),
                  .weights = packed_weights(binder, conv, phases, choice),
                  .columns = conv.is_depthwise ? conv.groups : outputs,
                  .output = output.address,
                  .residual = residual.address,
                  .loops = std::move(loops),
                  .activation = conv.activation,
                  .depthwise = conv.is_depthwise,
                  .paired = prepared != nullptr && prepared->is_paired(prepared_index(*prepared, choice))};
  if (prepared != nullptr) product.narrow = prepared->narrow_form(prepared_index(*prepared, choice));
  if (conv.input_scale) {
    product.weights =
        with_scaled_rows(binder, product.weights, conv.input_scale, std::ssize(product.offsets), product.columns);
  }
  if (!conv.transposed && input.rank() == 4 && (conv.is_depthwise || conv.groups == 1)) {
    product.lines = LineAction{input, output, window_2d(conv.window, input, output).y};
  }
  const char* kernel = conv.is_depthwise ? "depthwise_taps" : conv.transposed ? "transposed_conv_gemm" : "conv_gemm";
  if (conv.integer) return conv.integer->multiply(binder, kernel, std::move(product), phases.run());
  multiply_by_matrices(binder, kernel, std::move(product));
}

View direct_input(CpuBinder& binder, const Convolution& conv, const Phases& phases) {
  const size_t rank = conv.input.rank();
  const int64_t channels = conv.input.shape[1];
  if (conv.integer) {
    const bool joins_pixels = conv.is_planar || phases.run() > conv.weights.shape[2];
    return padded_input(binder, conv, phases, conv.is_planar ? row_major(rank) : channels_last(rank),
                        joins_pixels ? Packing::dense : Packing::rows);
  }
  // The product reads any layout. A few planes, as in a colour image, or a few pixels cost no more than channels-last.
  const bool needs_rows = binder.prepared() != nullptr && binder.prepared()->needs_rows();
  if (!conv.is_depthwise && !needs_rows && (channels <= 4 || conv.input.size() <= 16 * channels)) {
    return padded_input(binder, conv, phases, conv.input.order(), Packing::any);
  }
  return padded_input(binder, conv, phases, channels_last(rank), Packing::rows);
}

void emit_first_layer(CpuBinder& binder, const Convolution& conv, const kernels::Window2d& window) {
  const View& input = conv.input;
  const Ints terms{window.y.kernel, window.x.kernel, input.shape[1]};
  OffsetTable input_offsets;
  Ints at(3);
  do {
    input_offsets.push_back(table_offset(at[0] * window.y.dilation * input.strides[2] +
                                         at[1] * window.x.dilation * input.strides[3] + at[2] * input.strides[1]));
  } while (brink::advance(at, terms));
  const kernels::FirstLayer problem{
      .window = window, .channels = input.shape[1], .columns = conv.weights.shape[1], .activation = conv.activation};
  const Address packed = packed_weights(binder, conv);
  const auto run = [=, from = Image::of(input), to = Image::of(conv.output), isa = binder.isa()](
                       const Frame& frame, int64_t image, Range lines, int) {
    kernels::FirstLayer call = problem;
    call.input = from.rows<const float>(frame, image);
    call.offsets = input_offsets.data();
    call.weights = frame.at(packed);
    call.output = to.rows(frame, image);
    kernels::first_layer(isa, call, lines);
  };
  binder.emit_lines(binder.tuned("conv_first_layer"), {input, conv.output, window.y, 1, run}, {packed},
                    conv.output.size() * product(terms) / kernels::lanes(binder.isa()) / 2);
}

void emit_depthwise_image(CpuBinder& binder, const Convolution& conv, const kernels::Window2d& window,
                          const std::optional<LineSums>& line_sums) {
  const View input = binder.packed(conv.input, channels_last(conv.input.rank()), Packing::rows);
  const Address weights = packed_weights(binder, conv);
  const kernels::DepthwiseImage problem{.window = window, .channels = conv.groups, .activation = conv.activation};
  const auto run = [=, from = Image::of(input), to = Image::of(conv.output), isa = binder.isa()](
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
  binder.emit_lines(binder.tuned(Label("depthwise_", window.y.kernel, "x", window.x.kernel)),
                    {input, conv.output, window.y, 1, run}, {weights, line_sums ? line_sums->sums.address : Address{}},
                    conv.output.size() * window.y.kernel * window.x.kernel / kernels::lanes(binder.isa()));
}

/// A depthwise convolution with several outputs for each channel runs as one with a single output, on an input in
/// which each channel is repeated.
View with_repeated_channels(CpuBinder& binder, const View& input, int64_t channels) {
  View repeated = input;
  repeated.shape.insert(repeated.shape.begin() + 2, channels / input.shape[1]);
  repeated.strides.insert(repeated.strides.begin() + 2, 0);
  Ints shape = input.shape;
  shape[1] = channels;
  View result = binder.temporary(input.type, shape, channels_last(input.rank()));
  binder.copy(repeated, *result.reshaped(repeated.shape));
  return result;
}

/// A picture without pixels is all padding. The kernels that store none get it as their input.
void store_padding(CpuBinder& binder, Convolution& conv) {
  Ints shape = conv.input.shape;
  for (size_t axis = 0; axis < conv.window.rank(); ++axis) {
    shape[axis + 2] = (conv.output.shape[axis + 2] - 1) * conv.window.strides[axis] + conv.window.span(axis);
    conv.window.pads_before[axis] = conv.window.pads_after[axis] = 0;
  }
  conv.input = binder.temporary(conv.input.type, shape, channels_last(shape.size()));
  binder.copy(
      binder.filled(conv.input.type, {}, conv.integer ? conv.integer->input_zero_point() : 0).broadcast_to(shape),
      conv.input);
}

/// Whether scaling the weights does the work of scaling the input, and is less.
bool can_scale_weights(const CpuBinder& binder, const Step& step) {
  const Ints picture = binder.shape(step.unscaled_input);
  return picture[0] == 1 && binder.shape(step.input_scale) == Ints{1, picture[1], 1, 1} &&
         picture[2] * picture[3] >= 2 * binder.shape(step.input(1))[0];
}

/// Returns false, and emits nothing, unless a kernel for whole images takes it.
bool emit_image_kernel(CpuBinder& binder, const Step& step, const Convolution& conv) {
  if (conv.transposed || conv.residual.address || conv.input.rank() > 4) return false;
  const kernels::Window2d window = window_2d(conv.window, conv.input, conv.output);
  const PreparedWeights* prepared = binder.prepared();
  if (conv.integer) {
    const bool takes_it = conv.is_depthwise && has_integer_image_kernel(conv, window) &&
                          (prepared == nullptr || prepared->depthwise_image);
    if (takes_it) emit_integer_image(binder, conv, window);
    return takes_it;
  }
  if (conv.is_depthwise) {
    if (!kernels::has_depthwise_image_kernel(window)) return false;
    std::optional<LineSums> sums;
    if (step.is_averaged && conv.output.is_dense(channels_last(4)) &&
        conv.output.size() * int64_t{sizeof(float)} >= binder.traits().cache_bytes / 2) {
      const Ints& shape = conv.output.shape;
      sums = {binder.isa(), conv.output,
              binder.temporary(ElementType::f32, {shape[0], shape[2], shape[1]}, row_major(3))};
      binder.set_summary(step.result(), sums->sums);
    }
    emit_depthwise_image(binder, conv, window, sums);
    return true;
  }
  const bool takes_it = conv.input.rank() == 4 && conv.groups == 1 && !conv.input_scale &&
                        kernels::has_first_layer_kernel(window, conv.input.shape[1]);
  if (takes_it) emit_first_layer(binder, conv, window);
  return takes_it;
}

}  // namespace

void emit_direct(CpuBinder& binder, const Convolution& conv) {
  const Phases phases(conv);
  const View input = direct_input(binder, conv, phases);
  Ints choice(phases.counts().size());
  do {
    emit_phase(binder, conv, input, phases, choice);
  } while (brink::advance(choice, phases.counts()));
}

bool bind_convolution(CpuBinder& binder, const Step& step) {
  if (!is_tuned_convolution(binder, step) || (step.input_scale && !can_scale_weights(binder, step))) return false;
  const Order order = channels_last(binder.rank(step.result()));
  const View weights = binder.dense_view(step.input(1));
  const View input = binder.view(step.input_scale ? step.unscaled_input : step.input(0));
  const View bias = binder.dense_view(step.input(2));
  const View residual = step.addends.empty() ? View() : binder.view(step.addends[0], order, Packing::rows);
  Convolution conv = convolution_of(binder.block(), step, binder.dot_isa(), input, weights, bias,
                                    binder.output(step.result(), order, Packing::rows));
  if (residual.address) conv.residual = residual;
  conv.activation = activation_of(binder, step);
  conv.input_scale = binder.dense_view(step.input_scale).address;
  if (input.size() == 0 && !conv.transposed) store_padding(binder, conv);
  if (conv.is_depthwise && conv.groups > input.shape[1])
    conv.input = with_repeated_channels(binder, conv.input, conv.groups);

  if (const PreparedWeights* prepared = binder.prepared(); prepared != nullptr && prepared->winograd_tile != 0) {
    emit_winograd(binder, conv, *prepared);
  } else if (!emit_winograd_1d(binder, conv) && !emit_image_kernel(binder, step, conv)) {
    emit_direct(binder, conv);
    charge_for_weights(binder);
  }
  return true;
}

}  // namespace brink::cpu
