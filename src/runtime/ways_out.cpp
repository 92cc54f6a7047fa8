#include "runtime/ways_out.h"

#include <algorithm>
#include <cctype>

#include "offload/piece.h"
#include "ops/control_flow.h"
#include "ops/opaque.h"
#include "runtime/in_file.h"
#include "runtime/model_access.h"

namespace brink {
namespace {

/// As it is typed in a shell.
std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./:,+@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

bool is_in_the_way(const Node& node) {
  if (const auto* opaque = node.op.as<ops::Opaque>()) return !opaque->blocked;
  return std::ranges::any_of(ops::bodies_of(node.op),
                             [](const Graph* body) { return !ops::unsupported_nodes(*body).empty(); });
}

/// The names of those of `values` that nodes compute.
std::string computed_names(const Graph& graph, const ValueIds& values) {
  std::vector<std::string> names;
  for (const ValueId value : values) {
    if (!value || graph.producer(value) == nullptr || graph.constant(value) != nullptr) continue;
    const std::vector<SourceName>& known = graph.value(value).names;
    if (!known.empty() && std::ranges::find(names, known[0].name) == names.end()) names.push_back(known[0].name);
  }
  return join(names, ",");
}

/// The cut before the first such node, or else after the last.
std::optional<std::string> cut_command(const Graph& graph, const std::string& path) {
  const auto first = std::ranges::find_if(graph.nodes(), is_in_the_way);
  const auto last = std::find_if(graph.nodes().rbegin(), graph.nodes().rend(), is_in_the_way);
  if (const std::string before = computed_names(graph, first->inputs); !before.empty()) {
    return format("keep the part before: brink convert {} --output {}", path, shell_word(before));
  }
  const std::vector<std::int32_t> uses = count_uses(graph);
  ValueIds read = last->outputs;
  std::erase_if(read, [&](ValueId value) {
    return uses[value.index] == 0 || std::ranges::count(graph.outputs(), value, &Port::value) > 0;
  });
  const std::string after = computed_names(graph, read);
  if (after.empty()) return std::nullopt;
  return format("keep the part after, with --input_shape if need be: brink convert {} --input {}", path,
                shell_word(after));
}

}  // namespace

std::vector<OffloadedPiece> Model::offloaded() const {
  std::vector<OffloadedPiece> pieces;
  for (const offload::Piece& piece : offload::pieces_of(ModelAccess::graph(*this))) {
    OffloadedPiece& listed = pieces.emplace_back(OffloadedPiece{std::string(piece.framework->name), {}});
    for (const auto& [name, op] : piece.nodes) listed.nodes.push_back({name, op});
  }
  return pieces;
}

std::vector<std::string> Model::ways_out() const {
  const Graph& graph = ModelAccess::graph(*this);
  const std::vector<ops::UnsupportedNode> nodes = ops::unsupported_nodes(graph);
  if (nodes.empty()) return {};
  const std::string path = shell_word(ModelAccess::path(*this));
  const auto is_stored_piece = [](const ops::UnsupportedNode& node) { return node.origin.op == offload::kPieceType; };
  const auto lacked = std::ranges::find_if_not(nodes, is_stored_piece);
  if (lacked == nodes.end()) {
    return {brink::format("if you trust the model, let its pieces run: brink run {} --offload auto", path)};
  }

  std::vector<std::string> ways;
  const offload::Framework* framework = offload::find_framework(&offload::Framework::format, format());
  const auto is_untried = [&](const ops::UnsupportedNode& node) {
    return node.reason.find(framework->name) == std::string::npos && node.reason.find("offloaded") == std::string::npos;
  };
  if (framework == nullptr) {
    ways.emplace_back("offload from the model that this one was made from: brink convert SOURCE --offload auto");
  } else if (std::ranges::any_of(nodes, is_untried)) {
    ways.push_back(brink::format("offload to {}: brink run {} --offload auto", framework->name, path));
  }
  ways.push_back(
      brink::format("write the operator, from a skeleton: brink new-op {} {}", path, shell_word(lacked->origin.op)));
  ways.push_back(brink::format("load a CPU extension that has it: brink run {} -l EXTENSION.so", path));
  ways.push_back(brink::format("load an OpenCL kernel for it: brink run {} -d GPU -c LAYERS.xml", path));
  if (auto cut = cut_command(graph, path)) ways.push_back(std::move(*cut));
  return ways;
}

void refuse_unsupported(const Model& model) {
  in_file(ModelAccess::path(model),
          [&] { ops::refuse(ops::unsupported_nodes(ModelAccess::graph(model)), model.ways_out()); });
}

}  // namespace brink
