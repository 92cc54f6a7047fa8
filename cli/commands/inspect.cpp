#include "commands/commands.h"
#include "console.h"
#include "device_flags.h"
#include "model_flags.h"
#include "report.h"
#include "stream_flags.h"

namespace brink::cli {
namespace {

std::vector<std::string> placeholders_among(const std::vector<UnsupportedOperation>& unsupported) {
  std::vector<std::string> names;
  for (const UnsupportedOperation& node : unsupported) {
    if (node.op == "Placeholder") names.push_back(node.name);
  }
  return names;
}

void print_json(const Model& model, const std::vector<UnsupportedOperation>& unsupported) {
  Json::Members operators;
  for (const auto& [op, count] : model.operator_counts()) operators.emplace_back(op, count);
  Json::Members metadata(model.metadata().begin(), model.metadata().end());
  std::vector<Json> nodes;
  for (const auto& [name, op, reason] : unsupported) {
    nodes.push_back(Json::object({{"name", name}, {"op", op}, {"reason", reason}}));
  }
  Json::Members members = signature_json(model, placeholders_among(unsupported));
  members.insert(members.end(), {{"format", model.format()},
                                 {"operators", Json::object(operators)},
                                 {"flops", model.flops()},
                                 {"weight_bytes", model.weight_bytes()},
                                 {"metadata", Json::object(metadata)},
                                 {"unsupported", nodes}});
  Json::object(members).print();
}

void print_text(const Model& model, const std::vector<UnsupportedOperation>& unsupported, const std::string& device) {
  print("Format: {}", model.format());
  print_signature(model, placeholders_among(unsupported));
  std::vector<std::vector<std::string>> rows;
  for (const auto& [op, count] : model.operator_counts()) rows.push_back({op, format("{}", count)});
  print("Operators:");
  print_table(rows);
  print("Weights: {}", with_prefix(static_cast<double>(model.weight_bytes()), "B"));
  const auto flops = model.flops();
  print("Work: {}", flops ? with_prefix(static_cast<double>(*flops), "FLOPs")
                          : "unknown while a size is open or a node cannot run");
  if (unsupported.empty()) {
    print("{} can run every node.", device);
    return;
  }
  rows.clear();
  for (const auto& [name, op, reason] : unsupported) rows.push_back({name, op, reason});
  print("{} cannot run:", device);
  print_table(rows);
  print("  hint: --input and --output cut the model to a part without them");
}

ExitStatus inspect(const Arguments& arguments) {
  const Model model = streaming_form(load_model(arguments), arguments);
  const std::string device = device_name(arguments);
  const auto unsupported = model.unsupported(device);
  if (arguments.has("--json")) {
    print_json(model, unsupported);
  } else {
    print_text(model, unsupported, device);
  }
  return kDone;
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "Show a model's inputs, outputs, operators and cost, and what a device cannot run",
          .examples = {"brink inspect frozen.pb", "brink inspect model.onnx --input_shape [1,3,320,320] --json"},
          .groups = {{"Options", {kJsonFlag}}, device_flags(), model_flags(), stream_flags()},
          .run = inspect};
}

}  // namespace brink::cli
