#include "calibration/host_run.h"

#include <cmath>

#include "base/numbers.h"
#include "compile/compile.h"
#include "compile/state_specs.h"

namespace brink::calibration {

HostRun::HostRun(Graph graph, Device& host, const ValueIds& taps) : state_(state_specs(graph)) {
  for (const ValueId tap : taps) graph.add_output(format("tap {}", graph.outputs().size()), tap);
  executable_ = make_executable(std::move(graph), {{{&host, "CPU"}}});
  runner_ = executable_->instantiate({&state_});
}

void HostRun::restart() {
  for (size_t index = 0; index < state_.specs().size(); ++index) state_.reset(index);
  random_ = ops::RandomGenerator(kSeed);
}

void Noise::add(const Tensor& reference, const Tensor& result) {
  const bool fits = result.shape() == reference.shape();
  const Tensor expected = converted(reference, ElementType::f32);
  const Tensor actual = fits ? converted(result, ElementType::f32) : Tensor(ElementType::f32, reference.shape());
  const float* value = actual.values<float>().data();
  double signal_sum = 0;
  double error_sum = 0;
  for (const double wanted : expected.values<float>()) {
    const double got = *value++;
    // Where the float model gives no number, there is nothing to miss.
    if (!std::isfinite(wanted)) continue;
    signal_sum += wanted * wanted;
    error_sum += (got - wanted) * (got - wanted);
  }
  signal += signal_sum;
  error += error_sum;
}

double Noise::ratio() const { return error == 0 ? 0 : std::isnan(error) ? HUGE_VAL : error / signal; }
double Noise::snr_db() const { return -10 * std::log10(ratio()); }

OutputNoise::OutputNoise(const Graph& graph) {
  for (const bool takes_any : {false, true}) {
    if (!judged_.empty()) break;
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      if (takes_any || is_float(graph.element(graph.outputs()[index].value))) judged_[index] = {};
    }
  }
}

void OutputNoise::add(TensorRefs reference, TensorRefs results) {
  for (auto& [index, noise] : judged_) noise.add(*reference[index], *results[index]);
}

double OutputNoise::ratio() const {
  double worst = 0;
  for (const auto& [index, noise] : judged_) worst = std::max(worst, noise.ratio());
  return worst;
}

}  // namespace brink::calibration
