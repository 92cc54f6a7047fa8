#include "analysis/precision/measure.h"

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/precision/meter.h"
#include "analysis/precision/survey.h"
#include "api/extensions/extensions_access.h"
#include "api/in_file.h"
#include "api/model_access.h"
#include "api/placement/device_choice.h"
#include "calibration/calibrate.h"
#include "calibration/host_run.h"
#include "compile/compile.h"
#include "compile/sites.h"
#include "compile/source_tracer.h"
#include "compile/state_specs.h"
#include "devices/cpu/cpu_device.h"
#include "devices/reference/reference.h"
#include "execute/counters/profile.h"
#include "execute/stages/stages.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/custom.h"
#include "ops/quantized/quantize_linear.h"
#include "transform/integer/dynamic.h"
#include "transform/integer/integer.h"
#include "transform/quantize/unrounded.h"
#include "transform/simplify/simplify.h"

namespace brink {
namespace precision {
namespace {

/// Zeros for each input, if a run on them is sure to be short.
std::optional<std::vector<Tensor>> zeros_for(const Graph& graph) {
  constexpr double kMostFlops = 5e10;
  constexpr double kMostBytes = 1e9;
  double flops = 0;
  double bytes = 0;
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ops::Loop>()) return std::nullopt;
    const StepInfo step = step_of(graph, node, "");
    flops += step.flops;
    bytes += step.bytes;
  }
  std::vector<Tensor> zeros;
  for (const Port& port : graph.inputs()) {
    if (flops > kMostFlops || bytes > kMostBytes || !graph.shape(port.value).is_static()) return std::nullopt;
    zeros.emplace_back(graph.element(port.value), graph.shape(port.value).sizes());
  }
  return zeros;
}

class Measurement {
 public:
  Measurement(const Graph& graph, const Graph& original, const DeviceChoice& choice, bool must_run)
      : original_(original), is_reference_(choice.is_reference()), report_{choice.name()} {
    try {
      prepare(graph, choice, false);
    } catch (const calibration::NeedsSamples&) {
      prepare(graph, choice, true);
      is_calibrated_ = false;
    } catch (const Error& error) {
      // Where nodes would go can be asked of a device that this machine lacks.
      if (must_run || error.kind() != Error::Kind::unsupported) throw;
      prepare(graph, choice, true);
      failure_ = error.what();
    }
    survey_ = survey_of(graph_, [&](const Graph& part) { return devices_of(part); });
    for (const Port& port : graph_.outputs()) {
      report_.outputs.push_back(stored_form(graph_, port.value));
      report_.outputs.back().name = port.name;
    }
    declare_types();
  }

  bool can_run() const { return is_calibrated_ && !failure_ && refused_nodes(graph_, devices_.placement).empty(); }

  void run_on_zeros() {
    try {
      const auto zeros = is_reference_ ? std::nullopt : zeros_for(graph_);
      if (zeros) read_kernels(*compile(), *zeros);
    } catch (const Error& error) {
      failure_ = error.what();  // Only a note, since zeros need not be a valid input.
    }
  }

  void run_on(const calibration::CheckedSamples& samples, int threads) {
    Graph reference = simplify(expand_quantized(original_));
    if (report_.is_against_unrounded) reference = quantizer::unrounded(reference);
    Meter meter(std::move(reference), report_.is_against_unrounded);
    for (size_t i = 0; i < survey_.layers.size(); ++i) {
      meter.watch(graph_, survey_.layer_results[i], survey_.layers[i].result);
    }
    for (size_t i = 0; i < survey_.conversions.size(); ++i) {
      meter.watch(graph_, survey_.conversion_results[i], survey_.conversions[i].result);
    }
    for (size_t i = 0; i < report_.outputs.size(); ++i) meter.watch_output(graph_, i, report_.outputs[i]);
    const std::unique_ptr<Device> host = make_cpu_device(threads);
    meter.start(*host);

    const std::unique_ptr<Executable> executable = compile();
    StateStore state(state_specs(graph_));
    const std::unique_ptr<Runner> runner = executable->instantiate({.state = &state, .observer = &meter});
    ops::RandomGenerator random(calibration::kSeed);
    samples.each("measuring", [&](const std::vector<Tensor>& inputs) {
      if (!report_.has_run) read_kernels(*executable, inputs);
      meter.begin_sample(inputs);
      meter.end_sample(random.during([&] { return runner->run(refs_to(inputs)); }));
    });
    meter.finish();
    report_.samples = samples.size();
  }

