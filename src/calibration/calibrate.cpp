#include "calibration/calibrate.h"

#include <cmath>

#include "base/numbers.h"
#include "calibration/host_run.h"

namespace brink::calibration {

using quantizer::Drifts;
using quantizer::InputMeans;
using quantizer::Layer;

quantizer::Statistics collect_statistics(const quantizer::Layers& layers, const CheckedSamples& samples, Device& host) {
  const Graph& graph = layers.graph();
  quantizer::Statistics statistics;
  ValueIds taps;
  for (const Layer& layer : layers) {
    for (const ValueIds* values : {&layer.operands, &layer.results}) {
      for (const ValueId value : *values) {
        if (graph.constant(value) == nullptr && statistics.histograms.try_emplace(value).second) taps.push_back(value);
      }
    }
  }
  HostRun run(graph, host, taps);
  samples.each("calibrating", [&](const std::vector<Tensor>& inputs) {
    const TensorRefs results = run.run(inputs).last(taps.size());
    for (size_t i = 0; i < taps.size(); ++i) {
      const Tensor reals = converted(*results[i], ElementType::f32);
      statistics.histograms.at(taps[i]).add(reals.values<float>());
      for (const size_t reader : layers.readers(taps[i])) {
        if (layers[reader].weights) statistics.inputs[reader].add(layers[reader], reals);
      }
    }
  });
  return statistics;
}

Drifts measure_drifts(quantizer::Quantizer& quantizer, const quantizer::Widths& widths, int iterations,
                      const CheckedSamples& samples, Device& host) {
  // A layer's drift includes what the layers before it are about to correct, so a whole step would overshoot.
  constexpr double kStep = 0.4;
  constexpr int kPatience = 2;
  const quantizer::Layers& layers = quantizer.layers();
  HostRun reference(layers.graph(), host);
  std::unique_ptr<HostRun> run;
  Drifts drifts;
  Drifts best;
  double least = HUGE_VAL;
  for (int iteration = 0, best_iteration = 0; iteration <= std::min(iterations, best_iteration + kPatience);
       ++iteration) {
    auto [graph, product_inputs] = quantizer.quantize(widths, drifts);
    ValueIds taps;
    for (const auto& [layer, input] : product_inputs) taps.push_back(input);
    run = std::make_unique<HostRun>(std::move(graph), host, taps);
    reference.restart();

    OutputNoise noise(layers.graph());
    std::map<size_t, InputMeans> seen;
    samples.each("correcting biases", [&, &tapped = product_inputs](const std::vector<Tensor>& inputs) {
      const TensorRefs results = run->run(inputs);
      noise.add(reference.run(inputs), results);
      auto result = results.last(taps.size()).begin();
      for (const auto& [layer, input] : tapped) seen[layer].add(layers[layer], **result++);
    });
    constexpr double kWorthwhile = 0.98;
    if (noise.ratio() < kWorthwhile * least)
      std::tie(best, least, best_iteration) = std::tuple(drifts, noise.ratio(), iteration);

    for (const auto& [layer, input] : seen) {
      const std::vector<double> means = input.means();
      const std::vector<double> wanted = quantizer.statistics().inputs.at(layer).means();
      std::vector<double>& drift = drifts[layer];
      drift.resize(wanted.size());
      for (size_t c = 0; c < std::min(means.size(), wanted.size()); ++c) {
        drift[c] += kStep * (means[c] - wanted[c] - drift[c]);
      }
    }
  }
  return best;
}

}  // namespace brink::calibration
