// The only place where the library spells a flag or an argument. A test checks that each exists.
#include "base/remedies.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/shell_word.h"

namespace brink {
namespace {

/// $1 to $3 are a remedy's values, and $* is all of them. Each kind has a row without values, which comes first.
struct Wording {
  Remedy::Kind kind;
  std::string_view tool;
  std::string_view python;
  std::string_view cpp;
};

/// Where a front end has none, a Python drop-in is told of the package's, and the others of the tool's.
struct OwnWording {
  FrontEnd front_end;
  Remedy::Kind kind;
  std::string_view text;
};

// clang-format off
constexpr auto kRemedyNames = std::to_array<std::string_view>({
    "input_shape", "inputs", "outputs", "freeze", "signature", "tags",
    "layout", "caller_layout", "mean", "scale", "state", "stream", "chunk",
    "window", "length", "device", "setting", "affinity", "plugin", "calibration", "counters", "extension", "gpu_layers",
    "new_operator", "project_folder", "offload", "offload_python", "offload_timeout", "save", "save_as_fp16",
    "save_target", "save_opset",
    "input_data", "load_state", "check_data", "mapping", "list_devices", "list_operators", "list_ports",
    "list_placement", "list_precision"});

constexpr auto kWordings = std::to_array<Wording>({
    {Remedy::input_shape, "--input_shape", "brink.load(inputs={NAME: SHAPE})", "InputChoice::shape"},
    {Remedy::input_shape, "--input $1[$2]", R"(brink.load(inputs={"$1": [$2]}))",
     R"(InputChoice{.name = "$1", .shape = {{$2}}})"},
    {Remedy::inputs, "--input", "brink.load(inputs=...)", "ReadOptions::inputs"},
    {Remedy::inputs, "--input $*", R"(brink.load(inputs=["$*"]))", R"(ReadOptions::inputs named "$*")"},
    {Remedy::outputs, "--output", "brink.load(outputs=...)", "ReadOptions::outputs"},
    {Remedy::outputs, "--output $*", R"(brink.load(outputs=["$*"]))", R"(ReadOptions::outputs = {"$*"})"},
    {Remedy::freeze, "--input", "brink.Input(frozen=...)", "InputChoice::frozen"},
    {Remedy::freeze, "--input $1->$2", R"(brink.load(inputs=brink.Input("$1", frozen=$2)))",
     R"(InputChoice{.name = "$1", .frozen = {{$2}}})"},
    {Remedy::freeze, "--input $1{$3}->$2", R"(brink.load(inputs=brink.Input("$1", dtype="$3", frozen=$2)))",
     R"(InputChoice{.name = "$1", .type = ElementType::$3, .frozen = {{$2}}})"},
    {Remedy::signature, "--signature", "brink.load(signature=...)", "ReadOptions::signature"},
    {Remedy::signature, "--signature $1", R"(brink.load(signature="$1"))", R"(ReadOptions::signature = "$1")"},
    {Remedy::tags, "--saved_model_tags", "brink.load(tags=...)", "ReadOptions::tags"},
    {Remedy::tags, "--saved_model_tags $*", R"(brink.load(tags=["$*"]))", R"(ReadOptions::tags = {"$*"})"},
    {Remedy::layout, "--layout", "Model.with_preprocessing(layout=...)", "InputPreprocessing::layout"},
    {Remedy::layout, "--layout $1", R"(Model.with_preprocessing(layout="$1"))", R"(Layout{.model = "$1"})"},
    {Remedy::layout, "--layout $2($1)", R"(Model.with_preprocessing("$2", layout="$1"))",
     R"(InputPreprocessing{.name = "$2", .layout = {"$1"}})"},
    {Remedy::caller_layout, "--layout", "Model.with_preprocessing(caller_layout=...)", "Layout::caller"},
    {Remedy::caller_layout, "--layout $1->$2", R"(Model.with_preprocessing(layout="$2", caller_layout="$1"))",
     R"(Layout{.model = "$2", .caller = "$1"})"},
    {Remedy::mean, "--mean_values", "Model.with_preprocessing(mean=...)", "InputPreprocessing::mean"},
    {Remedy::scale, "--scale_values", "Model.with_preprocessing(scale=...)", "InputPreprocessing::scale"},
    {Remedy::state, "--state", "Model.with_state()", "Model::with_state()"},
    {Remedy::stream, "--stream", "Model.streaming()", "StreamingModel"},
    {Remedy::chunk, "--chunk", "Model.streaming(chunk=...)", "StreamOptions::chunk"},
    {Remedy::chunk, "--chunk $1", "Model.streaming(chunk=$1)", "StreamOptions::chunk = $1"},
    {Remedy::window, "--window", "Model.streaming(windows=...)", "StreamOptions::windows"},
    {Remedy::window, "--window $1=$2", R"(Model.streaming(windows={"$1": $2}))",
     R"(StreamOptions::windows = {{"$1", $2}})"},
    {Remedy::length, "--length", "Model.streaming(length=...)", "StreamOptions::length"},
    {Remedy::device, "-d", "Model.compile(device=...)", "Model::compile()"},
    {Remedy::device, "-d $1", R"(Model.compile(device="$1"))", R"(Model::compile("$1"))"},
    {Remedy::setting, "--set", "Model.compile(settings=...)", "CompileOptions::settings"},
    {Remedy::setting, "--set $1=$2", R"(Model.compile(settings={"$1": "$2"}))",
     R"(CompileOptions::settings = {{"$1", "$2"}})"},
    {Remedy::affinity, "--affinity", "Model.compile(affinity=...)", "CompileOptions::affinity"},
    {Remedy::plugin, "--plugin", "brink.load_device_plugin()", "load_device_plugin()"},
    {Remedy::calibration, "--calibration", "Model.compile(calibration=...)", "CompileOptions::calibration"},
    {Remedy::counters, "--counters", "Model.compile(counters=True)", "CompileOptions::counters"},
    {Remedy::extension, "-l", "brink.load(extensions=...)", "Extensions::load_library()"},
    {Remedy::extension, "-l $1", R"(brink.load(extensions="$1"))", R"(Extensions::load_library("$1"))"},
    {Remedy::gpu_layers, "-c", "brink.load(extensions=...)", "Extensions::load_gpu_layers()"},
    {Remedy::gpu_layers, "-c $1", R"(brink.load(extensions="$1"))", R"(Extensions::load_gpu_layers("$1"))"},
    {Remedy::new_operator, "`brink new-op MODEL OP`", "Model.write_operator_project()", "write_operator_project()"},
    {Remedy::new_operator, "brink new-op $1 $2", R"(Model.write_operator_project("$2"))",
     R"(write_operator_project(model, "$2"))"},
    {Remedy::project_folder, "-o", "Model.write_operator_project(folder=...)", "OperatorProjectOptions::folder"},
    {Remedy::offload, "--offload", "brink.load(offload=...)", "OffloadOptions::nodes"},
    {Remedy::offload, "--offload $1", R"(brink.load(offload="$1"))", R"(OffloadOptions::nodes = {"$1"})"},
    {Remedy::offload_python, "--offload_python", "brink.load(offload_python=...)", "OffloadOptions::python"},
    {Remedy::offload_python, "--offload_python $1", R"(brink.load(offload_python="$1"))",
     R"(OffloadOptions::python = "$1")"},
    {Remedy::offload_timeout, "--offload_timeout SECONDS", "brink.load(offload_timeout=...)",
     "OffloadOptions::timeout_seconds"},
    {Remedy::save, "`brink convert`", "Model.save()", "Model::save()"},
    {Remedy::save, "`brink convert MODEL -o $1`", R"(Model.save("$1"))", R"(Model::save("$1"))"},
    {Remedy::save_as_fp16, "--data_type FP16", "Model.save(compress_to_fp16=True)", "SaveOptions::compress_to_fp16"},
    {Remedy::save_as_fp16, "`brink convert MODEL --data_type FP16 -o $1`", R"(Model.save("$1", compress_to_fp16=True))",
     R"(Model::save("$1") with SaveOptions::compress_to_fp16)"},
    {Remedy::save_as_fp16, "`brink convert MODEL --data_type FP16 --target $2 -o $1`",
     R"(Model.save("$1", compress_to_fp16=True, target="$2"))",
     R"(Model::save("$1") with SaveOptions::compress_to_fp16 and SaveOptions::target = "$2")"},
    {Remedy::save_target, "--target", "Model.save(target=...)", "SaveOptions::target"},
    {Remedy::save_target, "--target $1", R"(Model.save(target="$1"))", R"(SaveOptions::target = "$1")"},
    {Remedy::save_opset, "--opset", "Model.save(opset=...)", "SaveOptions::opset"},
    {Remedy::save_opset, "--opset $1", "Model.save(opset=$1)", "SaveOptions::opset = $1"},
    {Remedy::input_data, "-i", "CompiledModel.infer()", "Request::set_input()"},
    {Remedy::load_state, "the libraries' load_state()", "Request.load_state()", "Request::load_state()"},
    {Remedy::check_data, "-i", "brink.check(inputs=...)", "the samples of check()"},
    {Remedy::mapping, "--mapping", "brink.check(mapping=...)", "CheckSide::mapping"},
    {Remedy::list_devices, "`brink devices`", "brink.available_devices()", "available_devices()"},
    {Remedy::list_operators, "`brink inspect`", "Model.operator_counts", "Model::operator_counts()"},
    {Remedy::list_ports, "`brink inspect`", "Model.inputs", "Model::inputs()"},
    {Remedy::list_placement, "\"placement\" in `brink inspect --json`", "Model.placement()", "query_placement()"},
    {Remedy::list_precision, "`brink inspect -d CPU`", "Model.precision()", "precision_report()"},
});

constexpr FrontEnd kOrt = FrontEnd::onnxruntime_drop_in;
constexpr FrontEnd kOpenVino = FrontEnd::openvino_drop_in;
constexpr FrontEnd kOv = FrontEnd::openvino_cpp;
constexpr FrontEnd kIe = FrontEnd::inference_engine_cpp;
constexpr FrontEnd kProvider = FrontEnd::onnxruntime_provider;
constexpr FrontEnd kDelegate = FrontEnd::litert_delegate;
constexpr auto kOwnWordings = std::to_array<OwnWording>({
    {kOrt, Remedy::device, R"(InferenceSession(providers=[("BrinkExecutionProvider", {"device": "$1"})]))"},
    {kOrt, Remedy::setting, "the provider option $1=$2"},
    {kOrt, Remedy::calibration, "the provider option calibration"},
    {kOrt, Remedy::counters, "SessionOptions.enable_profiling"},
    {kOrt, Remedy::extension, "SessionOptions.register_custom_ops_library()"},
    {kOrt, Remedy::extension, R"(SessionOptions.register_custom_ops_library("$1"))"},
    {kOrt, Remedy::gpu_layers, "SessionOptions.register_custom_ops_library()"},
    {kOrt, Remedy::gpu_layers, R"(SessionOptions.register_custom_ops_library("$1"))"},
    {kOrt, Remedy::input_data, "InferenceSession.run()"},
    {kOpenVino, Remedy::outputs, "convert_model(output=...)"},
    {kOpenVino, Remedy::outputs, R"(convert_model(output=["$*"]))"},
    {kOpenVino, Remedy::device, R"(Core.compile_model(device_name="$1"))"},
    {kOpenVino, Remedy::setting, R"(Core.compile_model(config={"$1": "$2"}))"},
    {kOpenVino, Remedy::extension, "Core.add_extension()"},
    {kOpenVino, Remedy::extension, R"(Core.add_extension("$1"))"},
    {kOpenVino, Remedy::gpu_layers, "Core.add_extension()"},
    {kOpenVino, Remedy::gpu_layers, R"(Core.add_extension("$1"))"},
    {kOpenVino, Remedy::input_data, "InferRequest.infer()"},
    {kOv, Remedy::input_shape, "Model::reshape()"},
    {kOv, Remedy::input_shape, R"(Model::reshape() with "$1" as {$2})"},
    {kOv, Remedy::device, R"(Core::compile_model(model, "$1"))"},
    {kOv, Remedy::setting, R"(Core::set_property({{"$1", "$2"}}))"},
    {kOv, Remedy::extension, "Core::add_extension()"},
    {kOv, Remedy::extension, R"(Core::add_extension("$1"))"},
    {kOv, Remedy::gpu_layers, "Core::set_property() with CONFIG_FILE"},
    {kOv, Remedy::gpu_layers, R"(Core::set_property("GPU", {{"CONFIG_FILE", "$1"}}))"},
    {kOv, Remedy::offload, R"(Core::add_extension("libtensorflow_call_layer.so"), for offload "$1")"},
    {kOv, Remedy::list_devices, "Core::get_available_devices()"},
    {kIe, Remedy::input_shape, "CNNNetwork::reshape()"},
    {kIe, Remedy::input_shape, R"(CNNNetwork::reshape({{"$1", {$2}}}))"},
    {kIe, Remedy::device, R"(Core::LoadNetwork(network, "$1"))"},
    {kIe, Remedy::setting, R"(Core::SetConfig({{"$1", "$2"}}))"},
    {kIe, Remedy::extension, "Core::AddExtension()"},
    {kIe, Remedy::extension, R"(Core::AddExtension(std::make_shared<Extension>("$1")))"},
    {kIe, Remedy::gpu_layers, "Core::SetConfig() with KEY_CONFIG_FILE"},
    {kIe, Remedy::gpu_layers, R"(Core::SetConfig({{CONFIG_KEY(CONFIG_FILE), "$1"}}, "GPU"))"},
    {kIe, Remedy::offload,
     R"(Core::AddExtension(std::make_shared<Extension>("libtensorflow_call_layer.so")), for offload "$1")"},
    {kIe, Remedy::list_devices, "Core::GetAvailableDevices()"},
    {kProvider, Remedy::input_shape, "the session's free dimension overrides"},
    {kProvider, Remedy::device, "the provider option device=$1"},
    {kProvider, Remedy::setting, "the provider option $1=$2"},
    {kProvider, Remedy::plugin, "the provider option plugin"},
    {kProvider, Remedy::calibration, "the provider option calibration_frames"},
    {kDelegate, Remedy::device, "the delegate option device=$1"},
    {kDelegate, Remedy::setting, "the delegate option $1=$2"},
    {kDelegate, Remedy::plugin, "the delegate option plugin"},
    {kDelegate, Remedy::calibration, "the delegate option calibration_frames"},
});
// clang-format on
static_assert(kRemedyNames.size() == static_cast<size_t>(kWordings.back().kind) + 1);

std::atomic<FrontEnd> current_front_end = FrontEnd::cpp;

/// Whether the pattern takes just so many values.
bool takes(std::string_view pattern, size_t count) {
  if (pattern.find("$*") != std::string_view::npos) return count > 0;
  size_t highest = 0;
  for (size_t at = pattern.find('$'); at != std::string_view::npos; at = pattern.find('$', at + 1)) {
    highest = std::max<size_t>(highest, pattern[at + 1] - '0');
  }
  return highest == count;
}

std::string filled(std::string_view pattern, std::span<const std::string> values, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '$') {
      text += pattern[i];
    } else {
      text += pattern[++i] == '*' ? join(values, separator) : values[pattern[i] - '1'];
    }
  }
  return text;
}

