#include <algorithm>

#include "compat/engine/errors.h"
#include "compat/inference_engine/old_network.h"

namespace InferenceEngine {
namespace {

using brink::compat::in_old_api;
using brink::compat::Network;
using brink::compat::OldNetwork;
using brink::compat::Source;

template <class T>
std::vector<T> numbers_in(const CNNLayer& layer, const char* key) {
  const std::string text = layer.GetParamAsString(key);
  std::vector<T> numbers;
  if (text.empty()) return numbers;
  for (const std::string& word : brink::split(text, ',')) {
    const std::optional<double> number = brink::parse_real(word);
    if (!number || *number < std::numeric_limits<T>::lowest() || *number > std::numeric_limits<T>::max()) {
      throw Exception(
          brink::format("layer '{}': {}=\"{}\" is not the number that is asked for", layer.name, key, text));
    }
    numbers.push_back(static_cast<T>(*number));
  }
  return numbers;
}

template <class T>
T number_in(const CNNLayer& layer, const char* key, std::optional<T> fallback) {
  if (fallback && layer.GetParamAsString(key, "").empty()) return *fallback;
  const std::vector<T> numbers = numbers_in<T>(layer, key);
  if (numbers.empty()) throw Exception(brink::format("layer '{}': its parameter '{}' is empty", layer.name, key));
  return numbers.front();
}

void update(const CNNNetwork& network, const std::function<void(Network&)>& change) {
  in_old_api([&] { network_of(network).update(change); });
}

}  // namespace

std::string CNNLayer::GetParamAsString(const char* key, const char* fallback) const {
  if (const auto found = params.find(key); found != params.end()) return found->second;
  if (fallback == nullptr) throw Exception(brink::format("layer '{}' has no parameter '{}'", name, key));
  return fallback;
}

int CNNLayer::GetParamAsInt(const char* key, std::optional<int> fallback) const {
  return number_in(*this, key, fallback);
}
unsigned CNNLayer::GetParamAsUInt(const char* key, std::optional<unsigned> fallback) const {
  return number_in(*this, key, fallback);
}
float CNNLayer::GetParamAsFloat(const char* key, std::optional<float> fallback) const {
  return number_in(*this, key, fallback);
}
std::vector<int> CNNLayer::GetParamAsInts(const char* key) const { return numbers_in<int>(*this, key); }
std::vector<float> CNNLayer::GetParamAsFloats(const char* key) const { return numbers_in<float>(*this, key); }

OldNetwork& network_of(const CNNNetwork& network) { return brink::compat::required(network.network_, "network"); }

const std::string& CNNNetwork::getName() const { return network_of(*this).network().name; }
InputsDataMap CNNNetwork::getInputsInfo() const { return network_of(*this).inputs(); }
OutputsDataMap CNNNetwork::getOutputsInfo() const { return network_of(*this).outputs(); }

size_t CNNNetwork::layerCount() const {
  return in_old_api([&] { return network_of(*this).layers().size(); });
}

CNNLayerPtr CNNNetwork::getLayerByName(const char* name) const {
  return in_old_api([&] {
    const auto& layers = network_of(*this).layers();
    if (!layers.contains(name)) throw brink::InvalidArgument("the network has no layer '{}'", name);
    return layers.at(name);
  });
}

ICNNNetwork::InputShapes CNNNetwork::getInputShapes() const {
  ICNNNetwork::InputShapes shapes;
  for (const auto& [name, input] : getInputsInfo()) shapes[name] = input->getTensorDesc().getDims();
  return shapes;
}

void CNNNetwork::reshape(const ICNNNetwork::InputShapes& shapes) {
  update(*this, [&](Network& network) {
    const brink::compat::PortList& inputs = network.ports().inputs;
    Network::Shapes named;
    for (const auto& [name, dims] : shapes) {
      // An open size is shown as 0, and so it stays open.
      auto& sizes = named[inputs[inputs.named(name)].get_name()] = {dims.begin(), dims.end()};
      std::ranges::replace(sizes, 0, -1);
    }
    network.reshape(std::move(named));
  });
}

size_t CNNNetwork::getBatchSize() const {
  for (const auto& port : network_of(*this).network().ports().inputs.nodes()) {
    const ov::PartialShape& shape = port->get_partial_shape();
    // C and CHW have no batch.
    if ((shape.size() == 2 || shape.size() > 3) && shape[0].is_static()) return shape[0].get_length();
  }
  return 1;
}

void CNNNetwork::setBatchSize(size_t size) {
  if (size != getBatchSize()) in_old_api([&] { network_of(*this).set_batch(size); });
}

void CNNNetwork::addOutput(const std::string& layer, size_t port) {
  update(*this, [&](Network& network) { network.add_output(port == 0 ? layer : brink::format("{}:{}", layer, port)); });
}

void CNNNetwork::serialize(const std::string& xml_path, const std::string& bin_path) const {
  in_old_api([&] {
    brink::compat::require_weights_beside(xml_path, bin_path);
    network_of(*this).network().save(xml_path, false);
  });
}

void LowLatency(CNNNetwork& network) { lowLatency2(network, false); }

void lowLatency2(CNNNetwork& network, bool use_const_initializer) {
  update(network, [=](Network& stateless) {
    stateless.change([=](const brink::Model& model) { return model.with_recurrent_state(use_const_initializer); });
  });
}

struct CNNNetReader::Impl {
  /// What the reader was given so far.
  const Source& given() const {
    if (!source) throw Exception("the reader has no network yet\n  hint: call ReadNetwork() first");
    return *source;
  }

  /// Programs may change the network before they name its weights, so it has to stay the same one.
  void set_source(const Source& other) {
    if (network) network->update([&](Network& read) { read.replace_source(other); });
    source = other;
  }

  std::optional<Source> source;
  std::shared_ptr<OldNetwork> network;
};

CNNNetReader::CNNNetReader() : impl_(std::make_shared<Impl>()) {}

void CNNNetReader::ReadNetwork(const std::string& path) { *impl_ = {Source(path, "")}; }

void CNNNetReader::ReadNetwork(const void* content, size_t size) {
  *impl_ = {Source::in_memory({static_cast<const char*>(content), size}, "")};
}

void CNNNetReader::ReadWeights(const std::string& path) {
  in_old_api([&] { impl_->set_source(impl_->given().with_weights_file(path)); });
}

void CNNNetReader::SetWeights(const TBlob<std::uint8_t>::Ptr& weights) {
  in_old_api([&] { impl_->set_source(impl_->given().with_weights(brink::compat::bytes_of(weights))); });
}

CNNNetwork CNNNetReader::getNetwork() {
  if (!impl_->network) {
    impl_->network =
        in_old_api([&] { return std::make_shared<OldNetwork>(impl_->given(), brink::compat::Additions()); });
  }
  return CNNNetwork(impl_->network);
}

}  // namespace InferenceEngine
