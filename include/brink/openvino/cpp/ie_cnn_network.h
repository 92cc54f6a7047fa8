#pragma once

#include <optional>

#include "ie_input_info.hpp"

namespace brink::compat {
class OldNetwork;
}

namespace InferenceEngine {

/// A layer as an IR file has it, for the programs that read a detector's settings from there.
class CNNLayer {
 public:
  using Ptr = std::shared_ptr<CNNLayer>;

  const std::string name;
  const std::string type;
  const std::map<std::string, std::string> params;

  bool CheckParamPresence(const char* key) const { return params.count(key) > 0; }
  /// Without a fallback, these throw if the layer has no such parameter.
  std::string GetParamAsString(const char* key, const char* fallback = nullptr) const;
  int GetParamAsInt(const char* key, std::optional<int> fallback = {}) const;
  unsigned GetParamAsUInt(const char* key, std::optional<unsigned> fallback = {}) const;
  float GetParamAsFloat(const char* key, std::optional<float> fallback = {}) const;
  std::vector<int> GetParamAsInts(const char* key) const;
  std::vector<float> GetParamAsFloats(const char* key) const;
};

using CNNLayerPtr = CNNLayer::Ptr;

struct ICNNNetwork {
  using InputShapes = std::map<std::string, SizeVector>;
};

/// A model as those years show it: an open batch is 1, pictures are NCHW, and ports are sorted by name. Copies are the
/// same network.
class CNNNetwork {
 public:
  CNNNetwork() = default;
  explicit CNNNetwork(std::shared_ptr<::brink::compat::OldNetwork> network) : network_(std::move(network)) {}

  const std::string& getName() const;
  InputsDataMap getInputsInfo() const;
  OutputsDataMap getOutputsInfo() const;
  std::size_t layerCount() const;
  CNNLayerPtr getLayerByName(const char* name) const;

  ICNNNetwork::InputShapes getInputShapes() const;
  void reshape(const ICNNNetwork::InputShapes& shapes);
  std::size_t getBatchSize() const;
  void setBatchSize(std::size_t size);
  void addOutput(const std::string& layer, std::size_t port = 0);
  void serialize(const std::string& xml_path, const std::string& bin_path = {}) const;

 private:
  friend ::brink::compat::OldNetwork& network_of(const CNNNetwork& network);

  std::shared_ptr<::brink::compat::OldNetwork> network_;
};

/// Every LSTM, GRU, RNN and loop goes on where the last inference left off, from the network's own initial values.
void LowLatency(CNNNetwork& network);
/// The same, and by default from zeros.
void lowLatency2(CNNNetwork& network, bool use_const_initializer = true);

/// How a network was read until 2020. Copies are the same reader.
class CNNNetReader {
 public:
  CNNNetReader();

  void ReadNetwork(const std::string& path);
  void ReadNetwork(const void* content, std::size_t size);
  void ReadWeights(const std::string& path);
  void SetWeights(const TBlob<std::uint8_t>::Ptr& weights);
  /// The first call reads the network. Without weights, it takes the .bin beside the file.
  CNNNetwork getNetwork();
  std::string getName() { return getNetwork().getName(); }

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace InferenceEngine
