#include "devices/dsp/integer_form.h"

#include <algorithm>

#include "base/errors.h"
#include "calibration/calibrate.h"
#include "calibration/target.h"
#include "devices/dsp/kept_calibration.h"
#include "graph/operators/quantization.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/cast.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/pool.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/reduction/reduce.h"
#include "transform/integer/fusion.h"
#include "transform/integer/integer.h"
#include "transform/quantize/unrounded.h"
#include "transform/simplify/simplify.h"

namespace brink::dsp {
namespace {

using quantizer::Layer;
using quantizer::Layers;
using quantizer::Width;
using quantizer::Widths;

bool computes(const Layer& layer) { return layer.kind != Layer::Kind::source && !only_copies(layer.node->op); }

/// Integers for each layer that is taken, except for copies that no such layer is next to: those would only round what
/// other devices pass to each other.
Widths widths_for(const Layers& layers, const NodeFilter& is_taken, const quantizer::Statistics& statistics, int bits,
                  std::map<std::string, std::string>& obstacles) {
  std::vector<bool> is_able(layers.size());
  Widths widths(layers.size());
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = layers[index];
    // A Cast stands outside the integers: rounding its operand would change indices, and move it off the model's edge.
    const bool only_casts = layer.kind != Layer::Kind::source && layer.node->op.is<ops::Cast>();
    if (only_casts || !is_taken(layers.graph(), *layer.node)) continue;
    const std::string obstacle = quantizer::obstacle_of(layer, statistics);
    if (!obstacle.empty() && !layer.origins.empty()) obstacles[layer.origins[0].name] = obstacle;
    is_able[index] = obstacle.empty();
    const auto producer = layer.operands.empty() ? std::nullopt : layers.producer(layer.operands[0]);
    if (is_able[index] && (computes(layer) || layer.kind == Layer::Kind::source || (producer && widths[*producer]))) {
      widths[index] = Width::of(bits);
    }
  }
  for (size_t index = layers.size(); index-- > 0;) {
    for (const ValueId result : layers[index].results) {
      for (const size_t reader : layers.readers(result)) {
        if (is_able[index] && widths[reader]) widths[index] = Width::of(bits);
      }
    }
  }
  return widths;
}

void widen_listed(const Layers& layers, const Settings& settings, Widths& widths) {
  for (const auto& [names, part] :
       {std::pair(&settings.wide_outputs, &Width::output), {&settings.wide_weights, &Width::weights}}) {
    for (const std::string& name : *names) {
      for (const size_t index : layers.named(name)) {
        if (widths[index]) (*widths[index]).*part = 16;
      }
    }
  }
}

/// The DSP has integer kernels for some operators that the processor runs between conversions, such as LayerNorm.
ValueIds wrap_between_conversions(Patch& patch, const NodeFilter& is_taken) {
  const ops::QuantizationPtr output = ops::quantization_of(patch.graph(), patch.node());
  if (!patch.node().op.is<ops::QuantizeLinear>() || !output || output->scales.size() != 1) return {};
  const Node* node = patch.uses(patch.input(0)) == 1 ? patch.graph().producer(patch.input(0)) : nullptr;
  if (node == nullptr || node->outputs.size() != 1 || is_conversion(node->op) || node->op.is<ops::Quantized>() ||
      !is_taken(patch.graph(), *node)) {
    return {};
  }
  ops::Quantized op{.op = node->op, .inputs = {}, .output = output, .to = patch.element(patch.output())};
  ValueIds inputs = node->inputs;
  for (ValueId& input : inputs) {
    const integer::Dequantized x = input ? integer::activation_from(patch.graph(), input) : integer::Dequantized{};
    if (!x && input && patch.constant_value(input) == nullptr) return {};
    op.inputs.push_back(x.quantization);
    if (x) input = x.integers;
  }
  patch.absorb(*node);
  return {ops::emit_quantized(patch, op, std::move(inputs))};
}

Graph fused_for_dsp(Graph graph, const NodeFilter& is_taken, const NodeFilter& may_fuse) {
  const Rule rules[] = {[&](Patch& patch) { return wrap_between_conversions(patch, is_taken); }};
  return rewrite(fuse_quantized(std::move(graph),
                                [&](const Graph& part, const Node& node) {
                                  return is_conversion(node.op) || may_fuse(part, node);
                                }),
                 rules, {.most_rounds = 1});
}

/// The model's own integer layers, fused; or, if they are to be calibrated anew, as floats.
Graph with_own_integers(const Graph& graph, const NodeFilter& is_taken, const Settings& settings, IntegerForm& form) {
  // A layer that another device gets keeps its integers too. But a table would hide which function it holds.
  const NodeFilter may_fuse = [&](const Graph& part, const Node& node) {
    return (!node.op.is<ops::Unary>() && !node.op.is<ops::Binary>()) || is_taken(part, node);
  };
  Graph fused = fused_for_dsp(graph, is_taken, may_fuse);
  const bool is_quantized = quantizer::computes_in_integers(fused);
  if (!is_quantized && settings.is_prequantized == true) {
    throw InvalidArgument(
        "the settings say that the model is quantised already, but it is a float model\n"
        "  hint: leave out prequantized_model and quantization_scale_type, and give {}",
        Remedy::calibration);
  }
  form.keeps_own_scales = is_quantized && settings.is_prequantized != false;
  if (form.keeps_own_scales) return quantizer::with_float_weights(std::move(fused));
  return is_quantized ? simplify(quantizer::unrounded(graph)) : quantizer::with_float_weights(graph);
}

}  // namespace

