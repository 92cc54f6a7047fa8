// Writes the QDQ form of a float graph. Each value is stored at the largest width that any layer asks of it, in a
// format chosen from its histogram; values that are only moved from another share its format. A reader that wants
// another width gets a conversion, and one that stays in float gets the dequantised value.
#include "transform/quantize/quantizer.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/numbers.h"
#include "graph/copier.h"
#include "graph/operators/build.h"
#include "graph/operators/quantization.h"
#include "ops/layers/matmul.h"
#include "ops/movement/concat.h"

namespace brink::quantizer {
namespace {

/// A scale this much finer lets i16 hold any 8-bit format exactly.
constexpr float kWideningFactor = 128;

/// The range of a whole byte, if the values are those of one.
std::optional<Range> byte_range(const Histogram& histogram) {
  const Range seen = histogram.extremes();
  // Flags and small counts are whole numbers too, and a range of 255 would waste most levels on them.
  constexpr double kLeastSpan = 32;
  if (!histogram.holds_only_whole_numbers() || seen.high - seen.low < kLeastSpan) return std::nullopt;
  for (const Range byte : {Range{0, 255}, Range{-128, 127}}) {
    if (seen.low >= byte.low && seen.high <= byte.high) return byte;
  }
  return std::nullopt;
}

/// `range` less the ends over which the function is flat, as a sigmoid is: no level need be spent there.
Range where_it_varies(const ops::Unary& function, const Range& range, double tolerance) {
  constexpr int kPoints = 256;
  const auto inner_end = [&](double end) {
    const double far = function.apply(end);
    int point = kPoints;
    while (point > 1 && std::abs(function.apply(end * (point - 1) / kPoints) - far) <= tolerance) --point;
    return end * point / kPoints;
  };
  return {inner_end(range.low), inner_end(range.high)};
}

/// Whether quantising to the format clamps at least as tightly as `bounds`, in every runtime. OpenVINO drops 16-bit
/// quantisers, and their clamps with them.
bool clamps_to(const Format& format, const Range& bounds) {
  if (format.bits() > 8) return false;
  const Range covered = format.range();
  return bounds.low < covered.low + format.scale / 4 && bounds.high > covered.high - format.scale / 4;
}

}  // namespace

Range Quantizer::own_range(ValueId value, int bits) {
  const auto found = statistics_->histograms.find(value);
  if (found == statistics_->histograms.end()) return {-1, 1};
  const auto [entry, is_new] = ranges_.try_emplace({value, bits}, found->second.extremes());
  Range& range = entry->second;
  if (!is_new) return range;

  if (scheme_.ranges == Scheme::Ranges::percentile) range = found->second.percentile(scheme_.percentile);
  if (scheme_.ranges != Scheme::Ranges::least_error) return range;
  if (bits == 8) {
    range = found->second.least_error([&](const Range& tried) { return format_for(tried, bits, scheme_); });
    return range;
  }
  // At 16 bits one clipped value of a later input outweighs all the rounding, so one bit goes to headroom.
  const auto producer = layers_->producer(value);
  range = Range{2 * range.low, 2 * range.high}.within(producer ? (*layers_)[*producer].bounds : Range::everything());
  return range;
}

LayerWeights& Quantizer::weights_of(size_t layer, int bits) {
  const auto typical = statistics_->inputs.find(layer);
  return weights_
      .try_emplace({layer, bits}, layers_->graph(), (*layers_)[layer], bits, scheme_,
                   typical != statistics_->inputs.end() ? &typical->second : nullptr)
      .first->second;
}

/// Copies the graph, with a DequantizeLinear before and a QuantizeLinear after each layer that has a width.
class Quantizer::Emitter {
 public:
  Emitter(Quantizer& quantizer, const Widths& widths, const Drifts& drifts)
      : quantizer_(quantizer),
        layers_(quantizer.layers()),
        source_(layers_.graph()),
        scheme_(quantizer.scheme_),
        widths_(widths),
        drifts_(drifts),
        copier_(source_, result_.graph),
        b_(result_.graph) {
    settle_stored_bits();
  }

  Result run() {
    copier_.copy_sources();
    for (const Node& node : source_.nodes()) {
      const auto index = layers_.of(node);
      if (!index || !widths_[*index]) {
        for (const ValueId input : node.inputs) restore(input);
        copier_.copy(node);
      } else if (&node == layers_[*index].node) {
        emit_layer(*index);
      }
    }
    for (const Port& port : source_.outputs()) restore(port.value);
    for (const State& state : source_.states()) restore(state.write);
    copier_.copy_sinks();
    return std::move(result_);
  }