  PrecisionReport take() {
    apply_device_precisions();
    report_.layers = without_fused(std::move(survey_.layers));
    report_.conversions = std::move(survey_.conversions);
    report_.notices = devices_.notices();
    if (failure_) report_.notices.push_back("a trial run on zeros failed: " + *failure_);
    if (is_calibrated_) return std::move(report_);
    const auto forget_scale = [](TensorPrecision& tensor) { tensor = {tensor.name, tensor.type}; };
    for (LayerPrecision& layer : report_.layers) forget_scale(layer.result);
    for (Conversion& conversion : report_.conversions) forget_scale(conversion.result);
    return std::move(report_);
  }

 private:
  void prepare(const Graph& graph, const DeviceChoice& choice, bool is_query) {
    devices_ = choice.open(graph, is_query);
    graph_ = is_reference_ ? graph : prepared_for(graph, devices_.placement);
  }

  std::unique_ptr<Executable> compile() const {
    return is_reference_ ? make_reference_executable(graph_) : make_prepared_executable(graph_, devices_.placement);
  }

  std::vector<std::string> devices_of(const Graph& graph) const {
    std::vector<std::string> names;
    for (const Site& site : choose_sites(graph, devices_.placement)) {
      const bool runs = site.kind == Site::Kind::device || site.kind == Site::Kind::host;
      names.push_back(!runs                                             ? ""
                      : site.kind == Site::Kind::host && !is_reference_ ? kHostName
                                                                        : devices_.placement.targets[site.target].name);
    }
    return names;
  }

  /// A QDQ model declares float operators, but means the integers around them.
  void declare_types() {
    const Graph meant = fuse_quantized(expand_quantized(expand_dynamic(original_)));
    report_.is_against_unrounded = quantizer::computes_in_integers(meant);
    const auto anywhere = [](const Graph& part) { return std::vector<std::string>(part.nodes().size(), "any"); };
    std::map<std::string, ElementType> declared;
    for (const LayerPrecision& layer : survey_of(meant, anywhere).layers) {
      for (const std::string& origin : layer.origins) declared.emplace(origin, layer.precision);
    }
    for (LayerPrecision& layer : survey_.layers) {
      if (declared.contains(layer.name)) layer.declared = declared.at(layer.name);
    }
  }

  /// A device may run a node in another type than its graph has, so the steps that ran have the last word.
  void read_kernels(const Executable& executable, const std::vector<Tensor>& inputs) {
    StateStore state(state_specs(graph_));
    Profile profile;
    profile.count_inference();
    const std::unique_ptr<Runner> runner = executable.instantiate({.state = &state, .profile = &profile});
    ops::RandomGenerator(calibration::kSeed).during([&] { return runner->run(refs_to(inputs)); });
    const std::vector<Counter> counters = profile.report(trace_sources(graph_, {}));
    // Of the steps of one source node, the one with the most work speaks for it.
    std::map<std::string, const Counter*> steps;
    for (const Counter& step : counters) {
      const bool converts = step.op == ops::QuantizeLinear::kName || step.op == ops::DequantizeLinear::kName;
      if (step.status != Counter::Status::executed || converts) continue;
      for (const std::string& origin : step.origins) {
        const Counter*& main = steps.try_emplace(origin, &step).first->second;
        if (step.flops > main->flops) main = &step;
      }
    }
    for (LayerPrecision& layer : survey_.layers) {
      const auto found = steps.find(layer.name);
      if (found == steps.end() || !found->second->precision) continue;
      const Counter& step = *found->second;
      // An integer step may name its result's type or its operand's. The graph knows which is which.
      if (is_float(*step.precision) && layer.weights) layer.weights = *step.precision;
      if (is_float(*step.precision)) layer.precision = *step.precision;
      step_of_layer_[layer.name] = &step - counters.data();
    }
    add_float_conversions(survey_, graph_, [&](const Node& node) -> std::optional<FloatStep> {
      const auto found = node.origins.empty() ? steps.end() : steps.find(node.origins[0].name);
      if (found == steps.end() || !found->second->precision || !is_float(*found->second->precision))
        return std::nullopt;
      return FloatStep{*found->second->precision, found->second->device};
    });
    report_.has_run = true;
  }

