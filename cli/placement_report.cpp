#include "placement_report.h"

#include <algorithm>

#include "console.h"

namespace brink::cli {
namespace {

using Placed = NodePlacement::Status;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void print_pieces(const PlacementReport& report) {
  std::vector<size_t> counts(report.pieces.size());
  for (const NodePlacement& node : report.nodes) {
    if (node.piece) ++counts[*node.piece];
  }
  std::vector<std::vector<std::string>> rows{{"piece", "device", "nodes", "takes in"}};
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto bytes = report.pieces[i].input_bytes;
    rows.push_back({format("{}", i), report.pieces[i].device, format("{}", counts[i]),
                    bytes ? with_prefix(static_cast<double>(*bytes), "B") : "?"});
  }
  print("{} runs it in {} piece{}:", report.device, counts.size(), counts.size() == 1 ? "" : "s");
  print_table(rows);
}

/// With one device, only the nodes that do not simply run on it are worth a line.
void print_placed_nodes(const PlacementReport& report, bool is_hetero) {
  // The name comes last, since TFLite's can be hundreds of letters long.
  std::vector<std::vector<std::string>> rows{{"piece", "device", "operator", "node"}};
  for (const NodePlacement& node : report.nodes) {
    if (node.status != Placed::placed || (!is_hetero && node.device == report.device)) continue;
    rows.push_back({node.piece ? format("{}", *node.piece) : "", node.device, node.op,
                    node.reason.empty() ? node.name : format("{} ({})", node.name, node.reason)});
  }
  if (rows.size() == 1) return;
  print(is_hetero ? "Nodes, less those that are folded away:" : "Nodes that run elsewhere:");
  print_table(rows);
}

}  // namespace

Json::Members placement_json(const PlacementReport& report) {
  std::vector<Json> unsupported;
  std::vector<Json> nodes;
  for (const NodePlacement& node : report.nodes) {
    if (node.status == Placed::unsupported) {
      unsupported.push_back(Json::object({{"name", node.name}, {"op", node.op}, {"reason", node.reason}}));
    }
    nodes.push_back(Json::object({{"name", node.name},
                                  {"op", node.op},
                                  {"status", to_string(node.status)},
                                  {"device", text_or_null(node.device)},
                                  {"piece", node.piece},
                                  {"reason", text_or_null(node.reason)}}));
  }
  std::vector<Json> pieces;
  for (const PlacementPiece& piece : report.pieces) {
    pieces.push_back(Json::object({{"device", piece.device}, {"input_bytes", piece.input_bytes}}));
  }
  return {{"device", report.device},
          {"unsupported", unsupported},
          {"placement", nodes},
          {"pieces", pieces},
          {"provisional", report.is_provisional}};
}

void print_placement(const PlacementReport& report, std::span<const std::string> hints) {
  const bool is_hetero = report.device.starts_with("HETERO:");
  if (is_hetero && !report.pieces.empty()) print_pieces(report);
  print_placed_nodes(report, is_hetero);
  if (report.is_provisional && report.device != "CPU") {
    print("Some sizes are open, and a device may yet turn down a node when they are known; --input_shape fixes them.");
  }

  std::vector<std::vector<std::string>> rows;
  for (const NodePlacement& node : report.nodes) {
    if (node.status == Placed::unsupported) rows.push_back({node.name, node.op, node.reason});
  }
  if (rows.empty()) return print("{} can run every node.", report.device);
  print("{} cannot run:", report.device);
  print_table(rows);
  for (const std::string& hint : hints) print("  hint: {}", hint);
  if (hints.empty()) print("  hint: --input and --output cut the model to a part without them");
  if (!is_hetero && report.device != "CPU" && report.device != "REFERENCE") {
    print("  hint: -d HETERO:{},CPU gives the processor what only the device lacks", report.device);
  }
}

}  // namespace brink::cli
