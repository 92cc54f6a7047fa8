#include "devices/dsp/lists.h"

#include <algorithm>

#include "base/errors.h"
#include "ops/movement/reshape.h"
#include "ops/quantized/quantized.h"
#include "transform/quantize/layers.h"

namespace brink::dsp {
namespace {

/// By the source's name for its main operator, or by ONNX's. What was folded into it does not count.
bool is_of_type(const Node& node, const std::string& type) {
  if (lower_case(ops::unwrapped(node.op).name()) == type) return true;
  // A reshape may have taken in the change of layout that a reader put after another node, and that node's name.
  const bool is_ambiguous = ops::only_reshapes(node.op) && node.origins.size() > 1;
  const Origins origins = quantizer::main_first(node.origins);
  return !origins.empty() && lower_case((is_ambiguous ? origins.back() : origins.front()).op) == type;
}

std::set<std::string> nodes_named(const Graph& graph, std::span<const std::string> patterns, std::string_view key) {
  std::set<std::string> found;
  for (const std::string& pattern : patterns) {
    std::vector<std::string> known;
    bool is_matched = false;
    const auto offer = [&](const std::string& name, const Origin& origin) {
      known.push_back(name);
      if (!quantizer::means_name(pattern, name)) return;
      found.insert(origin.name);
      is_matched = true;
    };
    for (const Node& node : graph.nodes()) {
      for (const Origin& origin : node.origins) offer(origin.name, origin);
      if (node.origins.empty() || node.outputs.empty()) continue;
      for (const SourceName& source : graph.value(node.outputs[0]).names) offer(source.name, node.origins.back());
    }
    if (is_matched) continue;
    std::sort(known.begin(), known.end());
    known.erase(std::unique(known.begin(), known.end()), known.end());
    throw InvalidArgument("{}: the model has no layer '{}'\n  hint: the nearest are {}", key, pattern,
                          quoted_list(nearest_names(pattern, known)));
  }
  return found;
}

}  // namespace

std::vector<std::string> Lists::resolve(const Graph& graph) {
  denied_ = nodes_named(graph, settings_->denied_names, "deny_list:layer_name");
  allowed_ = nodes_named(graph, settings_->allowed_names, "allow_list:layer_name");
  std::vector<std::string> notices;
  for (const std::string& type : settings_->denied_types) {
    if (std::none_of(graph.nodes().begin(), graph.nodes().end(),
                     [&](const Node& node) { return is_of_type(node, type); })) {
      notices.push_back(format("the deny list has '{}', but no layer of the model is one", type));
    }
  }
  return notices;
}

std::optional<std::string> Lists::objection(const Node& node) const {
  // A conversion that the device added is no layer of the model.
  if (node.origins.empty()) return std::nullopt;
  const auto is_among = [&](const std::set<std::string>& names) {
    return std::any_of(node.origins.begin(), node.origins.end(),
                       [&](const Origin& origin) { return names.contains(origin.name); });
  };
  const std::vector<std::string>& types = settings_->denied_types;
  if (std::any_of(types.begin(), types.end(), [&](const std::string& type) { return is_of_type(node, type); })) {
    return "deny_list:layer_type has its operator";
  }
  if (is_among(denied_)) return "deny_list:layer_name has it";
  if (!allowed_.empty() && !is_among(allowed_)) return "allow_list:layer_name does not have it";
  return std::nullopt;
}

}  // namespace brink::dsp
