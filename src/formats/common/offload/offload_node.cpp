#include "formats/common/offload/offload_node.h"

#include "base/errors.h"
#include "graph/operators/control_flow.h"
#include "graph/operators/opaque.h"

namespace brink::formats {
namespace {

constexpr int64_t kVersion = 1;

using Attribute = ops::CustomAttribute;

Attribute bytes_attribute(std::string name, Tensor bytes) {
  return {.name = std::move(name), .kind = Attribute::Kind::tensor, .tensor = std::move(bytes)};
}

[[noreturn]] void refuse_damaged(std::string_view attribute) {
  throw InvalidModel("the offloaded piece is damaged: its '{}' is missing or wrong\n  hint: convert the model again",
                     attribute);
}

const Attribute& required(const ops::SourceOperator& op, std::string_view name) {
  const Attribute* attribute = op.find(name);
  if (attribute == nullptr) refuse_damaged(name);
  return *attribute;
}

const Tensor& required_bytes(const ops::SourceOperator& op, std::string_view name) {
  const Tensor& bytes = required(op, name).tensor;
  if (!bytes || bytes.type() != ElementType::u8) refuse_damaged(name);
  return bytes;
}

/// Each node's operator and name, each ended by a zero byte: a name may hold any separator that IR could.
Tensor listed(const Origins& nodes) {
  std::string text;
  for (const Origin& node : nodes) {
    for (const std::string* part : {&node.op, &node.name}) text.append(part->c_str()).push_back('\0');
  }
  return Tensor::copy_of(ElementType::u8, {std::ssize(text)}, std::as_bytes(std::span(text)));
}

Origins unlisted(const Tensor& bytes) {
  const std::vector<std::string> parts = split({reinterpret_cast<const char*>(bytes.data()), bytes.size_bytes()}, '\0');
  Origins nodes;
  for (size_t i = 0; i + 1 < parts.size(); i += 2) nodes.push_back({parts[i + 1], parts[i]});
  return nodes;
}

}  // namespace

bool is_offload_node(const ops::SourceOperator& op) { return op.type == kOffloadType && op.domain == kOffloadDomain; }

ops::SourceOperator as_operator(const OffloadNode& piece) {
  std::vector<std::string> types;
  for (const ElementType type : piece.input_types) types.push_back(to_string(type));
  return {std::string(kOffloadType),
          std::string(kOffloadDomain),
          {Attribute::of_integers("piece_version", {kVersion}, false),
           Attribute::of_texts("framework", {std::string(piece.framework->name)}, false),
           Attribute::of_texts("input_types", {join(types, ",")}, false), bytes_attribute("nodes", listed(piece.nodes)),
           bytes_attribute("model", piece.model)}};
}

OffloadNode as_offload_node(const ops::SourceOperator& op) {
  const std::optional<Ints>& version = required(op, "piece_version").integers;
  if (!version || version->size() != 1) refuse_damaged("piece_version");
  if (version->front() != kVersion) {
    throw Unsupported(
        "it is an offloaded piece of version {}, and this brink reads version {}; convert the model again",
        version->front(), kVersion);
  }
  OffloadNode piece{.framework = find_framework(&Framework::name, required(op, "framework").text),
                    .model = required_bytes(op, "model"),
                    .nodes = unlisted(required_bytes(op, "nodes"))};
  if (piece.framework == nullptr) refuse_damaged("framework");
  for (const std::string& name : required(op, "input_types").texts.value_or(std::vector<std::string>{})) {
    const auto type = parse_element_type(name);
    if (!type) refuse_damaged("input_types");
    piece.input_types.push_back(*type);
  }
  return piece;
}

std::vector<OffloadNode> offload_nodes(const Graph& graph) {
  std::vector<OffloadNode> pieces;
  for (const Node& node : graph.nodes()) {
    const ops::SourceOperator* source = nullptr;
    if (const auto* custom = node.op.as<ops::Custom>()) source = custom->source.get();
    if (const auto* opaque = node.op.as<ops::Opaque>()) source = opaque->source.get();
    if (source != nullptr && is_offload_node(*source)) pieces.push_back(as_offload_node(*source));
    for (const Graph* body : ops::bodies_of(node.op)) {
      for (OffloadNode& piece : offload_nodes(*body)) pieces.push_back(std::move(piece));
    }
  }
  return pieces;
}

}  // namespace brink::formats
