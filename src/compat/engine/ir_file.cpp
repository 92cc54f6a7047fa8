#include "compat/engine/ir_file.h"

#include <algorithm>

#include "base/files/output_file.h"
#include "base/text.h"

namespace brink::compat {
namespace {

std::string_view text_in(pugi::xml_node node, const char* attribute) { return node.attribute(attribute).value(); }

bool has_name(pugi::xml_node port, const std::string& name) {
  return text_in(port.parent().parent(), "name") == name ||
         std::ranges::count(split(text_in(port, "names"), ','), name) > 0;
}

}  // namespace

IrFile::IrFile(const std::string& text) {
  if (!document_.load_buffer(text.data(), text.size())) document_.reset();
  const pugi::xml_node net = document_.child("net");
  std::map<std::string_view, pugi::xml_node> layers;
  std::map<std::string_view, pugi::xml_node> edges;
  for (const pugi::xml_node layer : net.child("layers").children("layer")) layers[text_in(layer, "id")] = layer;
  for (const pugi::xml_node edge : net.child("edges").children("edge")) edges[text_in(edge, "to-layer")] = edge;
  for (const pugi::xml_node layer : net.child("layers").children("layer")) {
    if (text_in(layer, "type") == "Parameter") parameters_.push_back(layer.child("output").child("port"));
    if (text_in(layer, "type") != "Result") continue;
    const pugi::xml_node edge = edges[text_in(layer, "id")];
    const pugi::xml_node outputs = layers[text_in(edge, "from-layer")].child("output");
    results_.push_back({layer, outputs.find_child_by_attribute("port", "id", edge.attribute("from-port").value())});
  }
}

int IrFile::version() const { return document_.child("net").attribute("version").as_int(); }

std::map<std::string, IrFile::Layer> IrFile::layers() const {
  std::map<std::string, Layer> layers;
  for (const pugi::xml_node layer : document_.child("net").child("layers").children("layer")) {
    Layer& found = layers[layer.attribute("name").value()] = {layer.attribute("type").value()};
    for (const pugi::xml_attribute one : layer.child("data").attributes()) found.attributes[one.name()] = one.value();
  }
  return layers;
}

std::vector<size_t> IrFile::listed_outputs() const {
  std::map<pugi::xml_node, size_t> positions;
  std::vector<size_t> listed;
  for (const Result& result : results_)
    listed.push_back(positions.emplace(result.source, positions.size()).first->second);
  return listed;
}

std::vector<pugi::xml_node> IrFile::ports(Side side, const std::string& name) const {
  if (side == Side::input) {
    for (const pugi::xml_node port : parameters_) {
      if (has_name(port, name)) return {port};
    }
    return {};
  }
  for (const Result& result : results_) {
    if (has_name(result.source, name)) return {result.source, result.layer.child("input").child("port")};
  }
  return {};
}

ov::Layout IrFile::layout(Side side, const std::string& name) const {
  for (const pugi::xml_node port : ports(side, name)) {
    const pugi::xml_node entry = port.child("rt_info").find_child_by_attribute("attribute", "name", "layout");
    if (entry) return entry.attribute("layout").value();
  }
  return {};
}

void IrFile::describe(Side side, const PortNode& node) {
  const std::vector<pugi::xml_node> found = ports(side, node.get_name());
  if (found.empty()) return;
  pugi::xml_node port = found.front();
  if (!node.get_layout().empty()) {
    pugi::xml_node entry =
        (port.child("rt_info") ? port.child("rt_info") : port.append_child("rt_info")).append_child("attribute");
    entry.append_attribute("name") = "layout";
    entry.append_attribute("version") = 0;
    entry.append_attribute("layout") = node.get_layout().to_string().c_str();
  }
  if (node.get_names().size() == 1 && node.get_any_name() == node.get_name()) return;
  std::vector<std::string> names;
  for (const std::string& name : node.get_names()) names.push_back(join(split(name, ','), "\\,"));
  std::ranges::sort(names);
  const auto set_names = [&](pugi::xml_node element, const char* attribute) {
    element.remove_attribute(attribute);
    element.append_attribute(attribute) = join(names, ",").c_str();
  };
  set_names(port, "names");
  if (side == Side::output) set_names(found.back().parent().parent(), "output_names");
}

void IrFile::save(const std::string& path) const {
  std::ostringstream text;
  document_.save(text);
  OutputFile file(path);
  file.write(text.view());
  file.commit();
}

}  // namespace brink::compat
