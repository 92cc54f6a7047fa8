#include "brink/program.h"
#include "commands/commands.h"
#include "console.h"
#include "device_flags.h"
#include "model_flags.h"
#include "offload_flags.h"
#include "placement_report.h"
#include "quantize/precision_text.h"
#include "quantize/sample_files.h"
#include "report.h"
#include "stream_flags.h"

namespace brink::cli {
namespace {

std::vector<std::string> unreadable_placeholders(const PlacementReport& placement) {
  std::vector<std::string> names;
  for (const NodePlacement& node : placement.nodes) {
    if (node.status == NodePlacement::Status::unsupported && node.op == "Placeholder") names.push_back(node.name);
  }
  return names;
}

void print_json(const Model& model, const PlacementReport& placement, const std::optional<PrecisionReport>& precision) {
  Json::Members operators;
  for (const auto& [op, count] : model.operator_counts()) operators.emplace_back(op, count);
  Json::Members metadata(model.metadata().begin(), model.metadata().end());
  Json::Members members = signature_json(model, unreadable_placeholders(placement));
  members.insert(members.end(), {{"format", model.format()},
                                 {"signatures", model.signatures()},
                                 {"signature", model.signature()},
                                 {"operators", Json::object(operators)},
                                 {"flops", model.flops()},
                                 {"weight_bytes", model.weight_bytes()},
                                 {"metadata", Json::object(metadata)},
                                 {"offloaded", offloaded_json(model)}});
  for (auto& member : placement_json(placement)) members.push_back(std::move(member));
  for (auto& member : precision ? precision_json(*precision) : Json::Members()) members.push_back(std::move(member));
  write_result(Json::object(members).text());
}

void print_text(const Model& model, const PlacementReport& placement) {
  print("Format: {}", model.format());
  std::vector<std::string> signatures = model.signatures();
  for (std::string& name : signatures) name += name == model.signature() ? " (shown)" : "";
  if (!signatures.empty()) {
    print("Signatures: {}{}", join(signatures, ", "), signatures.size() > 1 ? "; --signature chooses" : "");
  }
  print_signature(model, unreadable_placeholders(placement));
  for (const std::string& note : label_notes(model)) print("{}", note);
  std::vector<std::vector<std::string>> rows;
  for (const auto& [op, count] : model.operator_counts()) rows.push_back({op, format("{}", count)});
  print("Operators:");
  print_table(rows);
  print("Weights: {}", with_prefix(static_cast<double>(model.weight_bytes()), "B"));
  const auto flops = model.flops();
  print("Work: {}", flops ? with_prefix(static_cast<double>(*flops), "FLOPs")
                          : "unknown while a size is open or a node is unsupported or offloaded");
  print_offloaded(model);
  print_placement(placement, model.ways_out());
}

ExitStatus inspect(const Arguments& arguments) {
  const Model model = streaming_form(load_model(arguments), arguments);
  const CompileOptions options = compile_options(arguments, model);
  if (arguments.has("--program")) {
    for (const char* other : {"--json", "--samples", "--report"}) {
      if (arguments.has(other))
        throw InvalidArgument("--program prints only the program, and cannot go with {}", other);
    }
    print("{}", trim(program_text(model, device_name(arguments), options)));
    return kDone;
  }
  const PlacementReport placement = query_placement(model, device_name(arguments), options);
  std::optional<PrecisionReport> precision;
  if (arguments.has("--device") || arguments.has("--samples") || arguments.has("--report")) {
    precision = precision_report(model, device_name(arguments), options, samples_from(arguments, "--samples", model));
    save_precision_page(*precision, arguments);
  }
  print_notices(precision && !precision->layers.empty() ? precision->notices : placement.notices);
  if (arguments.has("--json")) {
    print_json(model, placement, precision);
  } else {
    print_text(model, placement);
    if (precision) print_precision(*precision);
  }
  return kDone;
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "Show a model's inputs, outputs, operators and cost, and where and in what type each node runs",
          .examples = {"brink inspect frozen.pb", "brink inspect model.onnx --input_shape [1,3,320,320] --json",
                       "brink inspect model.onnx -d HETERO:VPU_SIM,CPU"},
          .groups = {{"Options",
                      {{"--samples -i", kCalibrationFlag.value,
                        "Measure each layer's error on these; the calibration data by default", true},
                       {"--program", "", "Print the compiled program instead: its weights, steps and open sizes"},
                       kPrecisionPageFlag,
                       kJsonFlag}},
                     device_flags(),
                     model_flags(),
                     stream_flags()},
          .run = inspect};
}

}  // namespace brink::cli
