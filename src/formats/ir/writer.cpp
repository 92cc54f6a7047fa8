#include "formats/ir/writer.h"

#include <csignal>

#include "formats/ir/weights.h"
#include "formats/ir/write/network_writer.h"

namespace brink::formats::ir {
namespace {

void place_weights(Layers& layers, WeightsWriter& weights) {
  for (Layer& layer : layers) {
    if (layer.constant) layer.data = weights.place(layer.constant);
    place_weights(layer.blobs, weights);
    for (Subnetwork& body : layer.bodies) place_weights(body.layers, weights);
  }
}

/// Makes Ctrl-C and the like wait while it lives.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace

void write(const Graph& graph, const std::string& xml_path) {
  if (weights_path(xml_path) == xml_path) throw InvalidArgument("the XML and its weights would have the same name");
  std::vector<ops::UnsupportedNode> refused;
  Document document{
      .name = graph.info.name, .layers = NetworkWriter::write_model(graph, refused), .metadata = graph.info.metadata};
  ops::refuse(refused);

  WeightsWriter weights;
  place_weights(document.layers, weights);
  document.weights_stamp = weights.stamp();

  OutputFile xml(xml_path);
  OutputFile bin(weights_path(xml_path));
  print_document(document, xml);
  weights.write(bin);
  xml.finish();
  bin.finish();
  const SignalsHeld held;
  bin.commit();
  xml.commit();
}

}  // namespace brink::formats::ir
