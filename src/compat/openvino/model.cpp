#include <algorithm>

#include "compat/engine/errors.h"
#include "compat/engine/steps.h"
#include "compat/engine/values.h"
#include "openvino/pass/manager.hpp"

namespace ov {
namespace {

using brink::compat::in_new_api;
using brink::compat::Network;
using brink::compat::PortList;
using brink::compat::required;

size_t position_in(const PortList& ports) {
  return in_new_api([&] { return ports.only(); });
}

size_t position_in(const PortList& ports, size_t index) {
  return in_new_api([&] { return ports.at(index); });
}

size_t position_in(const PortList& ports, const std::string& name) {
  return in_new_api([&] { return ports.named(name); });
}

size_t position_in(const PortList& ports, const Output<Node>& port) {
  return in_new_api([&] { return ports.same_as(port.get_tensor()); });
}

template <class... Key>
Output<const Node> port_in(const PortList& ports, const Key&... key) {
  return ports.nodes()[position_in(ports, key...)];
}

template <class Key>
void reshape_by(Network& network, const std::map<Key, PartialShape>& shapes) {
  in_new_api([&] {
    const PortList& inputs = network.ports().inputs;
    Network::Shapes named;
    for (const auto& [key, shape] : shapes)
      named[inputs[position_in(inputs, key)].get_name()] = brink::compat::sizes_of(shape);
    network.reshape(std::move(named));
  });
}

/// OpenVINO puts ONNX's metadata in a group.
std::map<std::string, std::string> rt_info_of(const brink::Model& model) {
  std::map<std::string, std::string> entries;
  for (const auto& [key, value] : model.metadata())
    entries[(model.format() == "ONNX" ? "framework/" : "") + key] = value;
  return entries;
}

}  // namespace

Model::Model(Network network) : network_(std::make_unique<Network>(std::move(network))) {}
Model::~Model() = default;
std::shared_ptr<Model> Model::clone() const { return std::make_shared<Model>(*network_); }

const std::string& Model::get_friendly_name() const { return network_->name; }
void Model::set_friendly_name(const std::string& name) { network_->name = name; }
const ParameterVector& Model::get_parameters() const { return network_->ports().inputs.nodes(); }
const ResultVector& Model::get_results() const { return network_->ports().outputs.nodes(); }

bool Model::is_dynamic() const {
  const auto is_open = [](const auto& port) { return port->get_partial_shape().is_dynamic(); };
  return std::ranges::any_of(get_parameters(), is_open) || std::ranges::any_of(get_results(), is_open);
}

Output<const Node> Model::input() const { return port_in(network_->ports().inputs); }
Output<const Node> Model::input(size_t index) const { return port_in(network_->ports().inputs, index); }
Output<const Node> Model::input(const std::string& name) const { return port_in(network_->ports().inputs, name); }
Output<const Node> Model::output() const { return port_in(network_->ports().outputs); }
Output<const Node> Model::output(size_t index) const { return port_in(network_->ports().outputs, index); }
Output<const Node> Model::output(const std::string& name) const { return port_in(network_->ports().outputs, name); }

void Model::reshape(const PartialShape& shape) {
  reshape_by<size_t>(*network_, {{position_in(network_->ports().inputs), shape}});
}

void Model::reshape(const std::map<size_t, PartialShape>& shapes) { reshape_by(*network_, shapes); }
void Model::reshape(const std::map<std::string, PartialShape>& shapes) { reshape_by(*network_, shapes); }
void Model::reshape(const std::map<Output<Node>, PartialShape>& shapes) { reshape_by(*network_, shapes); }

Output<Node> Model::add_output(const std::string& tensor_name) {
  return output(in_new_api([&] { return network_->add_output(tensor_name); }));
}

Output<Node> Model::add_output(const std::string& node_name, size_t port) {
  return add_output(brink::format("{}:{}", node_name, port));
}

NodeVector Model::get_ordered_ops() const {
  return in_new_api([&] { return network_->nodes(); });
}

bool Model::has_metadata(std::initializer_list<std::string> path) const {
  const std::string key = brink::join(path, "/");
  return std::ranges::any_of(rt_info_of(network_->model()), [&](const auto& entry) {
    return entry.first == key || entry.first.starts_with(key + "/");
  });
}

Any Model::metadata(std::initializer_list<std::string> path) const {
  const std::string key = brink::join(path, "/");
  const std::map<std::string, std::string> entries = rt_info_of(network_->model());
  const auto found = entries.find(key);
  if (found == entries.end()) throw Exception(brink::format("the model has no rt_info '{}'", key));
  return found->second;
}

Dimension get_batch(const std::shared_ptr<const Model>& model) {
  const detail::PortNode& port = required(model, "model").input(0).get_tensor();
  return in_new_api([&] { return port.get_partial_shape()[static_cast<int64_t>(brink::compat::batch_axis(port))]; });
}

void set_batch(const std::shared_ptr<Model>& model, Dimension size) {
  in_new_api([&] { network_of(required(model, "model")).set_batch(size); });
}

void save_model(const std::shared_ptr<const Model>& model, const std::filesystem::path& path, bool compress_to_fp16) {
  in_new_api([&] { network_of(required(model, "model")).save(path, compress_to_fp16); });
}

void serialize(const std::shared_ptr<const Model>& model, const std::filesystem::path& xml_path,
               const std::filesystem::path& bin_path) {
  in_new_api([&] { brink::compat::require_weights_beside(xml_path, bin_path); });
  save_model(model, xml_path, false);
}

bool pass::MakeStateful::run_on_model(const std::shared_ptr<Model>& model) {
  Network& network = network_of(required(model, "model"));
  const brink::compat::PortLists& ports = network.ports();
  std::vector<brink::StatePair> pairs;
  for (const auto& [read, write] : pairs_) {
    pairs.push_back({ports.inputs[position_in(ports.inputs, read)].get_name(),
                     ports.outputs[position_in(ports.outputs, write)].get_name(), read + write});
  }
  in_new_api([&] { network.change([pairs](const brink::Model& plain) { return plain.with_state(pairs); }); });
  return true;
}

bool pass::LowLatency2::run_on_model(const std::shared_ptr<Model>& model) {
  in_new_api([&] {
    network_of(required(model, "model")).change([from_zeros = starts_from_zeros_](const brink::Model& plain) {
      return plain.with_recurrent_state(from_zeros);
    });
  });
  return true;
}

preprocess::PrePostProcessor::PrePostProcessor(const std::shared_ptr<Model>& model) : model_(model) {
  required(model, "model");
}

std::shared_ptr<Model> preprocess::PrePostProcessor::build() {
  brink::compat::StepsByPort inputs;
  brink::compat::StepsByPort outputs;
  for (const auto& [name, info] : inputs_) inputs[name] = *info.port_;
  for (const auto& [name, info] : outputs_) outputs[name] = *info.port_;
  in_new_api([&] { add_steps(network_of(*model_), std::move(inputs), std::move(outputs)); });
  for (auto& [name, info] : inputs_) *info.port_ = {};
  for (auto& [name, info] : outputs_) *info.port_ = {};
  return model_;
}

}  // namespace ov
