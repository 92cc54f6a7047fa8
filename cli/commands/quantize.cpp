#include "brink/quantize.h"

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "base/files/output_file.h"
#include "commands/commands.h"
#include "console.h"
#include "model_flags.h"
#include "quantize/precision_text.h"
#include "quantize/sample_files.h"
#include "written_files.h"

namespace brink::cli {
namespace {

/// Checked before the work, which may take minutes.
std::string quantized_path(const Arguments& arguments) {
  const std::string path = arguments.text("-o").value_or("");
  if (!lower_case(path).ends_with(".onnx") && !lower_case(path).ends_with(".xml")) {
    throw InvalidArgument("-o: expected a file that ends in .onnx for QDQ ONNX, or in .xml for OpenVINO IR{}",
                          path.empty() ? "" : format(", not '{}'", path));
  }
  claim_model_files(path);
  std::error_code absent;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), absent);
  const OutputFile can_be_written(path);
  return path;
}

std::map<std::string, int> layer_bits_of(const Arguments& arguments) {
  std::map<std::string, int> layers;
  for (const auto& [flag, bits] : {std::pair("--int8", 8), {"--int16", 16}, {"--float", 32}}) {
    for (const std::string& list : arguments.all(flag)) {
      for (const std::string& name : split(list, ',')) {
        if (trim(name).empty() || layers.emplace(trim(name), bits).first->second == bits) continue;
        throw InvalidArgument("{}: layer '{}' is given another width too", flag, trim(name));
      }
    }
  }
  return layers;
}

QuantizeOptions quantize_options(const Arguments& arguments) {
  using Ranges = QuantizeOptions::Ranges;
  const std::string ranges = arguments.choice("--ranges", {"minmax", "percentile", "mse"})
                                 .value_or(arguments.has("--percentile") ? "percentile" : "mse");
  if (ranges != "percentile") arguments.forbid_together("--ranges", "--percentile");
  QuantizeOptions options{.bits = arguments.choice("--bits", {"8", "16"}) == "16" ? 16 : 8,
                          .ranges = ranges == "minmax" ? Ranges::min_max
                                    : ranges == "mse"  ? Ranges::least_error
                                                       : Ranges::percentile,
                          .per_channel = !arguments.has("--per_tensor"),
                          .bias_correction = !arguments.has("--no_bias_correction"),
                          .symmetric = arguments.has("--symmetric"),
                          .power_of_two = arguments.has("--power_of_two"),
                          .layer_bits = layer_bits_of(arguments),
                          .target_snr_db = arguments.real("--target_snr"),
                          .u8_inputs = arguments.has("--u8_input"),
                          .threads = static_cast<int>(arguments.integer("--threads", 0, 1024).value_or(0))};
  options.percentile = arguments.real("--percentile").value_or(options.percentile);
  return options;
}

QuantizeResult quantize_with_bar(const Model& model, const Samples& samples, QuantizeOptions options) {
  std::optional<ProgressBar> bar;
  std::string last_stage;
  options.progress = [&](std::string_view stage, double fraction) {
    if (stage != last_stage) bar.emplace(last_stage = stage);
    bar->show(fraction);
  };
  return quantize(model, samples, options);
}

void print_target(const QuantizeResult& result, double target) {
  if (!result.reaches_target) {
    write_remark(format(
        "the target of {:g} dB is not reached: the model has 16 bits throughout, and only float does better", target));
  } else if (result.widened.empty()) {
    note("{:g} dB is reached with no layer widened", target);
  } else {
    note("{:g} dB is reached, after {} trials, by widening {} of the {} layers", target, result.trials,
         result.widened.size(), result.report.layers.size());
  }
}

ExitStatus quantize_weights_alone(const Arguments& arguments) {
  for (const char* flag : {"--calibration", "--bits", "--u8_input", "--report", "--ranges", "--percentile",
                           "--per_tensor", "--no_bias_correction", "--power_of_two", "--int16", "--target_snr"}) {
    arguments.forbid_together("--weights", flag);
  }
  QuantizeWeightsOptions options{
      .bits = arguments.choice("--weights", {"4", "8"}) == "4" ? 4 : 8,
      .block_size = std::stoi(arguments.choice("--block_size", {"16", "32", "64", "128", "256"}).value_or("32")),
      .symmetric = arguments.has("--symmetric"),
      .layer_bits = layer_bits_of(arguments),
      .threads = static_cast<int>(arguments.integer("--threads", 0, 1024).value_or(0))};
  const Model model = load_model(arguments);
  const std::string target = quantized_path(arguments);
  const QuantizeWeightsResult result = [&] {
    ProgressBar bar("Rounding");
    options.progress = [&bar](double fraction) { bar.show(fraction); };
    return quantize_weights(model, options);
  }();
  const SaveReport saved = result.model.save(target);
  if (arguments.has("--json")) {
    Json::Members members = weights_json(result);
    members.emplace_back("files", saved.files);
    write_result(Json::object(members).text());
  } else {
    print_weights(result);
    print("Wrote {}", join(saved.files, " and "));
  }
  return kDone;
}

