#include "calibration/target.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibration/host_run.h"
#include "calibration/search.h"
#include "compile/graph_steps.h"

namespace brink::calibration {
namespace {

using quantizer::Layer;

/// Trials run on no more samples than fit all of these.
constexpr size_t kMostTrialSamples = 128;
constexpr size_t kMostTrialBytes = size_t{64} << 20;
constexpr double kMostTrialFlops = 8e9;
constexpr size_t kLeastTrialSamples = 8;

/// For one sample, and never 0. Where a size is open, a product is taken at the last sample's sizes and at stride 1.
double flops_of(const quantizer::Quantizer& quantizer, size_t index) {
  const Graph& graph = quantizer.layers().graph();
  const Layer& layer = quantizer.layers()[index];
  const double known = step_of(graph, *layer.node, "").flops;
  const auto seen = quantizer.statistics().inputs.find(index);
  if (known > 0 || seen == quantizer.statistics().inputs.end() || seen->second.means().empty()) return 1 + known;
  const int64_t positions = product(seen->second.shape()) / std::ssize(seen->second.means());
  return 2 * static_cast<double>(positions) * static_cast<double>(graph.constant(layer.weights)->size());
}

/// Finds the noise of plans. Trials run on a few samples, which are kept together with the float model's outputs.
class TrialBench {
 public:
  TrialBench(quantizer::Quantizer& quantizer, const CheckedSamples& samples, Device& host, const Progress& progress)
      : quantizer_(quantizer), samples_(samples), host_(host), progress_(progress), reference_(graph(), host) {
    size_t bytes = 0;
    samples.few(1).each("searching", [&](const std::vector<Tensor>& inputs) {
      for (const Tensor& input : inputs) bytes += input.size_bytes();
      for (const Tensor* output : reference_.run(inputs)) bytes += output->size_bytes();
    });
    const auto affordable =
        std::min(kMostTrialBytes / std::max<size_t>(bytes, 1), static_cast<size_t>(kMostTrialFlops / (1 + flops())));
    reference_.restart();
    samples.few(std::clamp(affordable, kLeastTrialSamples, kMostTrialSamples))
        .each("searching", [&](const std::vector<Tensor>& inputs) {
          Kept& kept = kept_.emplace_back(Kept{{}, copies_of(reference_.run(inputs))});
          for (const Tensor& input : inputs) kept.inputs.push_back(input.clone());
        });
  }

  quantizer::Widths widths_of(const BitPlan& plan) const {
    return worthwhile_widths(quantizer_.layers(), quantizer_.statistics(), plan.bits, plan.chosen).widths;
  }

  /// On all the samples, or on the kept ones.
  double noise(const BitPlan& plan, bool on_all) { return noise(widths_of(plan), on_all); }
  double noise(const quantizer::Widths& widths, bool on_all) {
    on_all = on_all && kept_.size() < samples_.size();
    const auto [entry, is_new] = known_.try_emplace({widths, on_all});
    if (is_new) entry->second = measure(widths, on_all);
    return entry->second;
  }

  int trials() const { return static_cast<int>(known_.size()); }

 private:
  struct Kept {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };

  const Graph& graph() const { return quantizer_.layers().graph(); }

  double flops() const {
    double total = 0;
    for (size_t layer = 0; layer < quantizer_.layers().size(); ++layer) total += flops_of(quantizer_, layer);
    return total;
  }

  double measure(const quantizer::Widths& widths, bool on_all) {
    // The last trial lives while this one is compiled, so that the two share their packed weights.
    last_ = std::make_unique<HostRun>(quantizer_.quantize(widths).graph, host_);
    OutputNoise noise(graph());
    if (on_all) {
      reference_.restart();
      samples_.each("verifying",
                    [&](const std::vector<Tensor>& inputs) { noise.add(reference_.run(inputs), last_->run(inputs)); });
    } else {
      for (const Kept& kept : kept_) noise.add(refs_to(kept.outputs), last_->run(kept.inputs));
      constexpr double kTypicalTrials = 30;
      if (progress_) progress_("searching", 1 - std::exp(-trials() / kTypicalTrials));
    }
    return noise.ratio();
  }