  /// A device that narrows or widens every float leaves the types of its graph as they were.
  void apply_device_precisions() {
    std::set<std::string> keeping_types;
    for (const Node* node : ops::custom_nodes(graph_)) keeping_types.insert(main_origin(*node).name);
    const std::vector<Target>& targets = devices_.placement.targets;
    for (LayerPrecision& layer : survey_.layers) {
      const auto target = std::ranges::find(targets, layer.device, &Target::name);
      if (target == targets.end() || keeping_types.contains(layer.name)) continue;
      const auto on_device = [&](ElementType type) {
        return is_float(type) ? target->device->precision_for(type) : type;
      };
      if (!step_of_layer_.contains(layer.name)) {
        layer.precision = on_device(layer.precision);
        if (layer.weights) layer.weights = on_device(*layer.weights);
      }
      const bool is_output = std::ranges::count(graph_.outputs(), layer.result.name, &Port::name) > 0;
      if (!is_output) layer.result.type = on_device(layer.result.type);
    }
  }

  /// Layers that one kernel ran are one layer, and only the last has a result.
  std::vector<LayerPrecision> without_fused(std::vector<LayerPrecision> layers) const {
    std::vector<LayerPrecision> merged;
    std::vector<size_t> moved_to;
    std::map<size_t, size_t> by_step;
    for (LayerPrecision& layer : layers) {
      const auto step = step_of_layer_.find(layer.name);
      const size_t row =
          step == step_of_layer_.end() ? merged.size() : by_step.try_emplace(step->second, merged.size()).first->second;
      const std::vector<size_t> inputs = std::exchange(layer.inputs, {});
      if (row == merged.size()) {
        merged.push_back(std::move(layer));
      } else {
        merged[row].result = layer.result;
        merged[row].origins.insert(merged[row].origins.end(), layer.origins.begin(), layer.origins.end());
      }
      for (const size_t input : inputs) {
        if (moved_to[input] != row) merged[row].inputs.push_back(moved_to[input]);
      }
      moved_to.push_back(row);
    }
    return merged;
  }

  const Graph& original_;
  bool is_reference_;
  bool is_calibrated_ = true;
  /// Why the model could not be run on zeros.
  std::optional<std::string> failure_;
  DeviceSet devices_;
  /// As the devices prepared it.
  Graph graph_;
  Survey survey_;
  std::map<std::string, size_t> step_of_layer_;
  PrecisionReport report_;
};

}  // namespace

PrecisionReport measure(const Graph& graph, const Graph& original, std::string_view device,
                        const CompileOptions& options, const Samples& samples, const calibration::Progress& progress) {
  CompileOptions counted = options;
  counted.counters = true;
  const DeviceChoice choice(device, counted);
  // Behind a node that brink cannot read, the types are guesses.
  if (!ops::unsupported_nodes(graph).empty()) return {choice.name()};
  Measurement measurement(graph, original, choice, static_cast<bool>(samples));
  if (measurement.can_run() && samples) measurement.run_on({graph, samples, progress}, options.threads);
  if (measurement.can_run() && !samples) measurement.run_on_zeros();
  return measurement.take();
}

}  // namespace precision

PrecisionReport precision_report(const Model& model, std::string_view device, const CompileOptions& options,
                                 const Samples& samples) {
  return in_file(ModelAccess::path(model), [&] {
    std::vector<std::string> unused;
    const Model extended = ExtensionsAccess::for_devices(model, DeviceChoice(device, options), unused);
    const Graph& graph = ModelAccess::graph(extended);
    PrecisionReport report =
        precision::measure(graph, graph, device, options, samples ? samples : options.calibration, {});
    report.notices.insert(report.notices.end(), unused.begin(), unused.end());
    return report;
  });
}

}  // namespace brink
