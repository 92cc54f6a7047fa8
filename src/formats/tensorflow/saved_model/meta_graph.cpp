#include "formats/tensorflow/saved_model/meta_graph.h"

#include <set>

#include "base/errors.h"
#include "formats/common/encoding/wire.h"

namespace brink::formats::tensorflow {
namespace {

enum MetaGraphField : std::uint8_t { kMetaInfo = 1, kGraph, kSaver, kCollection, kSignature };

/// Each value of a repeated field.
std::vector<std::string_view> all_bytes_of(std::string_view message, std::uint32_t number) {
  std::vector<std::string_view> values;
  for (const wire::Field& field : wire::Message(message)) {
    if (field.number() == number) values.push_back(field.bytes());
  }
  return values;
}

std::string_view meta_graph_tagged(std::string_view saved_model, const std::vector<std::string>& tags) {
  const std::vector<std::string_view> graphs = all_bytes_of(saved_model, 2);
  if (graphs.empty()) throw InvalidModel("the SavedModel has no graph");
  if (tags.empty() && graphs.size() == 1) return graphs[0];
  const auto wanted = tags.empty() ? std::set<std::string>{"serve"} : std::set(tags.begin(), tags.end());
  std::vector<std::string> present;
  for (const std::string_view graph : graphs) {
    const std::vector<std::string_view> own = all_bytes_of(bytes_of(graph, kMetaInfo), 4);
    if (std::set<std::string>(own.begin(), own.end()) == wanted) return graph;
    present.push_back(join(std::vector<std::string>(own.begin(), own.end()), ","));
  }
  throw InvalidArgument("the SavedModel has no graph with the tags '{}', but with {}\n  hint: choose one, as in {}",
                        join(std::vector(wanted.begin(), wanted.end()), ","), quoted_list(present),
                        Remedy{Remedy::tags, split(present[0], ',')});
}

std::map<std::string, SignatureTensor> parse_signature_tensors(const std::vector<std::string_view>& entries) {
  std::map<std::string, SignatureTensor> infos;
  for (const std::string_view entry : entries) {
    const std::string_view bytes = bytes_of(entry, 2);
    SignatureTensor info{parse_edge(bytes_of(bytes, 1)), data_type_of(integer_of(bytes, 2))};
    for (const std::string_view shape : all_bytes_of(bytes, 3)) info.shape = shape;
    infos[std::string(bytes_of(entry, 1))] = std::move(info);
  }
  return infos;
}

}  // namespace

MetaGraph parse_meta_graph(std::string_view saved_model, const std::vector<std::string>& tags) {
  const std::string_view bytes = meta_graph_tagged(saved_model, tags);
  MetaGraph meta{.graph = parse_graph_def(bytes_of(bytes, kGraph)),
                 .signatures = {},
                 .restore_node = parse_edge(bytes_of(bytes_of(bytes, kSaver), 3)).node,
                 .init_nodes = {}};
  for (const std::string_view entry : all_bytes_of(bytes, kSignature)) {
    const std::string name(bytes_of(entry, 1));
    SignatureDef signature{parse_signature_tensors(all_bytes_of(bytes_of(entry, 2), 1)),
                           parse_signature_tensors(all_bytes_of(bytes_of(entry, 2), 2))};
    if (name == "__saved_model_init_op") {
      for (const auto& [key, info] : signature.outputs) meta.init_nodes.push_back(info.tensor.node);
    } else if (name != "__saved_model_train_op") {
      meta.signatures[name] = std::move(signature);
    }
  }
  for (const std::string_view entry : all_bytes_of(bytes, kCollection)) {
    if (bytes_of(entry, 1) != "saved_model_main_op" && bytes_of(entry, 1) != "legacy_init_op") continue;
    for (const std::string_view name : all_bytes_of(bytes_of(bytes_of(entry, 2), 1), 1)) {
      meta.init_nodes.push_back(parse_edge(name).node);
    }
  }
  return meta;
}

}  // namespace brink::formats::tensorflow
