#include <algorithm>
#include <chrono>
#include <filesystem>

#include "base/errors.h"
#include "base/files/folder.h"
#include "base/metadata_keys.h"
#include "commands/commands.h"
#include "console.h"
#include "model_flags.h"
#include "offload_flags.h"
#include "report.h"
#include "stream_flags.h"
#include "written_files.h"

namespace brink::cli {
namespace {

namespace fs = std::filesystem;

bool is_ir(const std::string& path) { return lower_case(path).ends_with(".xml"); }
bool names_a_model_file(const std::string& path) { return is_ir(path) || lower_case(path).ends_with(".onnx"); }

/// Any other name is a folder, or a stem, and those may have dots of their own: "resnet.v2".
void refuse_other_format(const fs::path& target) {
  constexpr std::string_view kEndings =
      " .tflite .lite .tfl .pb .pbtxt .pbtext .meta .ckpt .savedmodel .tf .h5 .hdf5 .keras .pt .pt2 .pth .pte .ptl .jit"
      " .torchscript .safetensors .gguf .ggml .ort .onnxtxt .onnxtext .onnxjson .textproto .prototxt .caffemodel "
      ".params"
      " .param .ncnn .mnn .tnnproto .nnef .pdmodel .nb .engine .plan .trt .uff .mlmodel .mlmodelc .mlpackage .dlc .rknn"
      " .hef .blob .xmodel .om .kmodel .mlir .vmfb .bin .data .weights .pkl .npz .npy .json .zip .gz .tgz .tar .so .c ";
  const std::string ending = lower_case(target.extension().string());
  if (kEndings.find(" " + ending + " ") == std::string_view::npos) return;
  throw Unsupported(
      "{}: brink does not write {} files\n"
      "  hint: end the name in .onnx for ONNX, in .xml for OpenVINO IR, or in / for a folder with IR in it",
      target.string(), ending);
}

fs::path target_path(const Arguments& arguments) {
  arguments.forbid_together("--output_model", "--output_dir");
  std::error_code absent;
  const fs::path source = fs::is_directory(model_path(arguments), absent) ? "saved_model" : model_path(arguments);
  const std::string stem = source.filename().string().substr(0, source.filename().string().rfind('.'));
  fs::path target = arguments.text("--output_model").value_or(arguments.text("--output_dir").value_or(""));
  if (!names_a_model_file(target)) {
    refuse_other_format(target);
    if (!arguments.has("--output_model") || !target.has_filename() || fs::is_directory(target, absent)) {
      target /= arguments.text("--model_name").value_or(stem.empty() ? "model" : stem);
    }
    target += ".xml";
  }
  // After a link to a folder, ".." is not what it seems, so only the folder's real path is safe to shorten.
  target = fs::absolute(target);
  const bool goes_up = std::count(target.begin(), target.end(), "..") > 0;
  target = goes_up ? fs::weakly_canonical(target.parent_path()) / target.filename() : target.lexically_normal();
  claim_model_files(target);
  return target;
}

/// Some flags only state what the user believes. They are honoured by checking that it is so.
void check_claims(const Arguments& arguments, const Model& model) {
  const std::map<std::string, std::string> formats{{"onnx", "ONNX"}, {"tf", "TensorFlow"}, {"tflite", "TFLite"}};
  const auto framework = arguments.choice("--framework", {"onnx", "tf", "tflite"});
  if (framework && formats.at(*framework) != model.format()) {
    throw InvalidArgument("--framework is {}, but {} is {}", *framework, model_path(arguments), model.format());
  }
  if (arguments.has("--input_model_is_text") && model.format() != formats.at("tf")) {
    throw InvalidArgument("--input_model_is_text is for TensorFlow, but {} is {}", model_path(arguments),
                          model.format());
  }
  for (const TensorInfo& input : model.inputs()) {
    if (arguments.has("--static_shape") && !input.static_shape()) {
      throw InvalidArgument("--static_shape: input '{}' is {}\n  hint: fix its sizes with --input_shape", input.name,
                            input);
    }
  }
}

/// The reader knows how to freeze a checkpoint, so its refusal follows the flag's.
void refuse_unfrozen(const Arguments& arguments) {
  for (const std::string_view flag : {"--input_meta_graph", "--input_checkpoint"}) {
    if (!arguments.has(flag)) continue;
    std::string advice = "hint: freeze the graph, and give it as --input_model";
    try {
      Model::read(*arguments.text(flag));
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::io) advice = error.what();
    }
    throw Unsupported("{} is not supported\n  {}", flag, advice);
  }
}

SaveOptions save_options(const Arguments& arguments) {
  const auto type = arguments.choice("--data_type", {"FP32", "float", "FP16", "half"});
  const bool asks_for_half = type == "fp16" || type == "half";
  if (type && !asks_for_half) arguments.forbid_together("--data_type", "--compress_to_fp16");
  return {.compress_to_fp16 = asks_for_half || arguments.has("--compress_to_fp16"),
          .fuse = !arguments.has("--disable_fusing"),
          .name = arguments.text("--model_name").value_or(""),
          .target = arguments.text("--target").value_or(""),
          .opset = arguments.integer("--opset", 1, INT32_MAX)};
}

/// Returns whether the user wants details.
bool apply_log_level(const Arguments& arguments) {
  const auto level =
      arguments.choice("--log_level", {"CRITICAL", "ERROR", "WARN", "WARNING", "INFO", "DEBUG", "NOTSET"});
  if (level == "critical" || level == "error") silence_warnings();
  return arguments.has("--verbose") || level == "info" || level == "debug" || level == "notset";
}

void note_details(const Model& model) {
  note("read {} with {} of weights", model.format(), with_prefix(static_cast<double>(model.weight_bytes()), "B"));
  for (const auto& [op, count] : model.operator_counts()) note("{} {}", count, op);
}

/// The Model Optimizer's closing lines, which scripts search for.
void print_success(const SaveReport& report, double seconds) {
  const bool as_ir = is_ir(report.files.front());
  print("[ SUCCESS ] Generated {} model.", as_ir ? format("IR version {}", report.version) : "ONNX");
  for (const std::string& file : report.files) {
    const bool is_model = &file == &report.files.front();
    print("[ SUCCESS ] {} file: {}", !is_model ? "BIN" : as_ir ? "XML" : "ONNX", file);
  }
  print("[ SUCCESS ] Total execution time: {:.2f} seconds.", seconds);
}

ExitStatus convert(const Arguments& arguments) {
  const auto start = std::chrono::steady_clock::now();
  refuse_unfrozen(arguments);
  const bool wants_details = apply_log_level(arguments);
  const SaveOptions options = save_options(arguments);
  const fs::path target = target_path(arguments);
  Model model = streaming_form(load_model(arguments), arguments);
  check_claims(arguments, model);
  if (model.metadata().contains(kReadingNotice)) warn("{}", model.metadata().at(kReadingNotice));
  if (wants_details) note_details(model);
  Json::Members members = signature_json(model);
  members.emplace_back("offloaded", offloaded_json(model));
  if (!arguments.has("--json") && !arguments.has("--silent")) {
    print_signature(model);
    print_offloaded(model);
  }

  for (const TensorInfo& input : model.inputs()) {
    if (input.shape || lower_case(target.extension().string()) != ".onnx") continue;
    warn(
        "input '{}' has no rank, which ONNX's checker and some runtimes demand\n  hint: give --input_shape, with ? for "
        "an open size",
        input.name);
  }

  make_folder(target.parent_path());
  const SaveReport report = std::move(model).save(target.string(), options);
  for (const std::string& constant : report.kept_in_f32) note("kept in f32: {}", constant);
  if (arguments.has("--json")) {
    members.insert(members.end(),
                   {{"files", report.files}, {"version", report.version}, {"kept_in_f32", report.kept_in_f32}});
    write_result(Json::object(members).text());
  } else {
    print_success(report, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return kDone;
}

std::vector<RefusedFlags> refused_flags() {
  return {
      {"--disable_gfusing --disable_resnet_optimization --enable_concat_optimization --remove_output_softmax "
       "--remove_memory --disable_weights_compression",
       "brink has no such rewrite, so leave the flag out"},
      {"--finegrain_fusing", "--disable_fusing turns fusing off for the whole model"},
      {"--disable_nhwc_to_nchw", "inputs and outputs always keep the model's own layout, so leave the flag out"},
      {"--move_to_preprocess --mean_file --mean_file_offsets", "--mean_values puts the means into the model itself"},
      {"--keep_shape_ops", "sizes that you leave open stay open, as in --input_shape \"[?,3,?,?]\""},
      {"--generate_deprecated_IR_V7 --generate_deprecated_IR_V2 --generate_experimental_IR_V10",
       "brink writes IR v11, or v10 with --target openvino-2021.4"},
      {"--tensorflow_custom_layer_libraries",
       "`brink inspect` lists the nodes that brink cannot run, and --input and --output cut them off"},
      {"--tensorflow_custom_operations_config_update --tensorflow_object_detection_api_pipeline_config",
       "brink converts the graph as it is, so leave the flag out, or cut the graph with --input and --output"},
      {"--tensorboard_logdir", "`brink inspect` describes the graph"},
      {"--progress --stream_output", "conversion shows no progress, so leave the flag out"},
      {"--use_new_frontend --use_legacy_frontend --share_weights --example_input",
       "brink has one reader for each format, so leave the flag out"},
      {"--input_proto --caffe_parser_path -k --disable_omitting_optional --enable_flattening_nested_params "
       "--input_symbol --nd_prefix_name --pretrained_model_name --save_params_from_nd --legacy_mxnet_model "
       "--enable_ssd_gluoncv --counts",
       "brink does not read Caffe, MXNet or Kaldi models; export the model to ONNX first"},
  };
}

}  // namespace

Command convert_command() {
  return {.name = "convert",
          .summary = "Cut, reshape, preprocess and optimise a model, and write it as OpenVINO IR or ONNX",
          .examples = {"brink convert frozen.pb -o model.onnx",
                       "brink convert --input_model frozen.pb --input_shape [1,224,224,3] --output_dir ir",
                       "brink convert model.onnx --input \"image{u8}\" --scale 255 --compress_to_fp16 -o model.xml"},
          .groups = {{"Options",
                      {{"--output_dir -o", "PATH", "A file that ends in .xml or .onnx, or else a folder for IR"},
                       {"--output_model", "PATH", "The file to write; .xml is added if it has no such ending"},
                       {"--model_name -n", "NAME", "Names the model, and its files in a folder"},
                       {"--compress_to_fp16", "", "Store weights as f16; arithmetic stays in f32"},
                       {"--data_type", "TYPE", "FP32, the default, or FP16 or half for --compress_to_fp16"},
                       {"--target", "RELEASE", "Write IR that openvino-2022.3 or openvino-2021.4 loads"},
                       {"--opset", "N", "Write ONNX in this opset, from 11 on"},
                       {"--disable_fusing", "", "Keep scales and shifts out of the weights"},
                       {"--static_shape", "", "Refuse an input with an open size"},
                       {"--framework", "NAME", "Refuse a model that is not onnx, tf or tflite, as given"},
                       {"--input_model_is_text", "", "The model is a TensorFlow graph; text is found by itself"},
                       {"--log_level", "LEVEL", "ERROR hides warnings, and INFO or DEBUG is --verbose"},
                       {"--verbose", "", "Also describe what was read"},
                       {"--silent", "", "Print only the closing lines"},
                       kJsonFlag}},
                     model_flags(),
                     {"TensorFlow's checkpoints are refused, with how to freeze them",
                      {{"--input_meta_graph", "FILE", ""}, {"--input_checkpoint", "FILE", ""}}},
                     stream_flags()},
          .run = convert,
          .refused = refused_flags(),
          .imitates_model_optimizer = true};
}

}  // namespace brink::cli
