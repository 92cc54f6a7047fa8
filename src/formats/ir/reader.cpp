#include "formats/ir/reader.h"

#include <algorithm>

#include "formats/ir/read/translator.h"

namespace brink::formats::ir {
namespace {

/// These entries tell how the file was made, which is not true of anything made from it.
bool describes_conversion(std::string_view key) {
  constexpr std::string_view kKeys[] = {"MO_version",      "Runtime_version",       "OpenVINO Runtime",
                                        "legacy_frontend", "conversion_parameters", "optimization"};
  return std::find(std::begin(kKeys), std::end(kKeys), key.substr(0, key.find('/'))) != std::end(kKeys);
}

}  // namespace

bool recognizes(std::string_view bytes) { return has_net_root(bytes); }

Graph read(const MappedFile& xml, const ReadOptions& options) {
  const Document document = parse_document(xml.bytes());
  const WeightsReader weights(weights_path(xml.path()), document);
  Graph graph = NetworkTranslator::read_model(document, weights, options);
  for (const auto& [key, value] : document.metadata) {
    if (!describes_conversion(key)) graph.info.metadata[key] = value;
  }
  return graph;
}

}  // namespace brink::formats::ir