/// Each word that holds a value is quoted as the shell needs it.
std::string for_shell(std::string_view pattern, std::span<const std::string> values) {
  if (pattern.starts_with('`') && pattern.ends_with('`')) {
    return format("`{}`", for_shell(pattern.substr(1, pattern.size() - 2), values));
  }
  std::vector<std::string> words = split(pattern, ' ');
  for (std::string& word : words) {
    if (word.find('$') != std::string::npos) word = shell_word(filled(word, values, ","));
  }
  return join(words, " ");
}

/// Python's string literals are escaped as C++'s are.
std::string for_source(std::string_view pattern, std::span<const std::string> values) {
  std::vector<std::string> escaped;
  for (const std::string& value : values) {
    std::string& text = escaped.emplace_back();
    for (const char c : value) text.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
  }
  return filled(pattern, escaped, R"(", ")");
}

const Wording& wording_of(const Remedy& remedy) {
  const auto* const bare = std::ranges::find(kWordings, remedy.kind, &Wording::kind);
  if (bare == kWordings.end()) throw InvalidArgument("{} is no kind of remedy", static_cast<int>(remedy.kind));
  for (const auto* row = bare; row != kWordings.end() && row->kind == remedy.kind; ++row) {
    if (takes(row->tool, remedy.values.size())) return *row;
  }
  return *bare;
}

}  // namespace

