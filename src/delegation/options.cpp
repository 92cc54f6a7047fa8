#include "delegation/options.h"

#include <algorithm>

#include "api/placement/device_choice.h"
#include "base/errors.h"
#include "devices/dsp/dsp_device.h"
#include "transform/quantize/layers.h"

namespace brink::delegation {
namespace {

constexpr const char* kDeniedTypes = "deny_list:layer_type";
constexpr const char* kDeniedNames = "deny_list:layer_name";
constexpr const char* kAllowedNames = "allow_list:layer_name";
constexpr std::string_view kAdvanced = "advanced_options:";
constexpr const char* kTidlDevice = "HETERO:DSP_SIM,CPU";

struct CompiledOption {
  std::string_view key;
  /// Empty if leaving the option out is not the same as any value.
  std::string_view otherwise = {};
};

// The defaults are DSP_SIM's, but for the frames, where it has none and TIDL has.
constexpr CompiledOption kCompiledOptions[] = {{"device", kTidlDevice},
                                               {"tensor_bits", "8"},
                                               {"accuracy_level", "1"},
                                               {"max_num_subgraphs"},
                                               {kDeniedTypes},
                                               {kDeniedNames},
                                               {kAllowedNames},
                                               {"advanced_options:calibration_frames", "20"},
                                               {"advanced_options:calibration_iterations", "50"},
                                               {"advanced_options:activation_clipping"},
                                               {"advanced_options:weight_clipping"},
                                               {"advanced_options:bias_calibration"},
                                               {"advanced_options:channel_wise_quantization"},
                                               {"advanced_options:quantization_scale_type", "0"},
                                               {"advanced_options:output_feature_16bit_names_list"},
                                               {"advanced_options:params_16bit_names_list"},
                                               {"advanced_options:mixed_precision_factor", "-1"},
                                               {"advanced_options:prequantized_model"},
                                               {"advanced_options:add_data_convert_ops", "3"}};

/// These steer TI's tools, cores and memory, or replace a model's own nodes by TI's. The prefix is left out.
constexpr std::string_view kIdleOptions[] = {"batch_mode",
                                             "c7x_codegen",
                                             "c7x_firmware_version",
                                             "core_number",
                                             "core_start_idx",
                                             "high_resolution_optimization",
                                             "inference_mode",
                                             "log_file_name",
                                             "max_num_subgraph_nodes",
                                             "max_pre_empt_delay",
                                             "model_type",
                                             "network_name",
                                             "num_cores",
                                             "object_detection:confidence_threshold",
                                             "object_detection:meta_arch_type",
                                             "object_detection:meta_layers_names_list",
                                             "object_detection:top_k",
                                             "packetize_mode",
                                             "partial_init_during_compile",
                                             "platform",
                                             "pre_batchnorm_fold",
                                             "priority",
                                             "single_core_layers_names_list",
                                             "temp_buffer_dir",
                                             "ti_internal_nc_flag",
                                             "tidl_tools_path",
                                             "version"};

/// These would change the results, so they are taken only while they are off.
constexpr std::string_view kUnsupportedOptions[] = {"custom_layers_names_list", "enable_custom_layers",
                                                    "quant_params_proto_path"};

/// TIDL reads these only at accuracy_level 9, and its examples always give them.
constexpr std::string_view kLevel9Options[] = {"activation_clipping", "bias_calibration", "channel_wise_quantization",
                                               "weight_clipping"};

bool is_one_of(std::span<const std::string_view> keys, std::string_view key) {
  if (key.starts_with(kAdvanced)) key.remove_prefix(kAdvanced.size());
  return std::ranges::find(keys, key) != keys.end();
}

std::string text_of(const OptionTexts& options, const std::string& key, std::string_view otherwise = {}) {
  const auto found = options.find(key);
  return found != options.end() ? found->second : std::string(otherwise);
}

bool is_dsp_chosen(const OptionTexts& options) {
  const std::string device = text_of(options, "device", options.contains("artifacts") ? kTidlDevice : "");
  return lower_case(device).find(lower_case(kDspName)) != std::string::npos;
}

bool is_list(std::string_view key) { return key.find("_list") != std::string_view::npos; }

std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items;
  for (const std::string& item : split(list, ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

std::string canonical_key(const std::string& key, bool is_for_dsp) {
  if (key == "deny_list") return kDeniedTypes;
  const std::string prefixed = format("{}{}", kAdvanced, key);
  const bool is_short = is_for_dsp && std::ranges::count(kCompiledOptions, prefixed, &CompiledOption::key) > 0;
  return is_short ? prefixed : key;
}

int64_t whole_number(const std::string& key, const std::string& value, int64_t least, int64_t most) {
  const auto number = parse_integer(value);
  if (number && *number >= least && *number <= most) return *number;
  throw InvalidArgument("the option {} must be a number from {} to {}, not '{}'", key, least, most, value);
}

bool is_called(const HostNode& node, const std::string& pattern) {
  const auto matches = [&](const std::string& name) { return quantizer::means_name(pattern, name); };
  return matches(node.name) || std::ranges::any_of(node.outputs, matches);
}

bool is_any_called(std::span<const HostNode> nodes, const std::string& pattern) {
  return std::ranges::any_of(nodes, [&](const HostNode& node) { return is_called(node, pattern); });
}

}  // namespace

OptionTexts canonical_options(const OptionTexts& given, std::vector<std::string>& idle) {
  std::multimap<std::string, std::string> plain;
  for (const auto& [key, value] : given) plain.emplace(lower_case(trim(key)), value);
  const bool is_for_dsp = is_dsp_chosen({plain.begin(), plain.end()});

  OptionTexts options;
  for (const auto& [spelling, text] : plain) {
    const std::string key = canonical_key(spelling, is_for_dsp);
    if (is_for_dsp && is_one_of(kUnsupportedOptions, key) && !trim(text).empty() && trim(text) != "0") {
      throw Unsupported("DSP_SIM does not have TIDL's option {}, which would change its results\n  hint: leave it out",
                        key);
    }
    if (is_for_dsp && (is_one_of(kIdleOptions, key) || is_one_of(kUnsupportedOptions, key))) {
      idle.push_back(key);
    } else if (key == kDeniedTypes) {
      options[key] = join(items_of(options[key] + "," + text), ",");
    } else {
      const std::string value = is_for_dsp && is_list(key) ? join(items_of(text), ",") : text;
      if (options.emplace(key, value).first->second == value) continue;
      throw InvalidArgument("the option {} is given twice: '{}' and '{}'", key, options.at(key), value);
    }
  }
  return options;
}

void drop_idle_switches(OptionTexts& options, const OptionTexts& stored, std::vector<std::string>& idle) {
  const std::string level = text_of(options, "accuracy_level", text_of(stored, "accuracy_level"));
  if (!is_dsp_chosen(options) || parse_integer(level) == 9) return;
  for (const std::string_view name : kLevel9Options) {
    if (const std::string key = format("{}{}", kAdvanced, name); options.erase(key) > 0) idle.push_back(key);
  }
}

ArtifactsMode artifacts_mode(const OptionTexts& options) {
  if (!options.contains("artifacts")) return ArtifactsMode::none;
  const std::string& mode = options.at("artifacts");
  if (mode != "write" && mode != "read") {
    throw InvalidArgument("the option artifacts must be write or read, not '{}'", mode);
  }
  if (!is_dsp_chosen(options)) {
    throw InvalidArgument("only DSP_SIM has artifacts, but the device is {}", options.at("device"));
  }
  if (text_of(options, "artifacts_folder").empty()) {
    throw InvalidArgument("the option artifacts_folder must name the folder to {} the artifacts in", mode);
  }
  return mode == "write" ? ArtifactsMode::write : ArtifactsMode::read;
}

OptionTexts compiled_options(const OptionTexts& options) {
  OptionTexts compiled;
  for (const auto& [key, otherwise] : kCompiledOptions) {
    const std::string value = text_of(options, std::string(key), otherwise);
    if (!value.empty()) compiled.emplace(key, value);
  }
  return compiled;
}

void adopt_options(OptionTexts& options, const OptionTexts& stored) {
  for (const CompiledOption& option : kCompiledOptions) {
    const std::string key(option.key);
    const std::string compiled = text_of(stored, key);
    const std::string given = text_of(options, key, compiled);
    if (given != compiled && !(parse_real(given) && parse_real(given) == parse_real(compiled))) {
      throw InvalidArgument(
          "they were compiled {}, but the option is now '{}'\n  hint: leave it out, or compile the model again",
          compiled.empty() ? format("without {}", key) : format("with {}={}", key, compiled), given);
    }
    if (!compiled.empty()) options[key] = compiled;
  }
}

Options::Options(const OptionTexts& texts) {
  for (const auto& [key, value] : texts) set(key, value);
  if (lists_.contains(kAllowedNames) && (lists_.contains(kDeniedNames) || lists_.contains(kDeniedTypes))) {
    throw InvalidArgument("{} and the deny lists exclude each other", kAllowedNames);
  }
  const bool is_float = texts.contains("artifacts") && parse_integer(text_of(texts, "tensor_bits")) == 32;
  if (is_float) settings_.erase("tensor_bits");
  // Later, a device that is missing would look like one that refuses every node.
  DeviceChoice(device, for_piece({})).open(Graph(), true);
  if (!is_float) return;
  device = "CPU";
  settings_.clear();
  lists_.clear();
  most_pieces.reset();
  notices.emplace_back("tensor_bits is 32, so the model runs in float on CPU, and nothing is quantised");
}

void Options::set(const std::string& key, const std::string& value) {
  constexpr int64_t kMostThreads = 1024;
  constexpr int64_t kMostCount = 1'000'000;
  if (key == "device") {
    device = value;
  } else if (key == "threads") {
    threads = static_cast<int>(whole_number(key, value, 0, kMostThreads));
  } else if (key == "plugin") {
    load_device_plugin(value);
  } else if (key == "max_num_subgraphs") {
    most_pieces = static_cast<size_t>(whole_number(key, value, 0, kMostCount));
  } else if (key == kDeniedTypes || key == kDeniedNames || key == kAllowedNames || key.ends_with("_16bit_names_list")) {
    if (auto items = items_of(value); !items.empty()) lists_[key] = std::move(items);
  } else if (key != "artifacts") {
    if (key == "advanced_options:calibration_frames") {
      calibration_frames = static_cast<size_t>(whole_number(key, value, 1, kMostCount));
    }
    settings_[key] = value;
  }
}

void Options::require_names_in(std::span<const HostNode> nodes, const std::string& path) const {
  for (const auto& [key, patterns] : lists_) {
    for (const std::string& pattern : patterns) {
      if (key == kDeniedTypes || is_any_called(nodes, pattern)) continue;
      std::vector<std::string> known;
      known.reserve(nodes.size());
      for (const HostNode& node : nodes) known.push_back(node.name);
      throw InvalidArgument(
          "{}: {} has no layer '{}', or its runtime merged it with another\n  hint: the nearest are {}", key, path,
          pattern, quoted_list(nearest_names(pattern, known)));
    }
  }
}

bool Options::lists(const char* key, const HostNode& node) const {
  const auto means_node = [&](const std::string& item) {
    if (std::string_view(key) != kDeniedTypes) return is_called(node, item);
    return lower_case(item) == lower_case(node.op) || (node.code && parse_integer(item) == *node.code);
  };
  return lists_.contains(key) && std::ranges::any_of(lists_.at(key), means_node);
}

std::optional<std::string> Options::objection(const HostNode& node) const {
  if (lists(kDeniedTypes, node)) return format("{} has its operator", kDeniedTypes);
  if (lists(kDeniedNames, node)) return format("{} has it", kDeniedNames);
  if (lists_.contains(kAllowedNames) && !lists(kAllowedNames, node)) return format("{} lacks it", kAllowedNames);
  return std::nullopt;
}

CompileOptions Options::for_piece(std::span<const HostNode> nodes) const {
  CompileOptions options{.threads = threads.value_or(0), .settings = settings_};
  for (const auto& [key, patterns] : lists_) {
    if (!key.ends_with("_16bit_names_list")) continue;
    std::vector<std::string> own;
    for (const std::string& pattern : patterns) {
      if (is_any_called(nodes, pattern)) own.push_back(pattern);
    }
    if (!own.empty()) options.settings[key] = join(own, ",");
  }
  return options;
}

CompileOptions Options::for_whole_model() const {
  CompileOptions options = for_piece({});
  for (const auto& [key, items] : lists_) options.settings[key] = join(items, ",");
  return options;
}

}  // namespace brink::delegation
