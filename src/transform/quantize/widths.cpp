#include "transform/quantize/widths.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/numbers.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/unary.h"
#include "ops/reduction/softmax.h"

namespace brink::quantizer {
namespace {

/// By layer: whether a product reads its results, through layers that can all be in integers.
std::vector<bool> feeding_products(const Layers& layers, const std::vector<std::string>& reasons) {
  std::vector<bool> feeds(layers.size());
  for (size_t index = layers.size(); index-- > 0;) {
    if (!reasons[index].empty()) continue;
    feeds[index] = layers[index].kind == Layer::Kind::product;
    for (const ValueId result : layers[index].results) {
      for (const size_t reader : layers.readers(result)) feeds[index] = feeds[index] || feeds[reader];
    }
  }
  return feeds;
}

/// Whether each operand is in integers anyway: a layer gives it so, or a product reads it so.
bool reads_only_integers(const Layers& layers, const Layer& layer, const std::vector<std::string>& reasons) {
  const auto is_integer_product = [&](size_t index) {
    return layers[index].kind == Layer::Kind::product && reasons[index].empty();
  };
  return std::all_of(layer.operands.begin(), layer.operands.end(), [&](ValueId operand) {
    const auto producer = layers.producer(operand);
    const std::vector<size_t>& readers = layers.readers(operand);
    return layers.graph().constant(operand) != nullptr || (producer && reasons[*producer].empty()) ||
           (layer.kind != Layer::Kind::movement && std::any_of(readers.begin(), readers.end(), is_integer_product));
  });
}

bool feeds_softmax(const Layers& layers, const Layer& layer) {
  const Layer* reader = &layer;
  do {
    const auto next = reader->results.size() == 1 ? layers.sole_reader(reader->results[0]) : std::nullopt;
    if (!next) return false;
    reader = &layers[*next];
  } while (reader->kind == Layer::Kind::movement);
  return reader->node->op.is<ops::Softmax>();
}

/// Whether the layer hides scores from a softmax by making them far lower than the rest. A mask that is computed may
/// have hidden nothing in the samples, so what they held does not count.
bool adds_mask(const Layers& layers, const Layer& layer) {
  constexpr double kLeastMask = 50;
  const Op& op = layer.node->op;
  if (op != ops::Binary{ops::Binary::Function::add} && op != ops::Binary{ops::Binary::Function::sub}) return false;
  const auto is_small_constant = [&](ValueId operand) {
    const Tensor* constant = layers.graph().constant(operand);
    if (constant == nullptr) return false;
    const std::vector<double> values = to_reals(*constant);
    return std::all_of(values.begin(), values.end(), [](double value) { return std::abs(value) < kLeastMask; });
  };
  return feeds_softmax(layers, layer) && std::none_of(layer.operands.begin(), layer.operands.end(), is_small_constant);
}

/// Whether the layer magnifies values near zero without bound, where even steps keep only a few bits of them.
bool needs_small_values(const Layer& layer) {
  using enum ops::Unary::Function;
  const auto* unary = layer.node->op.as<ops::Unary>();
  return unary != nullptr && (unary->function == log || unary->function == reciprocal);
}

}  // namespace

std::string obstacle_of(const Layer& layer, const Statistics& statistics) {
  for (const ValueIds* values : {&layer.operands, &layer.results}) {
    for (const ValueId value : *values) {
      const auto found = statistics.histograms.find(value);
      if (found != statistics.histograms.end() && !found->second.is_finite()) return "it meets NaN or infinity";
    }
  }
  return layer.obstacle;
}

Choice worthwhile_widths(const Layers& layers, const Statistics& statistics, int bits,
                         const std::map<size_t, int>& chosen) {
  Choice choice{Widths(layers.size()), {}};
  bool has_products = false;
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = layers[index];
    std::string reason = obstacle_of(layer, statistics);
    if (reason.empty() && layer.kind == Layer::Kind::other) reason = "there is no integer kernel for it";
    if (reason.empty() && needs_small_values(layer) && !chosen.contains(index)) {
      reason = "it needs the small values that integers lose";
    }
    if (chosen.contains(index) && chosen.at(index) == kFloatBits) reason = "as asked";
    has_products = has_products || layer.kind == Layer::Kind::product;
    choice.reasons.push_back(std::move(reason));
  }

  std::vector<bool> feeds = feeding_products(layers, choice.reasons);
  for (size_t index = 0; index < layers.size(); ++index) {
    if (feeds[index] && adds_mask(layers, layers[index])) choice.reasons[index] = "it adds an attention mask";
  }
  feeds = feeding_products(layers, choice.reasons);
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer& layer = layers[index];
    std::string& reason = choice.reasons[index];
    if (reason.empty() && has_products && layer.kind != Layer::Kind::product && !chosen.contains(index)) {
      if (!reads_only_integers(layers, layer, choice.reasons)) {
        reason = "its input is float";
      } else if (layer.kind == Layer::Kind::function && !feeds[index]) {
        reason = "no integer product follows it";
      }
    }
    if (reason.empty()) choice.widths[index] = Width::of(chosen.contains(index) ? chosen.at(index) : bits);
  }
  return choice;
}

}  // namespace brink::quantizer
