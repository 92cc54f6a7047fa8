#include "execute/cpu/convolution.h"

#include <algorithm>

#include "execute/cpu/coverage.h"
#include "execute/cpu/integer/coverage.h"
#include "kernels/depthwise.h"
#include "kernels/paired_gemm.h"
#include "ops/elementwise/binary.h"
#include "ops/layers/conv.h"
#include "ops/movement/transpose.h"

// The geometry of a convolution, and the packing of its weights.
namespace brink::cpu {
namespace {

PooledVector<Phase> phases_along(const Convolution& conv, size_t axis) {
  const ops::Window& window = conv.window;
  const int64_t stride = window.strides[axis];
  const int64_t outputs = conv.output.shape[axis + 2];
  PooledVector<Phase> phases;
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

/// Whether the picture is, but for work on single pixels, an input of the block: so each channel is a plane.
bool arrives_in_planes(const Block& block, ValueId picture) {
  for (int steps = 0; steps < 8 && block.value(picture).producer; ++steps) {
    const Node& node = block.steps[*block.value(picture).producer].node();
    const Op& op = ops::unwrapped(node.op);
    if (op.is<ops::Transpose>() || op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || !node.inputs[0]) return false;
    picture = node.inputs[op.is<ops::Binary>() && block.value(node.inputs[0]).weight ? 1 : 0];
  }
  return !block.value(picture).producer;
}

/// A view without an address, of the sizes that are fixed and a guess at the others. A network's pictures get smaller
/// as they get more channels.
View likely_picture(const TensorType& type, size_t rank, int64_t channels, int64_t least_side) {
  Ints shape(rank, std::max(least_side, std::clamp<int64_t>(8192 / channels, 16, 128)));
  shape[0] = 1;
  for (size_t axis = 0; type.shape.is_ranked() && axis < rank; ++axis)
    shape[axis] = type.shape[axis].known().value_or(shape[axis]);
  shape[1] = channels;
  return View::dense({}, type.element, std::move(shape), channels_last(rank));
}

/// The convolution at the sizes that it will most likely meet. A transposed one has all its phases there.
std::optional<Convolution> likely_convolution(const Preparer& preparer, const Step& step) {
  constexpr int64_t kMostPhases = 1 << 16;
  const Op& op = ops::unwrapped(step.node().op);
  const auto* transposed = op.as<ops::ConvTranspose>();
  const View weights = preparer.view(step.input(1));
  const TensorType& output = preparer.block.fact(step.node().outputs[0]).type;
  const int64_t groups = transposed != nullptr ? transposed->groups : op.as<ops::Conv>()->groups;
  const ops::Window& window = transposed != nullptr ? transposed->window : op.as<ops::Conv>()->window;
  // Without a rank, nothing has been checked yet.
  if (!output.shape.is_ranked()) {
    window.check(Shape::unknown(weights.rank()));
    if (groups < 1 || weights.shape[0] % groups != 0 ||
        window.kernel != Ints(weights.shape.begin() + 2, weights.shape.end()))
      return std::nullopt;
    if (step.input(2) && preparer.view(step.input(2)).shape !=
                             Ints{transposed != nullptr ? weights.shape[1] * groups : weights.shape[0]})
      return std::nullopt;
  }
  int64_t least_side = 1;
  if (transposed != nullptr && !output.shape.is_static()) {
    least_side = std::ranges::max(window.strides);
    if (least_side > kMostPhases || product(window.strides) > kMostPhases) return std::nullopt;
  }
  Ints channels{weights.shape[1] * groups, weights.shape[0]};
  if (transposed != nullptr) std::swap(channels[0], channels[1]);
  return convolution_of(preparer.block, step, preparer.traits.isa,
                        likely_picture(preparer.block.fact(step.input(0)).type, weights.rank(), channels[0], 1),
                        weights, preparer.view(step.input(2)),
                        likely_picture(output, weights.rank(), channels[1], least_side));
}

}  // namespace

bool is_tuned_convolution(FactTable facts, const Step& step) {
  const Op& op = ops::unwrapped(step.node().op);
  return (op.is<ops::Conv>() || op.is<ops::ConvTranspose>()) &&
         (is_tuned_product(facts, step.node()) || is_integer_product(facts, step.node()));
}

Convolution convolution_of(const Block& block, const Step& step, kernels::Isa dot_isa, const View& input,
                           const View& weights, const View& bias, const View& output) {
  const Op& op = ops::unwrapped(step.node().op);
  const auto* forward = op.as<ops::Conv>();
  const auto* transposed = op.as<ops::ConvTranspose>();
  Convolution conv{.window = forward != nullptr ? forward->window.with_given_pads(input.shape).value()
                                                : transposed->with_given_pads(),
                   .groups = forward != nullptr ? forward->groups : transposed->groups,
                   .transposed = transposed != nullptr,
                   .input = input,
                   .bias = bias,
                   .residual = {{}, ElementType::f32, output.shape, Ints(output.rank())},
                   .output = output};
  Ints grouped = weights.shape;
  grouped[0] /= conv.groups;
  grouped.insert(grouped.begin(), conv.groups);
  // The depthwise kernels cannot give bare sums.
  conv.is_depthwise = conv.groups > 1 && grouped[conv.transposed ? 1 : 2] == 1 && output.type != ElementType::i32;
  if (conv.is_depthwise) {
    grouped[0] = conv.groups = output.shape[1];
    grouped[1] = grouped[2] = 1;
  }
  conv.weights = weights.reshaped(grouped).value();
  if (conv.transposed)
    conv.weights = conv.weights.transposed(with_outermost(with_outermost(row_major(grouped.size()), 2), 0));
  if (!step.node().op.is<ops::Quantized>()) return conv;
  conv.integer.emplace(block, step.node(), dot_isa, conv.is_depthwise);
  conv.is_planar = input.shape[1] < 4 && input.shape[1] > 1 && conv.groups == 1 && !conv.transposed &&
                   conv.window.dilations.back() == 1 && arrives_in_planes(block, step.input(0));
  return conv;
}

Phases::Phases(const Convolution& conv) : conv_(&conv) {
  for (size_t axis = 0; axis < conv.window.rank(); ++axis)
    counts_.push_back(std::ssize(phases_.emplace_back(phases_along(conv, axis))));
}

/// By tap and then by channel; for planes, the other way round.
OffsetTable Phases::offsets(const Ints& choice, Ints Phase::* positions, std::span<const int64_t> steps,
                            int64_t channel_step) const {
  Ints tap_counts;
  for (size_t axis = 0; axis < choice.size(); ++axis)
    tap_counts.push_back(std::ssize(phases_[axis][choice[axis]].taps));
  const int64_t taps = product(tap_counts);
  const int64_t channels = conv_->weights.shape[2];
  OffsetTable table(taps * channels);
  Ints tap(tap_counts.size());
  for (int64_t index = 0; index < taps; ++index, brink::advance(tap, tap_counts)) {
    int64_t first = 0;
    for (size_t axis = 0; axis < tap.size(); ++axis)
      first += (phases_[axis][choice[axis]].*positions)[tap[axis]] * steps[axis];
    table_offset(first);
    table_offset(first + (channels - 1) * channel_step);
    std::int32_t* target = &table[conv_->is_planar ? index : index * channels];
    const int64_t target_step = conv_->is_planar ? taps : 1;
    for (int64_t channel = 0; channel < channels; ++channel)
      target[channel * target_step] = static_cast<std::int32_t>(first + channel * channel_step);
  }
  return table;
}

Matrices Phases::matrices(const Ints& choice) const {
  const View& weights = conv_->weights;
  OffsetTable table = offsets(choice, &Phase::taps, std::span(weights.strides).subspan(3), weights.strides[2]);
  if (conv_->is_depthwise) return depthwise_matrix(*conv_, std::move(table));
  return {.source = weights,
          .offsets = std::move(table),
          .columns = weights.shape[1],
          .column_step = weights.strides[1],
          .bias = conv_->bias,
          .loops = {{conv_->groups, {weights.strides[0], weights.shape[1]}}}};
}

OffsetTable Phases::input_offsets(const Ints& choice, const View& input) const {
  return offsets(choice, &Phase::offsets, std::span(input.strides).subspan(2), input.strides[1]);
}

int64_t Phases::run() const {
  const Convolution& conv = *conv_;
  const int64_t channels = conv.weights.shape[2];
  if (conv.is_planar) return conv.window.kernel.back();
  // Channels that do not fill their words share them with those of the next pixel.
  const bool joins_pixels = channels % conv.integer->per_word() != 0 && conv.groups == 1 && !conv.transposed &&
                            conv.window.dilations.back() == 1;
  return joins_pixels ? channels * conv.window.kernel.back() : channels;
}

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

PreparedWeights prepare_convolution(Preparer& preparer, const Step& step) {
  if (!is_tuned_convolution(preparer.block, step) || !preparer.are_constant({step.input(1), step.input(2)})) return {};
  const auto conv = likely_convolution(preparer, step);
  if (!conv) return {};
  preparer.release(step.input(1));
  PreparedWeights prepared = prepare_winograd(preparer, *conv);
  if (!prepared.matrices.empty()) return prepared;

  prepare_winograd_1d(preparer, *conv, preparer.block.fact(step.node().outputs[0]).type.shape, prepared);
  const Phases phases(*conv);
  prepared.phase_counts = phases.counts();
  if (conv->integer && conv->is_depthwise && !conv->transposed && conv->input.rank() == 4) {
    kernels::Window2d window = window_2d(conv->window, conv->input, conv->output);
    // Open sizes may suit the kernel even if the guess does not.
    if (preparer.block.is_open)
      window.x = {.input = 64, .output = 8, .kernel = window.x.kernel, .stride = window.x.stride};
    if (has_integer_image_kernel(*conv, window)) prepared.depthwise_image = prepare_integer_image(preparer, *conv);
  }
  // To be paired, each vector of a row's inputs must lie together in any picture.
  const bool has_vectors = conv->weights.shape[2] % 16 == 0 || product(conv->window.kernel) == 1;
  const bool can_pair = has_vectors && !conv->is_depthwise && !step.input_scale && !prepared.winograd_1d;
  const int64_t rows = conv->output.size() / conv->output.shape[1] / product(phases.counts());
  // The first layer's kernel reads floats, and so does the scaling of weights.
  const bool keeps_narrow = conv->input.shape[1] > 4 && !step.input_scale &&
                            preparer.keeps_narrow(preparer.block.fact(step.result()).type.shape.is_static() ? rows : 1);
  Ints choice(phases.counts().size());
  do {
    Matrices matrices = phases.matrices(choice);
    if (conv->integer) {
      const auto kernel = conv->is_depthwise ? kernels::PackedFor::depthwise_taps : kernels::PackedFor::gemm;
      prepared.matrices.push_back(
          conv->integer->pack(preparer, conv->integer->in_words(std::move(matrices), phases.run()), kernel));
      continue;
    }
    matrices.paired = can_pair && pays_to_pair(preparer, matrices, rows);
    add_matrices(preparer, std::move(matrices), keeps_narrow, prepared);
  } while (brink::advance(choice, phases.counts()));
  return prepared;
}

}  // namespace brink::cpu
