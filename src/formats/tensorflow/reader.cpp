#include "formats/tensorflow/reader.h"

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "formats/common/encoding/wire.h"
#include "formats/tensorflow/freezing.h"
#include "formats/tensorflow/read/endpoints.h"
#include "formats/tensorflow/read/translator.h"
#include "formats/tensorflow/saved_model/saved_model.h"
#include "formats/tensorflow/text_format.h"

namespace brink::formats::tensorflow {
namespace {

enum class Content : std::uint8_t { other, binary_graph, text_graph, saved_model, text_saved_model, meta_graph };

bool is_message(const wire::Outline& field, std::uint32_t number) {
  return field.number == number && field.type == wire::Type::bytes;
}

/// A NodeDef starts with its name and its operator.
bool starts_with_node(std::string_view graph) {
  const auto first = wire::outline(graph, 1);
  if (first.empty() || !is_message(first[0], 1)) return false;
  const auto fields = wire::outline(first[0].bytes, 2);
  const auto is_name = [](std::string_view text) {
    return !text.empty() && std::none_of(text.begin(), text.end(), [](unsigned char c) { return c < ' '; });
  };
  return fields.size() == 2 && is_message(fields[0], 1) && is_message(fields[1], 2) && is_name(fields[0].bytes) &&
         is_name(fields[1].bytes);
}

bool is_meta_graph(std::string_view bytes) {
  const auto fields = wire::outline(bytes, 2);
  return fields.size() == 2 && is_message(fields[0], 1) && is_message(fields[1], 2) &&
         starts_with_node(fields[1].bytes);
}

/// In a SavedModel, whose writers do not all keep the fields in order. Each signature is a field too.
bool holds_a_graph(std::string_view meta_graph) {
  constexpr size_t kMostFields = 4096;
  return std::ranges::any_of(wire::outline(meta_graph, kMostFields), [](const wire::Outline& field) {
    return is_message(field, 2) && starts_with_node(field.bytes);
  });
}

Content content_of(std::string_view bytes) {
  if (starts_with_node(bytes)) return Content::binary_graph;
  if (is_meta_graph(bytes)) return Content::meta_graph;
  const auto fields = wire::outline(bytes, 2);
  if (!fields.empty() && is_message(fields.back(), 2) && holds_a_graph(fields.back().bytes))
    return Content::saved_model;

  const std::string field = lower_case(first_text_field(bytes));
  if (field == "node" || field == "library" || field == "versions") return Content::text_graph;
  if (field == "saved_model_schema_version" || field == "meta_graphs") return Content::text_saved_model;
  return field == "meta_info_def" ? Content::meta_graph : Content::other;
}

void refuse_variables(const Graph& graph) {
  for (const Origin& node : graph.info.source_nodes) {
    if (!is_variable(node.op)) continue;
    explain_freezing(format("{} is a variable, whose value is in a checkpoint", describe(node)), "CHECKPOINT");
  }
}

/// A function of TensorFlow 2 that was written out as it stood takes its variables as handles.
void refuse_handles(const GraphDef& graph) {
  for (const NodeDef& node : graph.nodes) {
    if (node.op != "Placeholder" || node.type("dtype") != DataType::resource) continue;
    throw Unsupported(
        "the input '{}' is a variable, whose value is not in the file\n"
        "  hint: save the function with tf.saved_model.save(), and use that folder",
        node.name);
  }
}

Graph import_frozen_graph(const MappedFile& binary, const ReadOptions& options) {
  const GraphDef graph_def = parse_graph_def(binary.bytes());
  if (options.outputs.empty()) refuse_handles(graph_def);
  GraphInterface interface;
  for (const Edge& output : likely_outputs(graph_def.nodes)) interface.outputs.emplace_back(output.name(), output);
  if (interface.outputs.empty() && options.outputs.empty()) {
    throw InvalidModel("no node of the graph looks like an output\n  hint: name the outputs with {}", Remedy::outputs);
  }
  Graph graph = import_model(graph_def, interface, binary, options);
  refuse_variables(graph);
  return graph;
}

}  // namespace

bool recognizes(std::string_view bytes) { return content_of(bytes) != Content::other; }

bool is_saved_model(std::string_view bytes) {
  const Content content = content_of(bytes);
  return content == Content::saved_model || content == Content::text_saved_model;
}

std::string model_file_in(const std::string& path) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    const std::filesystem::path file = std::filesystem::path(path) / name;
    if (std::error_code absent; !path.empty() && std::filesystem::exists(file, absent)) return file;
  }
  return path;
}

Graph read(const MappedFile& file, const ReadOptions& options) {
  const Content content = content_of(file.bytes());
  if (content == Content::meta_graph) explain_freezing("it is a TensorFlow checkpoint", file.path());
  MappedFile binary = file;
  if (content == Content::text_graph || content == Content::text_saved_model) {
    const TextRoot root = content == Content::text_graph ? TextRoot::graph : TextRoot::saved_model;
    binary = MappedFile::from_memory(text_to_binary(file.bytes(), root), file.path());
  }
  return is_saved_model(file.bytes()) ? import_saved_model(file, binary, options)
                                      : import_frozen_graph(binary, options);
}

std::vector<std::string> weight_files(const MappedFile& file) {
  return is_saved_model(file.bytes()) ? variable_files(file) : std::vector<std::string>();
}

}  // namespace brink::formats::tensorflow
