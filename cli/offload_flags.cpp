#include "offload_flags.h"

#include <algorithm>

#include "base/errors.h"
#include "console.h"

namespace brink::cli {
namespace {

/// Splits at commas, but for those that are part of a regular expression, as in "a{1,2}", "[,;]" and "\,".
std::vector<std::string> split_patterns(std::string_view list) {
  std::vector<std::string> patterns(1);
  int depth = 0;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] == ',' && depth == 0) {
      patterns.emplace_back();
      continue;
    }
    if (list[i] == '[' || list[i] == '{') ++depth;
    if (list[i] == ']' || list[i] == '}') depth = std::max(depth - 1, 0);
    if (list[i] == '\\' && i + 1 < list.size()) patterns.back() += list[i++];
    patterns.back() += list[i];
  }
  for (std::string& pattern : patterns) pattern = std::string(trim(pattern));
  return patterns;
}

}  // namespace

std::vector<Flag> offload_flags() {
  return {{"--offload", "LIST",
           "Hand nodes to the model's own framework: auto for what brink lacks, operator types, or name patterns. Also "
           "allows the pieces in a converted model",
           true},
          {"--offload_python", "PATH", "The Python, or environment, that has the framework; python3 by default"},
          {"--offload_timeout", "SECONDS", "Stop a framework that takes longer over one piece; 300 by default"},
          {"--offload_unsupported_operations_to_tf", "", "--offload auto"},
          {"--tensorflow_subgraph_patterns", "LIST", "Offload the nodes whose names start with one of these patterns"},
          {"--tensorflow_operation_patterns", "LIST", "Or whose operator types do"}};
}

OffloadOptions offload_options(const Arguments& arguments) {
  OffloadOptions options;
  for (const auto& [flag, prefix] : {std::pair("--offload", ""),
                                     {"--tensorflow_subgraph_patterns", "name:"},
                                     {"--tensorflow_operation_patterns", "op:"}}) {
    for (const std::string& list : arguments.all(flag)) {
      for (const std::string& pattern : split_patterns(list)) options.nodes.push_back(prefix + pattern);
    }
  }
  if (arguments.has("--offload_unsupported_operations_to_tf")) options.nodes.emplace_back("auto");
  for (const char* setting : {"--offload_python", "--offload_timeout"}) {
    if (arguments.has(setting) && options.nodes.empty()) {
      throw InvalidArgument("{} has no effect without --offload\n  hint: add --offload auto", setting);
    }
  }
  options.python = arguments.text("--offload_python").value_or("");
  options.timeout_seconds = arguments.real("--offload_timeout").value_or(options.timeout_seconds);
  return options;
}

Json offloaded_json(const Model& model) {
  std::vector<Json> pieces;
  for (const OffloadedPiece& piece : model.offloaded()) {
    std::vector<Json> nodes;
    for (const auto& [name, op] : piece.nodes) nodes.push_back(Json::object({{"name", name}, {"op", op}}));
    pieces.push_back(Json::object({{"framework", piece.framework}, {"nodes", nodes}}));
  }
  return pieces;
}

void print_offloaded(const Model& model) {
  std::vector<std::vector<std::string>> rows;
  for (const OffloadedPiece& piece : model.offloaded()) {
    std::vector<std::string> names;
    std::vector<std::string> types;
    for (const auto& [name, op] : piece.nodes) {
      names.push_back(name);
      if (std::ranges::find(types, op) == types.end()) types.push_back(op);
    }
    rows.push_back({piece.framework, quoted_list(names, 3), join(types, ", ")});
  }
  if (rows.empty()) return;
  print("Offloaded pieces:");
  print_table(rows);
}

}  // namespace brink::cli