void set_front_end(FrontEnd front_end) { current_front_end = front_end; }

std::string in_words_of(FrontEnd front_end, const Remedy& remedy) {
  for (const OwnWording& own : kOwnWordings) {
    if (own.front_end == front_end && own.kind == remedy.kind && takes(own.text, remedy.values.size())) {
      return for_source(own.text, remedy.values);
    }
  }
  const Wording& wording = wording_of(remedy);
  if (front_end == FrontEnd::cpp) return for_source(wording.cpp, remedy.values);
  if (front_end == FrontEnd::tool) return for_shell(wording.tool, remedy.values);
  const bool is_python = front_end == FrontEnd::python || front_end == kOrt || front_end == kOpenVino;
  if (is_python) return for_source(wording.python, remedy.values);
  return (wording.tool.starts_with('-') ? "the brink command's " : "") + for_shell(wording.tool, remedy.values);
}

std::string to_string(const Remedy& remedy) { return in_words_of(current_front_end, remedy); }
std::string to_string(Remedy::Kind kind) { return to_string(Remedy{kind}); }

std::string_view name_of(Remedy::Kind kind) { return kRemedyNames.at(static_cast<size_t>(kind)); }

std::optional<Remedy::Kind> remedy_named(std::string_view name) {
  const auto* const found = std::ranges::find(kRemedyNames, name);
  if (found == kRemedyNames.end()) return std::nullopt;
  return static_cast<Remedy::Kind>(found - kRemedyNames.begin());
}

Hint as_command(std::string_view command, std::string_view model, std::initializer_list<Remedy> remedies) {
  std::vector<Hint> parts;
  for (const Remedy& remedy : remedies) parts.emplace_back("{}", remedy);
  if (current_front_end != FrontEnd::tool) return join(parts, " and ");
  return Hint("brink {} {} {}", command, shell_word(model), join(parts, " "));
}

}  // namespace brink