  quantizer::Quantizer& quantizer_;
  const CheckedSamples& samples_;
  Device& host_;
  const Progress& progress_;
  HostRun reference_;
  std::vector<Kept> kept_;
  std::unique_ptr<HostRun> last_;
  std::map<std::pair<quantizer::Widths, bool>, double> known_;
};

/// The layers that round something and that the plan leaves open.
std::vector<size_t> candidates_of(const quantizer::Layers& layers, const quantizer::Widths& widths,
                                  const BitPlan& plan) {
  std::vector<size_t> candidates;
  for (size_t index = 0; index < layers.size(); ++index) {
    const bool rounds = layers[index].kind != Layer::Kind::movement && layers[index].kind != Layer::Kind::source;
    if (widths[index] && rounds && !plan.chosen.contains(index)) candidates.push_back(index);
  }
  return candidates;
}

std::vector<std::vector<size_t>> neighbours_of(const quantizer::Layers& layers, const std::vector<size_t>& candidates) {
  std::vector<std::vector<size_t>> neighbours(candidates.size());
  for (size_t reader = 0; reader < candidates.size(); ++reader) {
    for (const ValueId operand : layers[candidates[reader]].operands) {
      auto producer = layers.producer(operand);
      while (producer && layers[*producer].kind == Layer::Kind::movement) {
        producer = layers.producer(layers[*producer].operands[0]);
      }
      const auto found = std::find(candidates.begin(), candidates.end(), producer);
      if (found == candidates.end()) continue;
      neighbours[reader].push_back(found - candidates.begin());
      neighbours[found - candidates.begin()].push_back(reader);
    }
  }
  return neighbours;
}

/// `plan` with few layers at `wider` bits, if that can meet the budget at all.
std::optional<BitPlan> widened_enough(TrialBench& bench, const quantizer::Layers& layers, const BitPlan& plan,
                                      int wider, double budget) {
  if (bench.noise(plan, true) <= budget) return plan;
  const std::vector<size_t> candidates = candidates_of(layers, bench.widths_of(plan), plan);
  const auto plan_of = [&](const Selection& selection) {
    BitPlan result = plan;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (selection[i]) result.chosen[candidates[i]] = wider;
    }
    return result;
  };
  if (bench.noise(plan_of(Selection(candidates.size(), true)), true) > budget) return std::nullopt;
  return plan_of(few_to_widen({neighbours_of(layers, candidates), budget,
                               [&](const Selection& selection) { return bench.noise(plan_of(selection), false); },
                               [&](const Selection& selection) { return bench.noise(plan_of(selection), true); }}));
}

bool keeps_integer_work(const quantizer::Layers& layers, const quantizer::Widths& widths) {
  for (size_t index = 0; index < layers.size(); ++index) {
    if (widths[index] && layers[index].kind == Layer::Kind::product) return true;
  }
  return false;
}

}  // namespace

TargetOutcome reach_target(quantizer::Quantizer& quantizer, const BitPlan& start, double snr_db,
                           const CheckedSamples& samples, Device& host, const Progress& progress) {
  const quantizer::Layers& layers = quantizer.layers();
  const double budget = std::pow(10, -snr_db / 10);
  TrialBench bench(quantizer, samples, host, progress);
  if (const auto plan = start.bits == 8 ? widened_enough(bench, layers, start, 16, budget) : std::nullopt) {
    return {*plan, true, bench.trials()};
  }
  const BitPlan wide{16, start.chosen};
  const auto plan = widened_enough(bench, layers, wide, quantizer::kFloatBits, budget);
  const bool is_reached = plan && (plan->chosen == wide.chosen || keeps_integer_work(layers, bench.widths_of(*plan)));
  return {is_reached ? *plan : wide, is_reached, bench.trials()};
}

quantizer::Widths widened_within(quantizer::Quantizer& quantizer, const quantizer::Widths& widths, double factor,
                                 const CheckedSamples& samples, Device& host) {
  const quantizer::Layers& layers = quantizer.layers();
  const std::vector<size_t> candidates = candidates_of(layers, widths, {});
  const auto neighbours = neighbours_of(layers, candidates);
  // A device reads a tensor as it is stored, so each tensor's width is left to its producer, which gets the blame.
  const auto widths_of = [&](const Selection& selection) {
    quantizer::Widths result = widths;
    for (size_t i = 0; i < candidates.size(); ++i) {
      const bool is_first = neighbours[i].empty() || neighbours[i][0] > i;
      if (selection[i]) result[candidates[i]] = {.input = is_first ? 16 : 8, .weights = 16, .output = 16};
    }
    return result;
  };
  const Progress silent;
  TrialBench bench(quantizer, samples, host, silent);
  const WideningProblem problem{neighbours, 0,
                                [&](const Selection& selection) { return bench.noise(widths_of(selection), false); }};
  const std::vector<double> blame = blame_of(problem);

  std::vector<double> work;
  for (const size_t layer : candidates) work.push_back(flops_of(quantizer, layer));
  const auto work_of = [&](const Selection& selection) {
    double total = 0;
    for (size_t i = 0; i < work.size(); ++i) {
      const std::vector<size_t>& near = neighbours[i];
      const bool reads_wide =
          std::any_of(near.begin(), near.end(), [&](size_t other) { return other < i && selection[other]; });
      total += selection[i] || reads_wide ? 2 * work[i] : work[i];
    }
    return total;
  };
  std::vector<size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return blame[a] / work[a] > blame[b] / work[b]; });
  Selection selection(candidates.size());
  const double allowed = factor * work_of(selection);
  for (const size_t i : order) {
    selection[i] = true;
    selection[i] = work_of(selection) <= allowed;
  }
  return widths_of(selection);
}

}  // namespace brink::calibration
