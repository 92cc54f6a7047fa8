#pragma once

#include <mutex>

#include "compat/engine/network.h"
#include "compat/inference_engine/blobs.h"
#include "cpp/ie_cnn_network.h"

namespace brink::compat {

/// A model as the API of 2019 to 2021 shows it. python/brink/openvino/_network.py does the same.
class OldNetwork {
 public:
  OldNetwork(Source source, Additions additions);

  const Network& network() const { return network_; }
  const ie::InputsDataMap& inputs() const { return inputs_; }
  const ie::OutputsDataMap& outputs() const { return outputs_; }
  /// Calls `change`, and then describes the ports anew. They keep their precisions and layouts.
  void update(const std::function<void(Network&)>& change);
  void set_batch(size_t size);
  /// Adds the precisions, layouts and preprocessing that the program has asked for to a copy of the network.
  void prepare(Network& copy) const;
  const std::map<std::string, ie::CNNLayerPtr>& layers();

 private:
  Network network_;
  /// The inputs whose batch the file leaves open.
  std::vector<std::string> unbatched_;
  ie::InputsDataMap inputs_;
  ie::OutputsDataMap outputs_;
  std::once_flag has_layers_;
  std::map<std::string, ie::CNNLayerPtr> layers_;
};

}  // namespace brink::compat
