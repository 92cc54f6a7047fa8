#include "compat/inference_engine/old_request.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/errors.h"
#include "compat/engine/values.h"

namespace brink::compat {
namespace {

/// From the order in memory to that in which a TensorDesc lists sizes.
ie::SizeVector listed_sizes(const ov::Shape& shape, ie::Layout layout) {
  const ie::TensorDesc desc(ie::Precision::UNSPECIFIED, shape, layout);
  return permuted<ie::SizeVector>(shape, inverse_permutation(memory_order(desc)));
}

/// A copy of the elements of `source` in the order of `target`, which has the same sizes.
ov::Tensor reordered(const std::byte* elements, const ie::TensorDesc& source, const ie::TensorDesc& target) {
  const ov::Tensor result(type_of(target.getPrecision()), memory_shape(target));
  if (result.get_size() == 0) return result;
  const ov::Shape stored = memory_shape(source);
  const Ints by_listed_axis =
      permuted(row_major_strides(Ints(stored.begin(), stored.end())), inverse_permutation(memory_order(source)));
  const Ints strides = permuted(by_listed_axis, memory_order(target));
  const Ints sizes(result.get_shape().begin(), result.get_shape().end());
  const size_t width = target.getPrecision().size();
  auto* next = static_cast<std::byte*>(result.data());
  Ints index(sizes.size() - 1, 0);
  do {
    const std::byte* row =
        elements + width * std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    for (int64_t i = 0; i < sizes.back(); ++i, next += width)
      std::memcpy(next, row + width * i * strides.back(), width);
  } while (brink::advance(index, std::span(sizes).first(index.size())));
  return result;
}

}  // namespace

OldLoadedNetwork::OldLoadedNetwork(std::shared_ptr<const LoadedNetwork> network, const ie::InputsDataMap& given_inputs,
                                   const ie::OutputsDataMap& given_outputs)
    : loaded(std::move(network)) {
  for (const auto& [name, given] : given_inputs) {
    auto input = std::make_shared<ie::InputInfo>(std::make_shared<ie::Data>(*given->getInputData()));
    input->getPreProcess() = given->getPreProcess();
    inputs[name] = input;
  }
  // An extension that came after the network was read may have told an output's shape.
  for (const auto& port : loaded->ports.outputs.nodes()) {
    const ie::Data& given = *given_outputs.at(port->get_name());
    const ov::Shape shape = port->get_partial_shape().get_min_shape();
    const bool was_unknown = given.getLayout() == ie::ANY && port->get_partial_shape().rank().is_static();
    const ie::Layout layout = was_unknown ? ie::TensorDesc::getLayoutByDims(shape) : given.getLayout();
    outputs[port->get_name()] = std::make_shared<ie::Data>(
        port->get_name(), ie::TensorDesc(given.getPrecision(), listed_sizes(shape, layout), layout));
  }
}

const ie::TensorDesc& OldLoadedNetwork::desc(Side side, size_t index) const {
  const std::string& name = loaded->ports[side][index].get_name();
  return side == Side::input ? inputs.at(name)->getTensorDesc() : outputs.at(name)->getTensorDesc();
}

OldRequest::OldRequest(std::shared_ptr<const OldLoadedNetwork> network)
    : network_(std::move(network)), runner_(network_->loaded) {
  for (const Side side : {Side::input, Side::output}) {
    const PortList& ports = network_->loaded->ports[side];
    for (size_t i = 0; i < ports.size(); ++i) {
      const bool has_size = side == Side::input || ports[i].get_partial_shape().is_static();
      blobs_[side == Side::output].push_back(has_size ? make_blob(network_->desc(side, i)) : nullptr);
    }
  }
}

ie::Blob::Ptr OldRequest::blob(const std::string& name) {
  const auto [side, index] = network_->loaded->find(name);
  const ov::Tensor& tensor = runner_.tensor(side, index);
  if (const ie::Blob::Ptr& blob = blobs_[side == Side::output][index]) return blob;
  const ie::TensorDesc& desc = network_->desc(side, index);
  return make_blob({desc.getPrecision(), listed_sizes(tensor.get_shape(), desc.getLayout()), desc.getLayout()},
                   TensorAccess::view(tensor));
}

ov::Tensor OldRequest::tensor_for(Side side, size_t index, const ie::Blob& blob) const {
  const PortNode& port = network_->loaded->ports[side][index];
  const ie::TensorDesc& own = network_->desc(side, index);
  const ie::TensorDesc& given = blob.getTensorDesc();
  const auto refuse = [&](std::string_view hint) {
    std::ostringstream layouts[2];
    layouts[0] << own.getLayout();
    layouts[1] << given.getLayout();
    return InvalidArgument("the {} '{}' is {}{} in {}, and cannot be {}{} in {}\n  hint: {}", side, port.get_name(),
                           own.getPrecision().name(), own.getDims(), layouts[0].view(), given.getPrecision().name(),
                           given.getDims(), layouts[1].view(), hint);
  };
  if (given.getPrecision() != own.getPrecision()) throw refuse("call setPrecision() before the network is loaded");
  const void* elements = elements_of(blob, port.get_name());

  if (given.getDims().size() == own.getDims().size() && given.getLayout() != ie::ANY) {
    const ie::TensorDesc wanted(own.getPrecision(), given.getDims(), own.getLayout());
    if (port.get_partial_shape().compatible(memory_shape(wanted))) {
      if (memory_order(given) == memory_order(own)) return {port.get_element_type(), memory_shape(wanted), elements};
      if (side == Side::input) return reordered(static_cast<const std::byte*>(elements), given, wanted);
      throw refuse("call setLayout() before the network is loaded");
    }
  }
  // OpenVINO compared no more than the number of elements.
  if (ov::shape_size(given.getDims()) == ov::shape_size(own.getDims())) {
    return {port.get_element_type(), memory_shape(own), elements};
  }
  if (given.getLayout() == ie::ANY && port.get_partial_shape().compatible(ov::Shape(given.getDims()))) {
    return {port.get_element_type(), given.getDims(), elements};
  }
  throw refuse("reshape() the network, or call setResizeAlgorithm(), before it is loaded");
}

void OldRequest::set_blob(const std::string& name, const ie::Blob::Ptr& blob) {
  const auto [side, index] = network_->loaded->find(name);
  if (!blob) throw InvalidArgument("the blob for '{}' is null", name);
  if (!blobs_[side == Side::output][index]) {
    throw Unsupported("the size of the output '{}' depends on the data\n  hint: call GetBlob() after each inference",
                      name);
  }
  runner_.set_tensor(side, index, tensor_for(side, index, *blob));
  blobs_[side == Side::output][index] = blob;
}

void OldRequest::bind_blobs() {
  runner_.require_idle();
  for (const Side side : {Side::input, Side::output}) {
    const std::vector<ie::Blob::Ptr>& blobs = blobs_[side == Side::output];
    for (size_t i = 0; i < blobs.size(); ++i) {
      if (blobs[i]) runner_.set_tensor(side, i, tensor_for(side, i, *blobs[i]));
    }
  }
  has_started = true;
}

}  // namespace brink::compat
