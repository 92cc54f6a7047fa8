#include "commands/commands.h"
#include "console.h"
#include "device_flags.h"
#include "model_flags.h"
#include "placement_report.h"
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

void print_json(const Model& model, const PlacementReport& placement) {
  Json::Members operators;
  for (const auto& [op, count] : model.operator_counts()) operators.emplace_back(op, count);
  Json::Members metadata(model.metadata().begin(), model.metadata().end());
  Json::Members members = signature_json(model, unreadable_placeholders(placement));
  members.insert(members.end(), {{"format", model.format()},
                                 {"operators", Json::object(operators)},
                                 {"flops", model.flops()},
                                 {"weight_bytes", model.weight_bytes()},
                                 {"metadata", Json::object(metadata)}});
  for (auto& member : placement_json(placement)) members.push_back(std::move(member));
  Json::object(members).print();
}

void print_text(const Model& model, const PlacementReport& placement) {
  print("Format: {}", model.format());
  print_signature(model, unreadable_placeholders(placement));
  std::vector<std::vector<std::string>> rows;
  for (const auto& [op, count] : model.operator_counts()) rows.push_back({op, format("{}", count)});
  print("Operators:");
  print_table(rows);
  print("Weights: {}", with_prefix(static_cast<double>(model.weight_bytes()), "B"));
  const auto flops = model.flops();
  print("Work: {}", flops ? with_prefix(static_cast<double>(*flops), "FLOPs")
                          : "unknown while a size is open or a node cannot run");
  print_placement(placement);
}

ExitStatus inspect(const Arguments& arguments) {
  const Model model = streaming_form(load_model(arguments), arguments);
  const PlacementReport placement = query_placement(model, device_name(arguments), compile_options(arguments));
  print_notices(placement.notices);
  if (arguments.has("--json")) {
    print_json(model, placement);
  } else {
    print_text(model, placement);
  }
  return kDone;
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "Show a model's inputs, outputs, operators and cost, and where each node would run",
          .examples = {"brink inspect frozen.pb", "brink inspect model.onnx --input_shape [1,3,320,320] --json",
                       "brink inspect model.onnx -d HETERO:VPU_SIM,CPU"},
          .groups = {{"Options", {kJsonFlag}}, device_flags(), model_flags(), stream_flags()},
          .run = inspect};
}

}  // namespace brink::cli
