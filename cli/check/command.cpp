#include <sys/stat.h>

#include <algorithm>

#include "base/errors.h"
#include "base/files/file_ledger.h"
#include "brink/placement.h"
#include "check/config_file.h"
#include "check/data.h"
#include "check/dump_file.h"
#include "check/findings.h"
#include "commands/commands.h"
#include "console.h"
#include "data/inputs.h"
#include "device_flags.h"
#include "flag_syntax.h"
#include "model_flags.h"
#include "written_files.h"

namespace brink::cli {
namespace {

constexpr Flag kDumpFlag{"--dump", "[FILE.npz]", "Save the tensors instead; to MODEL_DEVICE_dump.npz by default"};
constexpr int64_t kMostTimedInferences = 1'000'000;

bool is_a_file(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::vector<std::string> values_of(const Arguments& arguments, std::string_view flag) {
  return {arguments.all(flag).begin(), arguments.all(flag).end()};
}

/// To cross_check_tool, --input is the data, and one model may be given as the reference alone.
Arguments with_its_habits(Arguments arguments) {
  std::vector<std::string> files = values_of(arguments, "-i");
  std::vector<std::string> choices;
  for (const std::string& value : arguments.all("--input")) {
    (is_a_file(value) && value.find('.') != std::string::npos ? files : choices).push_back(value);
  }
  arguments = arguments.with("-i", files).with("--input", choices);
  if (arguments.has("--model")) return arguments;
  return arguments.with("--model", values_of(arguments, "--ref_m")).with("--ref_m", {});
}

Arguments with_config(const Arguments& arguments, std::vector<std::string> settings, std::string_view flag) {
  if (const auto path = arguments.text(flag)) {
    for (std::string& setting : read_config_lines(*path)) settings.push_back(std::move(setting));
  }
  return arguments.with("--set", std::move(settings));
}

NameMapping mapping_of(const Arguments& arguments, std::string_view flag) {
  return arguments.has(flag) ? read_mapping(*arguments.text(flag)) : NameMapping();
}

/// What is left are the flags that say which file to read, and whose code runs its nodes.
Arguments without_model_options(Arguments arguments) {
  for (const Flag& flag : model_flags().flags) {
    const std::string name = split(flag.names, ' ').front();
    const bool supplies_code = name == "--extension" || name == "--gpu_layers" || name.starts_with("--offload") ||
                               name.starts_with("--tensorflow");
    if (name != "--model" && !supplies_code) arguments = arguments.with(name, {});
  }
  return arguments;
}

Model tested_model(const Arguments& arguments) {
  const Arguments plain = without_model_options(arguments);
  try {
    return load_model(arguments.has("--as_converted") ? plain : arguments);
  } catch (const Error& error) {
    const auto is_dropped = [&](const auto& entry) { return !entry.second.empty() && !plain.has(entry.first); };
    const bool may_have_them = arguments.has("--ref_m") && !arguments.has("--as_converted") &&
                               error.kind() == Error::Kind::invalid_argument &&
                               std::ranges::any_of(arguments.values(), is_dropped);
    if (!may_have_them) throw;
    throw InvalidArgument("{}\n  hint: if the model was converted with these options, add --as_converted", error);
  }
}

CheckSide tested_side(const Arguments& arguments) {
  const Model model = tested_model(arguments);
  return {model, device_name(arguments),
          compile_options(with_config(arguments, values_of(arguments, "--set"), "--config"), model),
          mapping_of(arguments, "--mapping")};
}

/// It has the tested side's settings only if it is the same device, and is given none of its own.
CheckSide reference_side(const Arguments& arguments, const CheckSide& tested) {
  const auto path = arguments.text("--ref_m");
  CheckSide side{path ? load_model(arguments.with("--model", {*path})) : tested.model,
                 arguments.text("--ref_d").value_or("REFERENCE"), tested.options,
                 mapping_of(arguments, "--reference_mapping")};
  const bool has_own_settings = arguments.has("--ref_set") || arguments.has("--reference_config");
  const bool is_same_device = lower_case(side.device) == lower_case(tested.device);
  if (is_same_device && !has_own_settings) {
    if (!path) warn("the model is compared with itself on the same device\n  hint: give --ref_d or --ref_m");
    return side;
  }
  const Arguments own = with_config(arguments, values_of(arguments, "--ref_set"), "--reference_config");
  side.options.settings = compile_options(Arguments({{"--set", values_of(own, "--set")}})).settings;
  if (!is_same_device) {
    side.options.affinity = {};
    side.options.calibration = {};
  }
  return side;
}

/// The library's own message would advise the device that the user has given already, for the other side.
void refuse_kernels_without_reference(const Arguments& arguments, const CheckSide& tested, const CheckSide& reference) {
  if (!arguments.has("--gpu_layers") || arguments.has("--ref_d") || !reference.model.ways_out().empty()) return;
  const std::vector<UnsupportedOperation> nodes = reference.model.unsupported(reference.device);
  if (nodes.empty() || query_placement(tested.model, tested.device, tested.options).pieces.empty()) return;
  throw Unsupported(
      "{}: node '{}' ({}) has only a GPU kernel, so there is nothing to compare it with\n"
      "  hint: load its CPU extension too, with -l\n"
      "  hint: or check only the other layers, with --ref_d HETERO:REFERENCE,GPU",
      arguments.text("--ref_m").value_or(model_path(arguments)), nodes[0].name, nodes[0].op);
}

/// Quotes keep a name that has a comma whole.
std::string without_quotes(const std::string& name) {
  const bool is_quoted = name.size() > 2 && name.front() == name.back() && (name[0] == '"' || name[0] == '\'');
  return is_quoted ? name.substr(1, name.size() - 2) : name;
}

CheckOptions check_options(const Arguments& arguments, const Model& model) {
  CheckOptions options{.tolerance = arguments.real("--tolerance"), .min_snr_db = arguments.real("--min_snr")};
  options.timed_inferences =
      static_cast<int>(arguments.integer("--num_of_iterations", 0, kMostTimedInferences).value_or(0));
  for (const std::string& list : arguments.all("--layers")) {
    if (lower_case(list) == "all") {
      options.inside_every_step = true;
    } else if (lower_case(list) == "none") {
      for (const TensorInfo& output : model.outputs()) options.layers.push_back(output.name);
    } else {
      for (const std::string& name : split_outside_brackets(list)) options.layers.push_back(without_quotes(name));
    }
  }
  return options;
}

void refuse_contradictions(const Arguments& arguments) {
  arguments.forbid_together("--dump", "--load");
  for (const std::string_view flag : {"--ref_m", "--ref_d", "--ref_set", "--reference_config", "--reference_mapping"}) {
    arguments.forbid_together("--dump", flag);
    arguments.forbid_together("--load", flag);
  }
  for (const std::string_view flag : {"--report", "--tolerance", "--min_snr", "--mapping"}) {
    arguments.forbid_together("--dump", flag);
  }
  if (arguments.has("--as_converted") && !arguments.has("--ref_m")) {
    throw InvalidArgument("--as_converted is for a model and its original\n  hint: give the original with --ref_m");
  }
  if (arguments.has("--load") && arguments.has("--steps") && !arguments.has("-i")) {
    throw InvalidArgument("--load runs the steps that the dump holds\n  hint: leave out --steps");
  }
}

ExitStatus save_dump(const Arguments& arguments, const CheckSide& side, const CheckOptions& options) {
  std::string path = *arguments.text("--dump");
  if (path == kDumpFlag.value) path = format("{}_{}_dump.npz", model_path(arguments), side.device);
  claim_output("--dump", path);
  const auto [dump, notices] = record_dump(side, samples_for_check(arguments, side.model, nullptr), options);
  print_notices(notices);
  write_dump(path, dump);
  if (arguments.has("--json")) {
    write_result(Json::object({{"dump", path}}).text());
  } else {
    print("Dump file path: {}", path);
  }
  return kDone;
}

CheckResult run_comparison(const Arguments& arguments, const CheckSide& tested, const CheckOptions& options) {
  if (const auto path = arguments.text("--load")) {
    const Dump dump = read_dump(*path);
    const Samples samples = arguments.has("-i") ? samples_for_check(arguments, tested.model, nullptr) : Samples();
    try {
      return check(tested, dump, samples, options);
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(model_path(arguments))) throw;
      throw with_context(error, *path);
    }
  }
  const CheckSide reference = reference_side(arguments, tested);
  refuse_kernels_without_reference(arguments, tested, reference);
  try {
    return check(tested, reference, samples_for_check(arguments, tested.model, &reference.model), options);
  } catch (const Error& error) {
    if (arguments.has("--as_converted") || std::ranges::count(error.remedies(), Remedy{Remedy::mapping}) == 0) throw;
    throw InvalidArgument("{}\n  hint: add --as_converted if the tested model has those options already", error);
  }
}

ExitStatus run_check(const Arguments& given) {
  const Arguments arguments = with_its_habits(given);
  refuse_contradictions(arguments);
  require_writable(arguments.with("--dump", {}));
  const CheckSide tested = tested_side(arguments);
  const CheckOptions options = check_options(arguments, tested.model);
  if (arguments.has("--dump")) return save_dump(arguments, tested, options);

  const CheckResult result = run_comparison(arguments, tested, options);
  if (const auto path = arguments.text("--report")) result.report().save(*path);
  print_notices(result.notices);
  for (const std::string& warning : result.warnings) warn("{}", warning);
  if (arguments.has("--json")) {
    write_result(findings_json(result).text());
  } else if (arguments.has("--verbose")) {
    print_statistics(result);
  } else {
    print_findings(result);
  }

  return result.ok() ? kDone : kNegativeVerdict;
}

}  // namespace

Command check_command() {
  const FlagGroup reference{
      "Reference",
      {{"--ref_d --reference_device", "DEVICE", "The reference's device; REFERENCE by default"},
       {"--ref_m --reference_model", "FILE", "Another model, such as the original of a converted or quantised one"},
       {"--as_converted", "", "The model was converted with the model options, so only --ref_m gets them"},
       {"--ref_set", "KEY=VALUE", "A setting of the reference's device", true},
       {"--load", "FILE", "Compare with a dump, on the inputs that it holds"},
       kDumpFlag,
       {"--mapping --map", "FILE", "The Model Optimizer's .mapping file for the model"},
       {"--reference_mapping --ref_map", "FILE", "The same for the reference"},
       {"--config --conf", "FILE", "Lines of KEY VALUE, as --set"},
       {"--reference_config --ref_conf", "FILE", "The same for the reference"}}};
  const FlagGroup options{
      "Options",
      {kInputFileFlag,
       {"--steps", "N", "Inferences in a row; 8 for a model with state, or as many as the data holds"},
       {"--layers", "LIST", "List only these, or None for the outputs, or all to look inside every fused step", true},
       {"--tolerance", "X", "The most own error of a layer, as a share of its largest value"},
       {"--min_snr", "DB", "The least own signal-to-noise ratio of a layer"},
       {"--report", "FILE.html", "Write a page with the graph, a plot and a table"},
       {"--num_of_iterations --ni", "N", "Also time each layer, over this many inferences"},
       {"--verbose --verbosity -v", "", "A block of statistics for each layer"},
       kJsonFlag}};
  return {.name = "check",
          .summary = "Compare every layer with a reference, and name the one at fault",
          .examples = {"brink check model.onnx -d VPU_SIM -i photo.jpg --report check.html",
                       "brink check converted.xml --ref_m original.onnx -i inputs.npz",
                       "brink check model.onnx --dump good.npz", "brink check model.onnx -d GPU --load good.npz"},
          .groups = {reference, options, device_flags(), model_flags()},
          .run = run_check};
}

}  // namespace brink::cli
