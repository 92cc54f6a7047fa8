#include "api/unsupported.h"

#include <algorithm>

#include "api/in_file.h"
#include "api/model_access.h"
#include "base/remedies.h"
#include "formats/common/offload/offload_node.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"

namespace brink {
namespace {

/// No code can stand in for an input of a type that brink lacks.
bool is_input(std::string_view op) { return op == "Placeholder" || op == "input"; }
bool is_operator(const ops::UnsupportedNode& node) {
  return !is_input(node.origin.op) && node.origin.op != formats::kOffloadType;
}

bool is_in_the_way(const Node& node) {
  if (const auto* opaque = node.op.as<ops::Opaque>()) return !opaque->blocked;
  return std::ranges::any_of(ops::bodies_of(node.op),
                             [](const Graph* body) { return !ops::unsupported_nodes(*body).empty(); });
}

/// The names of those of `values` that nodes compute.
std::vector<std::string> computed_names(const Graph& graph, const ValueIds& values) {
  std::vector<std::string> names;
  for (const ValueId value : values) {
    if (!value || graph.producer(value) == nullptr || graph.constant(value) != nullptr) continue;
    const std::vector<SourceName>& known = graph.value(value).names;
    if (!known.empty() && std::ranges::find(names, known[0].name) == names.end()) names.push_back(known[0].name);
  }
  return names;
}

/// The cut before the first such node, or else after the last.
std::optional<Hint> cutting_hint(const Graph& graph, const std::string& path) {
  const auto first = std::ranges::find_if(graph.nodes(), is_in_the_way);
  const auto last = std::find_if(graph.nodes().rbegin(), graph.nodes().rend(), is_in_the_way);
  if (const auto before = computed_names(graph, first->inputs); !before.empty()) {
    return Hint("keep the part before: {}", as_command("convert", path, {{Remedy::outputs, before}}));
  }
  const std::vector<std::int32_t> uses = count_uses(graph);
  ValueIds read = last->outputs;
  if (is_input(last->op.name())) {
    const auto reads_it = [&](const Node& node) { return std::ranges::count(node.inputs, read.front()) > 0; };
    const auto reader = std::ranges::find_if(graph.nodes(), reads_it);
    read = reader != graph.nodes().end() ? reader->outputs : ValueIds{};
  }
  erase_if(read, [&](ValueId value) {
    return uses[value.index] == 0 || std::ranges::count(graph.outputs(), value, &Port::value) > 0;
  });
  const auto after = computed_names(graph, read);
  if (after.empty()) return std::nullopt;
  return Hint("keep the part after, with {} if need be: {}", Remedy::input_shape,
              as_command("convert", path, {{Remedy::inputs, after}}));
}

/// For a node that brink could run if one of the model's inputs were a constant. Such operands come last.
std::optional<Hint> freezing_hint(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    const auto* opaque = node.op.as<ops::Opaque>();
    if (opaque == nullptr || opaque->reason.find("must be a constant") == std::string::npos) continue;
    for (auto input = node.inputs.rbegin(); input != node.inputs.rend(); ++input) {
      const auto port = std::ranges::find(graph.inputs(), *input, &Port::value);
      if (port == graph.inputs().end()) continue;
      return Hint("give the input a value: {}",
                  Remedy{Remedy::freeze, {port->name, "VALUE", to_string(graph.element(*input))}});
    }
  }
  return std::nullopt;
}

/// What can be done about the nodes that brink itself lacks.
std::vector<Hint> hints_for(const Model& model) {
  const Graph& graph = ModelAccess::graph(model);
  const std::vector<ops::UnsupportedNode> nodes = ops::unsupported_nodes(graph);
  if (nodes.empty()) return {};
  const std::string& path = ModelAccess::path(model);
  const auto has_node = [&](const auto& test) { return std::ranges::any_of(nodes, test); };
  const auto mentions = [](const ops::UnsupportedNode& node, std::string_view word) {
    return node.reason.find(word) != std::string::npos;
  };
  const auto awaits_permission = [](const ops::UnsupportedNode& node) {
    return node.origin.op == formats::kOffloadType && std::ranges::count(node.remedies, Remedy{Remedy::offload}) > 0;
  };
  const Remedy offload_all{Remedy::offload, {"auto"}};

  std::vector<Hint> hints;
  if (has_node(awaits_permission)) {
    hints.emplace_back("if you trust the model, let its pieces run: {}", as_command("run", path, {offload_all}));
    if (std::ranges::all_of(nodes, awaits_permission)) return hints;
  }
  if (has_node([&](const ops::UnsupportedNode& node) { return mentions(node, "'com.microsoft.nchwc'"); })) {
    hints.emplace_back(
        "ONNX Runtime saved this model with its weights reordered for one kind of processor: use the model that it was "
        "made from, or save that again at the optimisation level ORT_ENABLE_EXTENDED");
    return hints;
  }
  if (auto hint = freezing_hint(graph)) hints.push_back(std::move(*hint));
  const formats::Framework* framework = formats::find_framework(&formats::Framework::format, model.format());
  // The reason for a node that offloading has failed on says so.
  const auto is_untried = [&](const ops::UnsupportedNode& node) {
    return is_operator(node) && !mentions(node, framework->name) && !mentions(node, "offloaded");
  };
  if (framework == nullptr) {
    hints.emplace_back("offload from the model that this one was made from: {}",
                       as_command("convert", "SOURCE", {offload_all}));
  } else if (has_node(is_untried)) {
    hints.emplace_back("offload to {}: {}", framework->name, as_command("run", path, {offload_all}));
  }
  if (const auto lacked = std::ranges::find_if(nodes, is_operator); lacked != nodes.end()) {
    hints.emplace_back("write the operator, from a skeleton: {}",
                       Remedy{Remedy::new_operator, {path, lacked->origin.op}});
    hints.emplace_back("load a CPU extension that has it: {}",
                       as_command("run", path, {{Remedy::extension, {"EXTENSION.so"}}}));
    hints.emplace_back("load an OpenCL kernel for it: {}",
                       as_command("run", path, {{Remedy::device, {"GPU"}}, {Remedy::gpu_layers, {"LAYERS.xml"}}}));
  }
  if (auto cut = cutting_hint(graph, path)) hints.push_back(std::move(*cut));
  return hints;
}

}  // namespace

std::vector<OffloadedPiece> Model::offloaded() const {
  std::vector<OffloadedPiece> pieces;
  for (const formats::OffloadNode& piece : formats::offload_nodes(ModelAccess::graph(*this))) {
    OffloadedPiece& listed = pieces.emplace_back(OffloadedPiece{std::string(piece.framework->name), {}});
    for (const auto& [name, op] : piece.nodes) listed.nodes.push_back({name, op});
  }
  return pieces;
}

std::vector<std::string> Model::ways_out() const {
  std::vector<std::string> lines;
  for (Hint& hint : hints_for(*this)) lines.push_back(std::move(hint.text));
  return lines;
}

void refuse_unsupported(const Model& model) {
  in_file(ModelAccess::path(model),
          [&] { ops::refuse(ops::unsupported_nodes(ModelAccess::graph(model)), hints_for(model)); });
}

}  // namespace brink