 private:
  /// A value of the float graph in one format.
  struct Form {
    Format format;
    ValueId integers;
    /// Their DequantizeLinear, once something reads it.
    ValueId reals = {};
  };

  /// The layer that gives the value as integers.
  const Layer* integer_producer(ValueId value) const {
    const auto index = layers_.producer(value);
    return index && widths_[*index] ? &layers_[*index] : nullptr;
  }

  /// The first of the values that share a format, because they are only moved from it.
  ValueId root_of(ValueId value) const {
    for (const Layer* layer = integer_producer(value); layer != nullptr && layer->kind == Layer::Kind::movement;
         layer = integer_producer(value)) {
      value = layer->operands[0];
    }
    return value;
  }

  void settle_stored_bits() {
    const auto ask = [&](ValueId value, int bits) {
      int& stored = stored_bits_[root_of(value)];
      stored = std::max(stored, bits);
    };
    for (size_t index = 0; index < layers_.size(); ++index) {
      if (!widths_[index]) continue;
      for (const ValueId operand : layers_[index].operands) ask(operand, widths_[index]->input);
      for (const ValueId result : layers_[index].results) ask(result, widths_[index]->output);
    }
  }

  Range range_of(ValueId root, int bits) {
    const Range own = quantizer_.own_range(root, bits);
    const auto reader = layers_.sole_reader(root);
    if (!reader || !widths_[*reader]) return own;
    const Layer& layer = layers_[*reader];
    // In the format of the whole, a part is rounded once and then only copied.
    if (layer.node->op.is<ops::Concat>()) return range_of(layer.results[0], bits);
    const auto* function = layer.node->op.as<ops::Unary>();
    if (function == nullptr || scheme_.ranges != Scheme::Ranges::least_error) return own;
    const double step = format_for(quantizer_.own_range(layer.results[0], bits), bits, scheme_).scale;
    return where_it_varies(*function, own, step / 4);
  }

  Format format_of(ValueId value, int bits) {
    const ValueId root = root_of(value);
    const auto widened = [](const Format& exact) { return Format{ElementType::i16, exact.scale / kWideningFactor}; };
    if (const Layer* layer = integer_producer(root); layer != nullptr && layer->kind == Layer::Kind::source) {
      const Format given = source_format(source_, *layer);
      if (given.bits() <= bits) return given.bits() == bits ? given : widened(given);
    }
    const auto histogram = quantizer_.statistics().histograms.find(root);
    if (histogram != quantizer_.statistics().histograms.end()) {
      if (const auto byte = byte_range(histogram->second)) {
        return bits == 8 ? format_for(*byte, bits, scheme_) : widened({});
      }
    }
    return format_for(range_of(root, bits), bits, scheme_);
  }

  ValueId reals_of(Form& form) {
    if (!form.reals) form.reals = ops::dequantize(b_, form.integers, form.format.quantization());
    return form.reals;
  }

  /// Makes a value that a layer gave as integers available to the nodes that stay as they were.
  void restore(ValueId value) {
    if (!value || copier_.is_bound(value) || !forms_.contains(value)) return;
    copier_.bind(value, ops::cast(b_, reals_of(forms_.at(value).front()), source_.element(value)));
  }

  ValueId in_f32(ValueId value) {
    const Tensor* constant = source_.constant(value);
    if (constant != nullptr && constant->type() != ElementType::f32) {
      return b_.constant(converted(*constant, ElementType::f32));
    }
    restore(value);
    return ops::cast(b_, copier_(value), ElementType::f32);
  }

  /// The value at that width, converted if it is not there yet.
  Form& form_of(ValueId value, int bits) {
    std::deque<Form>& forms = forms_[value];
    for (Form& form : forms) {
      if (form.format.bits() == bits) return form;
    }
    const Format format = format_of(value, bits);
    const ValueId reals = integer_producer(value) != nullptr ? reals_of(forms.front()) : in_f32(value);
    return forms.emplace_back(Form{format, ops::quantize(b_, reals, format.quantization(), format.type)});
  }

  Form& read(size_t index, ValueId operand) {
    const int asked = widths_[index]->input;
    const bool is_stored = integer_producer(operand) != nullptr;
    const int stored = is_stored ? forms_.at(operand).front().format.bits() : stored_bits_.at(operand);
    const bool only_moves = layers_[index].kind == Layer::Kind::movement;
    return form_of(operand, only_moves ? stored : scheme_.for_device ? std::max(asked, stored) : asked);
  }

