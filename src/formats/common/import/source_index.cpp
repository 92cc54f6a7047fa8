#include "formats/common/import/source_index.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::formats {
namespace {

using Kind = Definition::Kind;

const std::string& at_port(const std::vector<std::string>& ports, int64_t port, std::string_view side,
                           const Origin& origin) {
  if (port < 0 || port >= std::ssize(ports) || ports[port].empty()) {
    throw InvalidArgument("{} has no {} port {}; its {}s are {}", describe(origin), side, port, side,
                          quoted_list(ports));
  }
  return ports[port];
}

}  // namespace

SourceIndex::SourceIndex(const SourceGraph& source) : source_(&source) {
  const auto define = [&](const std::string& name, Kind kind, size_t index) {
    if (!name.empty() && !definitions_.emplace(name, Definition{kind, index}).second) {
      throw InvalidModel("the tensor '{}' is defined twice", name);
    }
  };
  for (size_t i = 0; i < source.inputs.size(); ++i) define(source.inputs[i].first, Kind::input, i);
  for (size_t i = 0; i < source.constants.size(); ++i) define(source.constants[i], Kind::constant, i);
  for (size_t i = 0; i < source.nodes.size(); ++i) {
    for (const std::string& name : source.nodes[i].outputs) define(name, Kind::node, i);
  }
}

const Definition* SourceIndex::find(std::string_view tensor) const {
  const auto found = definitions_.find(tensor);
  return found == definitions_.end() ? nullptr : &found->second;
}

bool SourceIndex::is(std::string_view tensor, Kind kind) const {
  const Definition* definition = find(tensor);
  return definition != nullptr && definition->kind == kind;
}

Origin SourceIndex::origin(size_t node) const {
  Origin origin = source_->nodes[node].origin;
  if (origin.name.empty()) origin.name = format("{}_{}", origin.op, node);
  return origin;
}

std::optional<size_t> SourceIndex::find_node(std::string_view name) const {
  std::optional<size_t> found;
  for (size_t node = 0; node < source_->nodes.size(); ++node) {
    if (origin(node).name != name) continue;
    if (found) throw InvalidArgument("several nodes are named '{}'\n  hint: name one of their tensors instead", name);
    found = node;
  }
  return found;
}

std::optional<std::string> SourceIndex::find_tensor(const std::string& name) const {
  if (find(name) != nullptr) return name;
  for (const auto& [output, tensor] : source_->outputs) {
    if (output == name) return tensor;
  }
  const size_t colon = name.rfind(':');
  const auto port = colon == std::string::npos ? std::nullopt : parse_integer(name.substr(colon + 1));
  if (!port) return std::nullopt;
  const std::string stem = name.substr(0, colon);
  if (const auto node = find_node(stem)) return at_port(source_->nodes[*node].outputs, *port, "output", origin(*node));
  return port == 0 && find(stem) != nullptr ? std::optional(stem) : std::nullopt;
}

Place SourceIndex::place_before(size_t node) const {
  const SourceNode& source = source_->nodes[node];
  std::vector<size_t> ports;
  for (size_t port = 0; port < source.inputs.size(); ++port) {
    if (!source.inputs[port].empty() && !is(source.inputs[port], Kind::constant)) ports.push_back(port);
  }
  if (ports.empty()) return {at_port(source.outputs, 0, "output", origin(node))};
  if (ports.size() > 1) {
    throw InvalidArgument("{0} has {1} inputs\n  hint: choose one, as in {2}:{3}, or cut after the node with {3}:0",
                          describe(origin(node)), ports.size(), ports[0], origin(node).name);
  }
  return {source.inputs[ports[0]], std::pair(node, ports[0])};
}

Place SourceIndex::input_place(const std::string& name) const {
  if (const auto tensor = find_tensor(name)) return {*tensor};
  if (const auto node = find_node(name)) return place_before(*node);
  if (find(name + ":0") != nullptr) return {name + ":0"};
  const size_t colon = name.find(':');
  const auto port = colon == std::string::npos ? std::nullopt : parse_integer(name.substr(0, colon));
  const auto node = port ? find_node(name.substr(colon + 1)) : std::nullopt;
  if (!node) refuse_name(name);
  return {at_port(source_->nodes[*node].inputs, *port, "input", origin(*node)),
          std::pair(*node, static_cast<size_t>(*port))};
}

std::string SourceIndex::output_tensor(const std::string& name) const {
  if (const auto tensor = find_tensor(name)) return *tensor;
  if (const auto node = find_node(name)) return at_port(source_->nodes[*node].outputs, 0, "output", origin(*node));
  return input_place(name).tensor;
}

void SourceIndex::refuse_name(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [tensor, definition] : definitions_) names.emplace_back(tensor);
  for (size_t node = 0; node < source_->nodes.size(); ++node) names.push_back(origin(node).name);
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  throw InvalidArgument("the model has no tensor or node named '{}'\n  hint: the nearest names are {}", name,
                        quoted_list(nearest_names(name, names)));
}

}  // namespace brink::formats
