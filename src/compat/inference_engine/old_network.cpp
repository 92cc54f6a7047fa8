#include "compat/inference_engine/old_network.h"

#include <algorithm>

#include "base/errors.h"
#include "brink/channels.h"
#include "compat/engine/ir_file.h"
#include "compat/engine/steps.h"
#include "compat/engine/values.h"

namespace brink::compat {
namespace {

/// A frozen graph may not even give its input's rank. It is a picture if a layer takes it for one.
Model with_a_rank(const Model& model) {
  if (model.inputs().size() != 1 || model.inputs()[0].shape) return model;
  try {
    Model ranked = model.with_shapes({{model.inputs()[0].name, {-1, -1, -1, -1}}});
    return channel_orders(ranked).inputs[0] == ChannelOrder::unknown ? model : ranked;
  } catch (const Error&) {
    return model;
  }
}

/// For each picture, what its layout says, or else the layer next to it.
std::vector<std::pair<PortNode*, ChannelOrder>> pictures(const Network& network, Side side,
                                                         const ChannelOrders& orders) {
  std::vector<std::pair<PortNode*, ChannelOrder>> found;
  const std::vector<TensorInfo>& infos = side == Side::input ? network.model().inputs() : network.model().outputs();
  for (size_t i = 0; i < infos.size(); ++i) {
    PortNode& port = network.ports()[side][network.ports()[side].named(infos[i].name)];
    if (port.get_partial_shape().size() != 4 && port.get_partial_shape().size() != 5) continue;
    ChannelOrder order = (side == Side::input ? orders.inputs : orders.outputs)[i];
    if (port.get_layout().has_name("C")) {
      order = axes_of(port.get_layout()).back() == "C" ? ChannelOrder::last : ChannelOrder::first;
    }
    found.emplace_back(&port, order);
  }
  return found;
}

/// As the converter of those years did to a channels-last model: to each of its pictures, in and out.
void put_channels_first(Network& network) {
  network.change(with_a_rank);
  const ChannelOrders orders = channel_orders(network.model());
  StepsByPort steps[2];
  std::optional<bool> is_last;
  for (const Side side : {Side::input, Side::output}) {
    const auto found = pictures(network, side, orders);
    const auto has = [&](ChannelOrder order) {
      return std::ranges::any_of(found, [&](const auto& picture) { return picture.second == order; });
    };
    if (!is_last && (has(ChannelOrder::first) || has(ChannelOrder::last))) is_last = has(ChannelOrder::last);
    for (const auto& [port, order] : found) {
      if (order == ChannelOrder::first) continue;
      const bool is_flat = port->get_partial_shape().size() == 4;
      steps[side == Side::output][port->get_name()] = {.layout = is_flat ? "NCHW" : "NCDHW",
                                                       .model_layout = is_flat ? "NHWC" : "NDHWC"};
    }
  }
  if (is_last.value_or(network.ir_version() == 0)) add_steps(network, steps[0], steps[1]);
}

/// Programs cast a blob's memory to the type that they expect, so these defaults have to be OpenVINO's.
ie::Precision default_precision(Side side, const ov::element::Type& type) {
  if (side == Side::input) return precision_of(type == ov::element::f16 ? ov::element::f32 : type);
  return type == ov::element::i64 || type == ov::element::i32 ? ie::Precision::I32 : ie::Precision::FP32;
}

/// Updates `data`, or makes it if it is null.
void describe(Side side, const PortNode& port, ie::DataPtr& data) {
  const ie::SizeVector dims = port.get_partial_shape().get_min_shape();
  const ie::Layout plain =
      port.get_partial_shape().rank().is_static() ? ie::TensorDesc::getLayoutByDims(dims) : ie::ANY;
  const bool keeps_layout = data && data->getDims().size() == dims.size();
  const ie::Data described(port.get_name(),
                           {data ? data->getPrecision() : default_precision(side, port.get_element_type()), dims,
                            keeps_layout ? data->getLayout() : plain});
  if (!data) data = std::make_shared<ie::Data>(described);
  *data = described;
}

/// `port` may know more of its shape by now than `data` does.
PortSteps steps_for(const PortNode& port, const ie::Data& data) {
  const ie::SizeVector dims = port.get_partial_shape().get_min_shape();
  return {.type = type_of(data.getPrecision()),
          .layout = memory_layout({data.getPrecision(), dims, data.getLayout()}),
          .model_layout = memory_layout({data.getPrecision(), dims, ie::ANY})};
}

void add_preprocessing(const ie::PreProcessInfo& info, PortSteps& port) {
  if (info.getResizeAlgorithm() != ie::NO_RESIZE) {
    port.picture = ov::PartialShape::dynamic(2);
    port.steps.emplace_back(PortSteps::Resize{ov::preprocess::ResizeAlgorithm::RESIZE_LINEAR});
  }
  if (info.getColorFormat() == ie::RGB) port.steps.emplace_back(PortSteps::ReverseChannels{});
  if (info.getMeanVariant() != ie::MEAN_VALUE || info.getNumberOfChannels() == 0) return;
  PortSteps::Mean mean;
  PortSteps::Scale scale;
  for (size_t channel = 0; channel < info.getNumberOfChannels(); ++channel) {
    mean.values.push_back(info[channel]->meanValue);
    scale.values.push_back(info[channel]->stdScale);
  }
  port.steps.emplace_back(mean);
  port.steps.emplace_back(scale);
}

}  // namespace

OldNetwork::OldNetwork(Source source, Additions additions) : network_(std::move(source), std::move(additions)) {
  // IR before version 11 has been transposed already.
  const bool is_as_then =
      network_.model().format() == "ONNX" || (network_.ir_version() > 0 && network_.ir_version() < 11);
  if (!is_as_then) put_channels_first(network_);
  for (const auto& port : network_.ports().inputs.nodes()) {
    const ov::PartialShape& shape = port->get_partial_shape();
    if (shape.size() > 0 && shape[0].is_dynamic()) unbatched_.push_back(port->get_name());
  }
  unbatched_.empty() ? update([](Network&) {}) : set_batch(1);
}

void OldNetwork::update(const std::function<void(Network&)>& change) {
  change(network_);
  ie::InputsDataMap inputs;
  ie::OutputsDataMap outputs;
  for (const auto& port : network_.ports().inputs.nodes()) {
    const ie::InputInfo::Ptr known = inputs_[port->get_name()];
    ie::DataPtr data = known ? known->getInputData() : nullptr;
    describe(Side::input, *port, data);
    inputs[port->get_name()] = known ? known : std::make_shared<ie::InputInfo>(data);
  }
  for (const auto& port : network_.ports().outputs.nodes()) {
    describe(Side::output, *port, outputs[port->get_name()] = outputs_[port->get_name()]);
  }
  inputs_ = std::move(inputs);
  outputs_ = std::move(outputs);
}

void OldNetwork::set_batch(size_t size) {
  const auto batch = static_cast<int64_t>(size);
  if (batch < 1) throw InvalidArgument("the batch size must be at least 1, not {}", batch);
  update([&](Network& network) {
    if (unbatched_.empty()) return network.set_batch(batch);
    Network::Shapes shapes;
    for (const auto& port : network.ports().inputs.nodes()) {
      if (std::ranges::count(unbatched_, port->get_name()) == 0) continue;
      (shapes[port->get_name()] = sizes_of(port->get_partial_shape())).at(0) = batch;
    }
    network.reshape(std::move(shapes));
  });
}

void OldNetwork::prepare(Network& copy) const {
  StepsByPort inputs;
  StepsByPort outputs;
  for (const auto& port : copy.ports().inputs.nodes()) {
    const ie::InputInfo& info = *inputs_.at(port->get_name());
    add_preprocessing(info.getPreProcess(), inputs[port->get_name()] = steps_for(*port, *info.getInputData()));
  }
  for (const auto& port : copy.ports().outputs.nodes()) {
    outputs[port->get_name()] = steps_for(*port, *outputs_.at(port->get_name()));
  }
  add_steps(copy, std::move(inputs), std::move(outputs));
}

const std::map<std::string, ie::CNNLayerPtr>& OldNetwork::layers() {
  std::call_once(has_layers_, [&] {
    std::map<std::string, IrFile::Layer> found =
        IrFile(network_.ir_version() > 0 ? network_.source().text() : "").layers();
    if (found.empty()) {
      for (const auto& node : network_.nodes()) found[node->get_name()] = {node->get_type_name()};
    }
    for (const auto& [name, layer] : found) {
      layers_[name] = std::make_shared<ie::CNNLayer>(ie::CNNLayer{name, layer.type, layer.attributes});
    }
  });
  return layers_;
}

}  // namespace brink::compat