bool is_conversion(const Op& op) { return op.is<ops::QuantizeLinear>() || op.is<ops::DequantizeLinear>(); }

bool only_copies(const Op& op) { return integer::only_selects(op) && !op.is<ops::MaxPool>() && !op.is<ops::Reduce>(); }

IntegerForm integer_form(Graph graph, const NodeFilter& is_taken, const Settings& settings,
                         const DeviceOptions& options, Device& host) {
  IntegerForm form;
  graph = with_own_integers(graph, is_taken, settings, form);
  const Layers layers(graph, is_taken);
  quantizer::Statistics statistics;
  Widths widths = widths_for(layers, is_taken, statistics, settings.tensor_bits, form.obstacles);
  widen_listed(layers, settings, widths);
  // Converters leave a few layers in float. Those are no reason to refuse the rest, which needs no samples.
  const bool leaves_floats = form.keeps_own_scales && !options.calibration;
  for (size_t index = 0; index < layers.size(); ++index) {
    if (!widths[index] || !computes(layers[index])) continue;
    if (!leaves_floats) {
      ++form.quantized_layers;
    } else if (!layers[index].origins.empty()) {
      form.obstacles[layers[index].origins[0].name] =
          format("the model leaves it in float, and there is no {}", Remedy::calibration);
    }
  }
  if (form.quantized_layers == 0) {
    form.graph = fused_for_dsp(graph, is_taken, is_taken);
    return form;
  }
  KeptCalibration* const kept = options.kept_calibration.get();
  const bool is_kept = !options.calibration && kept != nullptr && kept->samples > 0;
  if (!options.calibration && !is_kept && !options.is_query) {
    if (kept != nullptr) kept->is_missed = true;
    throw calibration::NeedsSamples(
        "DSP_SIM computes only in integers, and needs calibration data to quantise this model's float layers\n"
        "  hint: give {} with typical inputs, or a model that is quantised already",
        Remedy::calibration);
  }

  quantizer::Quantizer quantizer(layers, statistics, settings.scheme);
  quantizer::Drifts drifts;
  if (is_kept) {
    form.frames = kept->samples;
    statistics = kept_statistics(*kept, layers);
    widths = widths_for(layers, is_taken, statistics, settings.tensor_bits, form.obstacles);
    drifts = restore_choices(*kept, quantizer, widths);
  } else if (!options.is_query) {
    const calibration::CheckedSamples given(graph, options.calibration);
    form.warnings = given.review().warnings;
    const calibration::CheckedSamples frames = given.few(settings.calibration_frames.value_or(given.size()));
    form.frames = frames.size();
    statistics = calibration::collect_statistics(layers, frames, host);
    widths = widths_for(layers, is_taken, statistics, settings.tensor_bits, form.obstacles);
    widen_listed(layers, settings, widths);
    if (settings.tensor_bits == 8 && settings.mixed_precision_factor) {
      widths = calibration::widened_within(quantizer, widths, *settings.mixed_precision_factor, frames, host);
    }
    // At 16 bits the drift is far below what the samples can tell.
    if (settings.tensor_bits == 8 && settings.calibration_iterations > 0) {
      drifts = calibration::measure_drifts(quantizer, widths, settings.calibration_iterations, frames, host);
    }
  }
  form.graph = fused_for_dsp(quantizer.quantize(widths, drifts).graph, is_taken, is_taken);
  if (kept != nullptr && options.calibration) *kept = keep_calibration(quantizer, widths, drifts, form.frames);
  return form;
}

}  // namespace brink::dsp
