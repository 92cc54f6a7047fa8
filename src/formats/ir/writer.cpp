#include "formats/ir/writer.h"

#include "base/files/model_pair.h"
#include "formats/ir/tensors.h"
#include "formats/ir/write/network_writer.h"

namespace brink::formats::ir {
namespace {

void place_weights(Layers& layers, WeightsWriter& weights) {
  for (Layer& layer : layers) {
    if (layer.constant) {
      const bool has_4_bits = !layer.outputs.empty() && layer.outputs[0].has_4_bits;
      layer.data = weights.place(layer.constant, has_4_bits ? &layer.outputs[0] : nullptr);
    }
    place_weights(layer.blobs, weights);
    for (Subnetwork& body : layer.bodies) place_weights(body.layers, weights);
  }
}

}  // namespace

void write(const Graph& graph, const std::string& xml_path, const Target& target) {
  if (weights_path(xml_path) == xml_path) throw InvalidArgument("the XML and its weights would have the same name");
  std::vector<ops::UnsupportedNode> refused;
  Document document{.name = graph.info.name,
                    .version = target.ir_version,
                    .layers = NetworkWriter::write_model(graph, target, refused),
                    .metadata = graph.info.metadata};
  ops::refuse(refused);

  WeightsWriter weights;
  place_weights(document.layers, weights);
  document.weights_stamp = weights.stamp();

  require_pair(weights_path(xml_path), xml_path);
  OutputFile xml(xml_path);
  OutputFile bin(weights_path(xml_path));
  print_document(document, xml);
  weights.write(bin);
  commit_together(bin, xml);
}

}  // namespace brink::formats::ir