ExitStatus quantize_command_line(const Arguments& arguments) {
  if (arguments.has("--weights")) return quantize_weights_alone(arguments);
  if (arguments.has("--block_size")) throw InvalidArgument("--block_size goes with --weights");
  const QuantizeOptions options = quantize_options(arguments);
  const Model model = load_model(arguments);
  const Samples samples = samples_from(arguments, "--calibration", model);
  if (!samples) {
    throw InvalidArgument(
        "--calibration is missing\n  hint: give about 100 typical inputs, as an .npz or a folder; "
        "or round the weights alone, with --weights");
  }
  const std::string target = quantized_path(arguments);
  const QuantizeResult result = quantize_with_bar(model, samples, options);
  const SaveReport saved = result.model.save(target);

  for (const std::string& warning : result.warnings) warn("{}", warning);
  for (const std::string& name : result.byte_inputs) {
    note("input '{}' only ever held bytes; with --u8_input it would be u8, and need no conversion", name);
  }
  if (arguments.has("--json")) {
    Json::Members members = precision_json(result.report);
    members.insert(members.end(),
                   {{"widened", result.widened}, {"reaches_target", result.reaches_target}, {"files", saved.files}});
    write_result(Json::object(members).text());
  } else {
    print_precision(result.report);
    print("Wrote {}", join(saved.files, " and "));
  }
  save_precision_page(result.report, arguments);
  if (options.target_snr_db) print_target(result, *options.target_snr_db);
  return result.reaches_target ? kDone : kNegativeVerdict;
}

}  // namespace

Command quantize_command() {
  return {.name = "quantize",
          .summary = "Write a float model in 8 or 16 bits, or its weights alone in 4 or 8, as ONNX or OpenVINO IR",
          .examples = {"brink quantize model.onnx --calibration samples.npz --bits 8 -o int8.onnx",
                       "brink quantize model.onnx --calibration photos --scale 255 --u8_input -o int8.xml",
                       "brink quantize model.tflite --calibration samples.npz --target_snr 35 -o mixed.onnx",
                       "brink quantize decoder.onnx --weights 4 -o q4.onnx"},
          .groups = {{"Options",
                      {kCalibrationFlag,
                       {"-o", "FILE", "The model to write: .onnx or .xml"},
                       {"--bits", "8|16", "Of weights and activations; 8 by default"},
                       {"--u8_input", "", "Make u8 of each float input that only ever holds bytes"},
                       {"--threads", "N", "Threads for one inference; all cores by default"},
                       kPrecisionPageFlag,
                       kJsonFlag}},
                     {"Scales",
                      {{"--ranges --method", "METHOD", "minmax, percentile or mse, the default"},
                       {"--percentile", "P", "The share of values within each end of a range; 99.99 by default"},
                       {"--per_tensor", "", "One scale for a layer's weights, not one for each channel"},
                       {"--no_bias_correction", "", "Leave the biases as they are"},
                       {"--symmetric", "", "Every zero point is 0"},
                       {"--power_of_two", "", "Every scale is a power of two, and every zero point 0"}}},
                     {"Mixed precision",
                      {{"--int16", "LAYERS", "These have 16 bits: names with commas between; * is any text", true},
                       {"--int8", "LAYERS", "These have 8 bits", true},
                       {"--float", "LAYERS", "These stay in float", true},
                       {"--target_snr", "DB", "Widen few layers until every output reaches this"}}},
                     {"Weights alone",
                      {{"--weights", "4|8", "Round only the weights, in blocks, with no calibration"},
                       {"--block_size", "N", "Weights that share a scale: 16, 32, 64, 128 or 256; 32 by default"}}},
                     model_flags()},
          .run = quantize_command_line};
}

}  // namespace brink::cli
