#include "graph/operators/custom.h"

#include <algorithm>
#include <cctype>

#include "formats/ir/write/network_writer.h"

namespace brink::formats::ir {
namespace {

bool is_xml_name(std::string_view name) {
  const auto may_start = [](unsigned char c) { return std::isalpha(c) != 0 || c == '_'; };
  const auto may_follow = [&](unsigned char c) { return may_start(c) || std::isdigit(c) != 0 || c == '.' || c == '-'; };
  return !name.empty() && may_start(name[0]) && std::ranges::all_of(name, may_follow);
}

bool is_xml_text(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; });
}

void add_attribute(Layer& layer, const ops::CustomAttribute& attribute) {
  if (!is_xml_name(attribute.name)) {
    throw Unsupported("IR cannot hold an attribute named '{}'; write ONNX", attribute.name);
  }
  if (attribute.is_list && std::ranges::any_of(*attribute.texts, [](const std::string& item) {
        return item.find(',') != std::string::npos || item != trim(item) || !is_xml_text(item);
      })) {
    throw Unsupported("IR cannot keep the items of its attribute '{}' apart; write ONNX", attribute.name);
  }
  if (!attribute.tensor && is_xml_text(attribute.text)) return layer.data.add({attribute.name, attribute.text});
  const auto bytes = std::as_bytes(std::span(attribute.text));
  Layer& blob = layer.blobs.emplace_back(Layer{attribute.name, "Const"});
  blob.constant = attribute.tensor ? attribute.tensor : Tensor::copy_of(ElementType::u8, {std::ssize(bytes)}, bytes);
}

Wires custom_layer(NodeWriter& n, const ops::Custom& op) {
  Wires inputs;
  for (size_t i = 0; i < n.in.size(); ++i) {
    if (!n.has(i)) throw Unsupported("IR cannot leave out its input {}; write ONNX", i);
    inputs.push_back(n[i]);
  }
  std::vector<ElementType> elements;
  for (size_t i = 0; i < n.node.outputs.size(); ++i) elements.push_back(n.output(i).element);
  Wires outputs = n.w.add_all(op.source->type, 1, std::move(inputs), {}, elements);
  Layer& layer = n.w.layer(outputs.at(0));
  layer.version = op.source->written_domain();
  for (const ops::CustomAttribute& attribute : op.source->attributes) add_attribute(layer, attribute);
  return outputs;
}

}  // namespace

Wires write_custom(NodeWriter& n) { return write_with(n, custom_layer); }

}  // namespace brink::formats::ir
