#include "devices/dsp/settings.h"

#include <algorithm>

#include "base/errors.h"
#include "devices/dsp/dsp_device.h"

namespace brink {
namespace dsp {
namespace {

using quantizer::Scheme;

std::string advanced(std::string_view key) { return format("advanced_options:{}", key); }

/// The builtin codes of the operators that the device has. Any other is refused anyway, so denying it changes nothing.
std::string tflite_operator(int64_t code) {
  static const std::map<int64_t, const char*> names{{0, "add"},
                                                    {1, "average_pool_2d"},
                                                    {2, "concatenation"},
                                                    {3, "conv_2d"},
                                                    {4, "depthwise_conv_2d"},
                                                    {5, "depth_to_space"},
                                                    {6, "dequantize"},
                                                    {9, "fully_connected"},
                                                    {14, "logistic"},
                                                    {17, "max_pool_2d"},
                                                    {18, "mul"},
                                                    {19, "relu"},
                                                    {21, "relu6"},
                                                    {22, "reshape"},
                                                    {23, "resize_bilinear"},
                                                    {25, "softmax"},
                                                    {26, "space_to_depth"},
                                                    {28, "tanh"},
                                                    {34, "pad"},
                                                    {36, "gather"},
                                                    {39, "transpose"},
                                                    {40, "mean"},
                                                    {41, "sub"},
                                                    {42, "div"},
                                                    {43, "squeeze"},
                                                    {45, "strided_slice"},
                                                    {47, "exp"},
                                                    {49, "split"},
                                                    {53, "cast"},
                                                    {54, "prelu"},
                                                    {55, "maximum"},
                                                    {56, "arg_max"},
                                                    {59, "neg"},
                                                    {60, "padv2"},
                                                    {65, "slice"},
                                                    {67, "transpose_conv"},
                                                    {70, "expand_dims"},
                                                    {73, "log"},
                                                    {75, "sqrt"},
                                                    {78, "pow"},
                                                    {82, "reduce_max"},
                                                    {89, "reduce_min"},
                                                    {97, "resize_nearest_neighbor"},
                                                    {98, "leaky_relu"},
                                                    {101, "abs"},
                                                    {102, "split_v"},
                                                    {111, "elu"},
                                                    {114, "quantize"},
                                                    {117, "hard_swish"},
                                                    {126, "batch_matmul"},
                                                    {150, "gelu"}};
  return names.contains(code) ? names.at(code) : format("{}", code);
}

int64_t one_of(const DeviceOptions& options, const std::string& key, const Ints& choices, int64_t otherwise,
               const Hint& hint = {}) {
  const auto text = options.text(key);
  const int64_t value = text ? parse_integer(*text).value_or(-1) : otherwise;
  if (std::find(choices.begin(), choices.end(), value) != choices.end()) return value;
  throw InvalidArgument("the setting {} must be one of {}, not '{}'{}", key, choices, *text, hint);
}

void read_calibration(const DeviceOptions& options, Settings& settings) {
  constexpr int64_t kOwnSwitches = 9;
  const int64_t level = one_of(options, "accuracy_level", {0, 1, 2, kOwnSwitches}, 1);
  const auto is_on = [&](std::string_view key, bool at_level_9, bool otherwise) {
    const auto given = options.boolean(advanced(key));
    if (given && level != kOwnSwitches) {
      settings.notices.push_back(format("{} is ignored, as in TIDL, unless accuracy_level is 9", advanced(key)));
    }
    return level == kOwnSwitches ? given.value_or(at_level_9) : otherwise;
  };
  Scheme& scheme = settings.scheme;
  scheme.for_device = true;
  scheme.ranges =
      is_on("activation_clipping", true, level == 1) ? Scheme::Ranges::least_error : Scheme::Ranges::min_max;
  scheme.clips_weights = is_on("weight_clipping", true, level == 1);
  scheme.corrects_bias = is_on("bias_calibration", true, level == 1);
  scheme.per_channel =
      is_on("channel_wise_quantization", false, true) ? Scheme::PerChannel::depthwise : Scheme::PerChannel::none;

  const int64_t scale_type = one_of(options, advanced("quantization_scale_type"), {0, 1, 3, 4}, 0);
  scheme.symmetric = scale_type <= 1;
  scheme.power_of_two_activations = scale_type == 1 || (scale_type == 0 && level == 0);
  scheme.power_of_two_weights = scale_type == 1;
  if (scale_type > 1) scheme.per_channel = Scheme::PerChannel::all;
  settings.is_prequantized = scale_type == 3 ? true : options.boolean(advanced("prequantized_model"));

  settings.calibration_frames = options.integer(advanced("calibration_frames"), 1, 1'000'000'000);
  const int64_t iterations = options.integer(advanced("calibration_iterations"), 1, 1000).value_or(50);
  settings.calibration_iterations = scheme.corrects_bias ? static_cast<int>(iterations) - 1 : 0;
}

void read_mixed_precision(const DeviceOptions& options, Settings& settings) {
  settings.wide_outputs = options.list(advanced("output_feature_16bit_names_list"));
  settings.wide_weights = options.list(advanced("params_16bit_names_list"));
  const std::string key = advanced("mixed_precision_factor");
  const double factor = parse_real(options.text(key).value_or("-1")).value_or(0);
  if (factor != -1 && !(factor > 1)) {
    throw InvalidArgument("the setting {} must be above 1, or -1 for off, not '{}'", key, *options.text(key));
  }
  if (factor > 1) settings.mixed_precision_factor = factor;
}

}  // namespace

Settings::Settings(const DeviceOptions& options)
    : tensor_bits(static_cast<int>(one_of(options, "tensor_bits", {8, 16}, 8,
                                          Hint("\n  hint: float runs on {}", Remedy{Remedy::device, {"CPU"}})))),
      denied_names(options.list("deny_list:layer_name")),
      allowed_names(options.list("allow_list:layer_name")),
      debug_level(static_cast<int>(options.integer("debug_level", 0, 6).value_or(0))),
      artifacts_folder(options.text("artifacts_folder")) {
  read_calibration(options, *this);
  read_mixed_precision(options, *this);
  const int64_t conversions = options.integer(advanced("add_data_convert_ops"), 0, 3).value_or(3);
  converts_inputs = (conversions & 1) != 0;
  converts_outputs = (conversions & 2) != 0;
  for (const std::string& type : options.list("deny_list:layer_type")) {
    const auto code = parse_integer(type);
    denied_types.push_back(code ? tflite_operator(*code) : lower_case(type));
  }
  if (!allowed_names.empty() && (!denied_names.empty() || !denied_types.empty())) {
    throw InvalidArgument("allow_list:layer_name and the deny lists exclude each other");
  }
}

}  // namespace dsp

std::vector<DeviceSetting> dsp_settings() {
  const auto advanced = [](const std::string& key, const std::string& description) {
    return DeviceSetting{dsp::advanced(key), description, {key}};
  };
  return {
      {"tensor_bits", "8 or 16, for weights and activations; 8 by default"},
      {"accuracy_level", "0 simple; 1 clipping and bias calibration, the default; 2 min and max; 9 by the switches"},
      advanced("calibration_frames", "How many of the samples to use; all by default"),
      advanced("calibration_iterations", "The most rounds of bias calibration; 50 by default"),
      advanced("activation_clipping", "At level 9: drop outliers from ranges; on by default"),
      advanced("weight_clipping", "At level 9: drop outliers from weights; on by default"),
      advanced("bias_calibration", "At level 9: correct the biases; on by default"),
      advanced("channel_wise_quantization", "At level 9: a scale for each depthwise channel; off by default"),
      advanced("quantization_scale_type", "0 symmetric; 1 powers of two; 3 the model's own; 4 asymmetric, per channel"),
      advanced("output_feature_16bit_names_list", "Layers whose results have 16 bits"),
      advanced("params_16bit_names_list", "Layers whose weights have 16 bits"),
      advanced("mixed_precision_factor", "Widen the noisiest layers, up to this multiple of the 8-bit work"),
      advanced("prequantized_model", "1 keeps a quantised model's scales, as by default; 0 calibrates it anew"),
      advanced("add_data_convert_ops",
               "The conversions that it does itself: 1 to integers, 2 to float, 3 both, the default"),
      {"deny_list:layer_type", "Operators to refuse, by name or by TFLite's number", {"deny_list"}},
      {"deny_list:layer_name", "Layers to refuse"},
      {"allow_list:layer_name", "The only layers to take"},
      {"debug_level", "1 or 2 list the layers; 3 writes their integers; 4 and up their floats too"},
      {"artifacts_folder", "Where traces go; the temporary folder by default"}};
}

}  // namespace brink
