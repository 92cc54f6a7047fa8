#include "devices/dsp/dsp_device.h"

#include <algorithm>

#include "compile/graph_steps.h"
#include "devices/cpu/cpu_device.h"
#include "devices/dsp/dsp_program.h"
#include "devices/dsp/integer_form.h"
#include "devices/dsp/limits.h"
#include "devices/dsp/lists.h"
#include "ops/elementwise/cast.h"
#include "ops/movement/shape_of.h"
#include "ops/quantized/quantize_linear.h"
#include "ops/quantized/quantized.h"

namespace brink {
namespace dsp {
namespace {

class DspDevice final : public Device {
 public:
  explicit DspDevice(const DeviceOptions& options)
      : options_(options), settings_(options), lists_(settings_), host_(make_cpu_device(options.threads)) {
    notices_.emplace_back(kDspDisclaimer);
    add_notices(settings_.notices);
  }

  Graph prepare(Graph graph, const NodeFilter& is_offered) override {
    add_notices(lists_.resolve(graph));
    const NodeFilter is_taken = [&](const Graph& part, const Node& node) {
      return !refusal(part, node) && is_offered(part, node);
    };
    IntegerForm form = integer_form(std::move(graph), is_taken, settings_, options_, *host_);
    obstacles_ = std::move(form.obstacles);
    tell_precision(form);
    add_notices(form.warnings);
    if (!options_.is_query) start_debugging(form.graph);
    options_.calibration = {};
    options_.kept_calibration = {};
    return std::move(form.graph);
  }

  std::vector<std::string> notices() const override { return notices_; }

  std::optional<std::string> objection(const Graph& graph, const Node& node) const override {
    if (auto reason = refusal(graph, node)) return reason;
    const bool to_integers = node.op.is<ops::QuantizeLinear>();
    if (is_conversion(node.op)) {
      if (to_integers ? settings_.converts_inputs : settings_.converts_outputs) return std::nullopt;
      return "add_data_convert_ops leaves this conversion to the host";
    }
    const auto is_real = [&](ValueId value) {
      return value && is_float(graph.element(value)) && graph.constant(value) == nullptr;
    };
    if (only_copies(node.op) || node.op.is<ops::Cast>() || node.op.is<ops::ShapeOf>() ||
        std::none_of(node.inputs.begin(), node.inputs.end(), is_real)) {
      return std::nullopt;
    }
    for (const Origin& origin : node.origins) {
      if (obstacles_.contains(origin.name)) return format("it cannot be quantised: {}", obstacles_.at(origin.name));
    }
    return "it would have to compute in float";
  }
  std::optional<std::string> early_objection(const Graph& graph, const Node& node) const override {
    return objection(graph, node);
  }

  std::unique_ptr<LoadedBlock> compile(Graph graph) override {
    return compile_on(*host_, std::move(graph), traces_.get());
  }

 private:
  void add_notices(const std::vector<std::string>& lines) {
    notices_.insert(notices_.end(), lines.begin(), lines.end());
  }

  /// What keeps a node off the device in any precision.
  std::optional<std::string> refusal(const Graph& graph, const Node& node) const {
    auto reason = lists_.objection(node);
    return reason ? reason : broken_limit(graph, node);
  }

  void tell_precision(const IntegerForm& form) {
    if (form.quantized_layers > 0) {
      const bool is_mixed =
          settings_.tensor_bits == 8 &&
          (settings_.mixed_precision_factor || !settings_.wide_outputs.empty() || !settings_.wide_weights.empty());
      notices_.push_back(format(
          "DSP_SIM runs this model's {} float layer{} in {}-bit integers{}, whatever type its input has",
          form.quantized_layers, form.quantized_layers == 1 ? "" : "s",
          is_mixed ? "8- and 16" : format("{}", settings_.tensor_bits),
          form.frames == 0 ? "" : format(", calibrated on {} sample{}", form.frames, form.frames == 1 ? "" : "s")));
    }
    if (!form.keeps_own_scales) return;
    const bool ignores = form.quantized_layers == 0 && (options_.text("tensor_bits") || options_.calibration);
    notices_.push_back(format("DSP_SIM runs the layers that are quantised already in their own types and scales{}",
                              ignores ? ", whatever tensor_bits and the calibration data are; the setting "
                                        "prequantized_model=0 calibrates them anew"
                                      : ""));
  }

  void start_debugging(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (settings_.debug_level == 0 || node.origins.empty() || node.outputs.empty()) continue;
      const auto reason = objection(graph, node);
      const auto scales = brink::quantization_of(graph, node.outputs[0]);
      notices_.push_back(format(
          "DSP_SIM: {} {}", describe(node),
          reason ? format("is refused: {}", *reason)
                 : format("gives {}{}", graph.fact(node.outputs[0]).type,
                          scales ? format(", scale {:g}, zero point {}", scales->scales[0], scales->zero_points[0])
                                 : "")));
    }
    constexpr int kIntegerTraces = 3;
    if (settings_.debug_level < kIntegerTraces) return;
    traces_ = std::make_unique<Traces>(settings_.artifacts_folder, settings_.debug_level > kIntegerTraces);
    notices_.push_back(format("DSP_SIM writes traces to {}/tidl_trace*, and their names to {}", traces_->folder(),
                              traces_->index_path()));
  }

  DeviceOptions options_;
  Settings settings_;
  Lists lists_;
  std::unique_ptr<Device> host_;
  std::map<std::string, std::string> obstacles_;
  std::unique_ptr<Traces> traces_;
  std::vector<std::string> notices_;
};

}  // namespace
}  // namespace dsp

std::unique_ptr<Device> make_dsp_device(const DeviceOptions& options) {
  return std::make_unique<dsp::DspDevice>(options);
}

std::string describe_dsp() { return "Imitates an integer-only, TIDL-like DSP at 8 or 16 bits; not bit-exact with one"; }

}  // namespace brink
