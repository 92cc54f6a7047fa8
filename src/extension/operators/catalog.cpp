#include "extension/operators/catalog.h"

#include <algorithm>

#include "base/text.h"
#include "extension/simplegpu/layer.h"

namespace brink::extension {
namespace {

/// One operator is "Relu" in ONNX, "RELU" in TFLite and "ReLU" in IR.
bool is_same_type(std::string_view a, std::string_view b) {
  return a.size() == b.size() && lower_case(a) == lower_case(b);
}

/// A node without a domain is given one as it is converted.
std::string_view plain_domain(std::string_view domain) {
  return domain == ops::kExtensionDomain || domain == "ai.onnx" ? "" : domain;
}

bool is_for(const HostOperator& op, const ops::SourceOperator& node) {
  return is_same_type(op.type, node.type) && (!op.domain || plain_domain(*op.domain) == plain_domain(node.domain));
}

}  // namespace

std::vector<std::string> Catalog::Source::types() const {
  std::vector<std::string> names;
  for (const HostOperator& op : operators) names.push_back(op.type);
  for (const auto& layer : layers) names.push_back(layer->type);
  return names;
}

void Catalog::add_library(const std::string& path) { sources_.push_back({path, load_operators(path)}); }
void Catalog::add_operator(CustomOperator op) { sources_.push_back({"", {adapt_operator(std::move(op))}}); }

void Catalog::add_gpu_layers(const std::string& path) {
  simplegpu::LayerFile file = simplegpu::read_layers(path);
  Source source{.path = path, .warnings = std::move(file.warnings)};
  for (simplegpu::Layer& layer : file.layers) {
    source.layers.push_back(std::make_shared<const simplegpu::Layer>(std::move(layer)));
  }
  sources_.push_back(std::move(source));
}

bool Catalog::mentions(std::string_view type) const {
  return std::ranges::any_of(sources_, [&](const Source& source) {
    return std::ranges::any_of(source.operators, [&](const auto& op) { return is_same_type(op.type, type); }) ||
           std::ranges::any_of(source.layers, [&](const auto& layer) { return is_same_type(layer->type, type); });
  });
}

void Catalog::bind(const std::string& node_name, ops::Custom& node) const {
  for (auto source = sources_.rbegin(); source != sources_.rend(); ++source) {
    for (auto op = source->operators.rbegin(); op != source->operators.rend() && !node.host; ++op) {
      if (is_for(*op, *node.source)) node.host = op->make_kernel(node_name, node.source);
    }
    for (auto layer = source->layers.rbegin(); layer != source->layers.rend() && !node.gpu; ++layer) {
      if (is_same_type((*layer)->type, node.source->type)) node.gpu = *layer;
    }
  }
}

std::vector<std::string> Catalog::notices(const Graph& graph, bool has_gpu) const {
  const std::vector<const Node*> nodes = ops::custom_nodes(graph);
  std::vector<std::string> lines;
  for (const Source& source : sources_) {
    if (source.path.empty()) continue;
    lines.insert(lines.end(), source.warnings.begin(), source.warnings.end());
    const std::vector<std::string> types = source.types();
    const bool is_used = std::ranges::any_of(nodes, [&](const Node* node) {
      const auto& custom = *node->op.as<ops::Custom>();
      return (source.layers.empty() ? custom.host != nullptr : custom.gpu != nullptr) &&
             std::ranges::any_of(types, [&](const std::string& type) { return is_same_type(type, custom.name()); });
    });
    if (!is_used) {
      lines.push_back(
          format("{} is not used: it takes no node of the model; it has {}", source.path, quoted_list(types)));
    } else if (!source.layers.empty() && !has_gpu) {
      lines.push_back(format("the kernels of {} {}", source.path, kKernelsLeftOut));
    }
  }
  return lines;
}

}  // namespace brink::extension
