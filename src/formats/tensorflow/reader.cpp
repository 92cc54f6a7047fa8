#include "formats/tensorflow/reader.h"

#include <algorithm>

#include "base/errors.h"
#include "formats/common/encoding/wire.h"
#include "formats/tensorflow/freezing.h"
#include "formats/tensorflow/read/translator.h"
#include "formats/tensorflow/text_format.h"

namespace brink::formats::tensorflow {
namespace {

enum class Content : std::uint8_t { other, binary_graph, text_graph, saved_model, meta_graph };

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

Content content_of(std::string_view bytes) {
  if (starts_with_node(bytes)) return Content::binary_graph;
  if (is_meta_graph(bytes)) return Content::meta_graph;
  const auto fields = wire::outline(bytes, 2);
  if (!fields.empty() && is_message(fields.back(), 2) && is_meta_graph(fields.back().bytes))
    return Content::saved_model;

  const std::string field = lower_case(first_text_field(bytes));
  if (field == "node" || field == "library" || field == "versions") return Content::text_graph;
  if (field == "saved_model_schema_version" || field == "meta_graphs") return Content::saved_model;
  return field == "meta_info_def" ? Content::meta_graph : Content::other;
}

void refuse_variables(const Graph& graph) {
  for (const Origin& node : graph.info.source_nodes) {
    if (node.op != "Variable" && node.op != "VariableV2" && node.op != "VarHandleOp") continue;
    explain_freezing(format("{} is a variable, whose value is in a checkpoint", describe(node)), Unfrozen::checkpoint,
                     "CHECKPOINT");
  }
}

/// A function of TensorFlow 2 that was written out as it stood takes its variables as handles.
void refuse_handles(const GraphDef& graph) {
  for (const NodeDef& node : graph.nodes) {
    if (node.op != "Placeholder" || node.type("dtype") != DataType::resource) continue;
    explain_freezing(format("the input '{}' is a variable, whose value is not in the file", node.name),
                     Unfrozen::saved_model, "SAVED_MODEL_FOLDER");
  }
}

}  // namespace

bool recognizes(std::string_view bytes) { return content_of(bytes) != Content::other; }

Graph read(const MappedFile& file, const ReadOptions& options) {
  const Content content = content_of(file.bytes());
  const std::string& path = file.path();
  if (content == Content::saved_model) {
    const size_t slash = path.rfind('/');
    explain_freezing("it is a SavedModel", Unfrozen::saved_model,
                     slash == std::string::npos ? "." : path.substr(0, slash + 1));
  }
  if (content == Content::meta_graph) explain_freezing("it is a TensorFlow checkpoint", Unfrozen::checkpoint, path);

  const MappedFile binary =
      content == Content::text_graph ? MappedFile::from_memory(text_to_binary(file.bytes()), path) : file;
  GraphDef graph_def = parse_graph_def(binary.bytes());
  if (options.outputs.empty()) refuse_handles(graph_def);
  Graph graph = import_model(std::move(graph_def), binary, options);
  refuse_variables(graph);
  return graph;
}

}  // namespace brink::formats::tensorflow