  /// Dequantises a constant. The integers take the name of `original`, which a reader of the file looks for.
  ValueId emit_constant(const Stored& stored, ValueId original) {
    const ValueId integers = b_.constant(stored.integers);
    if (original) name_integers(original, integers);
    return ops::dequantize(b_, integers, stored.quantization);
  }

  ValueId emit_constant_operand(ValueId constant, int bits) {
    const Tensor reals = converted(*source_.constant(constant), ElementType::f32);
    Histogram histogram;
    histogram.add(reals.values<float>());
    const Format format = format_for(histogram.extremes(), bits, scheme_);
    return emit_constant({ops::quantized(reals, *format.quantization(), format.type), format.quantization()}, constant);
  }

  void name_integers(ValueId original, ValueId integers) {
    for (SourceName name : source_.value(original).names) {
      if (!scheme_.for_device) name.name += "_quantized";
      result_.graph.add_name(integers, std::move(name));
    }
  }

  void store(ValueId original, const Format& format, ValueId integers) {
    name_integers(original, integers);
    Form& form = forms_[original].emplace_back(Form{format, integers});
    // The floats between two layers have the source's name, so that the two models can be compared there.
    for (const SourceName& name : source_.value(original).names) result_.graph.add_name(reals_of(form), name);
  }

  ValueIds emit_inputs(size_t index) {
    const Layer& layer = layers_[index];
    ValueIds inputs;
    for (const ValueId input : std::span(layer.node->inputs).first(layer.weights ? 1 : layer.node->inputs.size())) {
      if (std::find(layer.operands.begin(), layer.operands.end(), input) == layer.operands.end()) {
        inputs.push_back(input && is_float(source_.element(input)) ? in_f32(input) : copier_(input));
      } else if (source_.constant(input) != nullptr) {
        inputs.push_back(emit_constant_operand(input, widths_[index]->input));
      } else {
        inputs.push_back(reals_of(read(index, input)));
      }
    }
    if (!layer.weights) return inputs;

    result_.product_inputs[index] = inputs[0];
    const auto drift = drifts_.find(index);
    const auto [weights, bias] =
        quantizer_.weights_of(index, widths_[index]->weights)
            .for_input(read(index, layer.operands[0]).format.scale,
                       drift != drifts_.end() ? std::span(drift->second) : std::span<const double>());
    inputs.push_back(emit_constant(weights, layer.weights));
    if (bias.integers) inputs.push_back(emit_constant(bias, layer.bias));
    return inputs;
  }

  void emit_layer(size_t index) {
    const Layer& layer = layers_[index];
    const Node& node = *layer.node;
    if (layer.kind == Layer::Kind::source) {
      const Format given = source_format(source_, layer);
      Form& form = forms_[layer.results[0]].emplace_back(Form{given, copier_(node.inputs[0])});
      Builder own(result_.graph, layer.origins);
      form.reals = ops::dequantize(own, form.integers, given.quantization());
      return;
    }

    ValueIds inputs = emit_inputs(index);
    const ValueId added = node.op.is<ops::MatMul>() && inputs.size() > 2 ? inputs[2] : ValueId{};
    if (added) inputs.pop_back();
    Builder own(result_.graph, layer.origins);
    ValueIds outputs = own.emit_all(node.op, std::move(inputs));
    if (added) outputs[0] = ops::add(own, outputs[0], added);

    const ValueIds& originals = layer.bias_add != nullptr || layer.activation != nullptr ? layer.results : node.outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_float(source_.element(originals[i]))) {
        copier_.bind(originals[i], outputs[i]);
        continue;
      }
      const Format format = layer.kind == Layer::Kind::movement
                                ? read(index, layer.operands[0]).format
                                : format_of(originals[i], stored_bits_.at(originals[i]));
      if (layer.activation != nullptr && !clamps_to(format, layer.bounds)) {
        outputs[i] = result_.graph.add_node(layer.activation->op, {outputs[i]}, layer.activation->origins).outputs[0];
      }
      store(originals[i], format, ops::quantize(b_, outputs[i], format.quantization(), format.type));
    }
  }

  Quantizer& quantizer_;
  const Layers& layers_;
  const Graph& source_;
  const Scheme& scheme_;
  const Widths& widths_;
  const Drifts& drifts_;
  Result result_;
  Copier copier_;
  /// Conversions are no work of a source node, so they have no origins.
  Builder b_;
  /// By root.
  std::map<ValueId, int> stored_bits_;
  /// Of a value that a layer gives as integers, that form comes first.
  std::map<ValueId, std::deque<Form>> forms_;
};

Quantizer::Result Quantizer::quantize(const Widths& widths, const Drifts& drifts) {
  return Emitter(*this, widths, drifts).run();
}

}  // namespace brink::quantizer
