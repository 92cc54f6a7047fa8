#include "compat/engine/network.h"

#include <algorithm>
#include <filesystem>

#include "base/errors.h"
#include "base/files/folder.h"
#include "brink/onnx_header.h"
#include "brink/placement.h"
#include "compat/engine/ir_file.h"
#include "compat/engine/values.h"
#include "formats/ir/tensors.h"

namespace brink::compat {
namespace {

bool is_renamed(const PortNode& port) { return port.get_names() != std::unordered_set{port.get_name()}; }

Model read_again(Source& source, const Additions& additions, const std::vector<std::string>& outputs) {
  ReadOptions options = additions.read_options();
  options.outputs = outputs;
  return source.read(options);
}

}  // namespace

Network::Network(Source source, Additions additions)
    : name(std::filesystem::path(source.path()).stem()),
      source_(std::move(source)),
      additions_(std::move(additions)),
      as_read_(source_.read(additions_.read_options())) {
  const std::vector<TensorInfo>& outputs = as_read_->outputs();
  const IrFile file(as_read_->format() == "OpenVINO IR" ? source_.text() : "");
  ir_version_ = file.version();
  if (const std::vector<size_t> listed = file.listed_outputs();
      !listed.empty() && std::ranges::max(listed) + 1 == outputs.size()) {
    for (const size_t index : listed) ports_.outputs.add(outputs[index].name);
  } else if (const auto header = onnx_header(*as_read_)) {
    for (const OnnxHeader::Port& port : header->outputs) ports_.outputs.add(port.name);
  }
  adopt(*as_read_);
  for (const Side side : {Side::input, Side::output}) {
    for (const auto& port : ports_[side].nodes()) port->set_layout(file.layout(side, port->get_name()));
  }
}

NodeTable::NodeTable(const NodeTable& other) : map(other) {
  for (auto& [name, node] : *this) node = std::make_shared<ov::Node>(*node);
}

void Network::adopt(Model model) {
  model_ = std::move(model);
  ports_.inputs.follow(model_->inputs());
  ports_.outputs.follow(model_->outputs());
}

void Network::change(Change change) {
  adopt(change(*model_));
  changes_.push_back(std::move(change));
  last_shapes_.reset();
}

void Network::redo(const Model& as_read, std::vector<Change> changes) {
  Model model = as_read;
  for (const Change& change : changes) model = change(model);
  as_read_ = as_read;
  changes_ = std::move(changes);
  adopt(std::move(model));
}

void Network::reshape(Shapes shapes) {
  if (last_shapes_) shapes.insert(last_shapes_->begin(), last_shapes_->end());
  const Change reshape = [shapes](const Model& model) { return model.with_shapes(shapes); };
  if (last_shapes_) {
    // Sizes that an earlier reshape fixed may have been folded into the model.
    std::vector<Change> changes = changes_;
    changes.back() = reshape;
    redo(*as_read_, std::move(changes));
  } else {
    change(reshape);
  }
  last_shapes_ = std::move(shapes);
}

void Network::set_batch(const ov::Dimension& size) {
  Shapes shapes;
  bool is_fixed_in_front = size.is_static();
  for (const auto& port : ports_.inputs.nodes()) {
    ov::PartialShape shape = port->get_partial_shape();
    if (shape.size() == 0) continue;
    const size_t axis = batch_axis(*port);
    is_fixed_in_front &= axis == 0 && shape[0].is_static();
    shape[static_cast<int64_t>(axis)] = size;
    shapes[port->get_name()] = sizes_of(shape);
  }
  if (!is_fixed_in_front) return reshape(std::move(shapes));
  // This also changes the sizes that an exporter wrote into the model.
  change([batch = size.get_length()](const Model& model) { return model.with_preprocessing({.batch = batch}); });
}

size_t Network::add_output(const std::string& tensor) {
  if (const auto known = ports_.outputs.find(tensor)) return *known;
  std::vector<std::string> outputs = outputs_;
  if (outputs.empty()) {
    for (const TensorInfo& info : as_read_->outputs()) outputs.push_back(info.name);
  }
  outputs.push_back(tensor);
  redo(read_again(source_, additions_, outputs), changes_);
  outputs_ = std::move(outputs);
  return ports_.outputs.named(as_read_->outputs().back().name);
}

void Network::extend(const Additions& additions) {
  Additions all = additions_;
  all.merge(additions);
  if (all == additions_) return;
  redo(read_again(source_, all, outputs_), changes_);
  additions_ = std::move(all);
}

void Network::replace_source(Source source) {
  redo(read_again(source, additions_, outputs_), changes_);
  source_ = std::move(source);
}

ov::NodeVector Network::nodes() {
  ov::NodeVector nodes;
  for (const NodePlacement& node : query_placement(*model_).nodes) {
    std::shared_ptr<ov::Node>& known = nodes_[node.name];
    if (!known) known = std::make_shared<ov::Node>(node.name, node.op);
    nodes.push_back(known);
  }
  return nodes;
}

std::map<std::string, std::string> Network::affinity() const {
  std::map<std::string, std::string> devices;
  for (const auto& [node_name, node] : nodes_) {
    const auto device = node->get_rt_info().find("affinity");
    if (device == node->get_rt_info().end() || device->second.as<std::string>().empty()) continue;
    devices[node_name] = device->second.as<std::string>();
  }
  return devices;
}

void Network::save(const std::string& path, bool compress_to_fp16) const {
  const bool is_ir = lower_case(path).ends_with(".xml");
  std::vector<std::pair<Side, const PortNode*>> described;
  for (const Side side : {Side::input, Side::output}) {
    for (const auto& port : ports_[side].nodes()) {
      if (!is_ir && is_renamed(*port)) {
        throw Unsupported("{}: the {} '{}' has other names now, which only IR can keep\n  hint: save it as .xml", path,
                          side, port->get_name());
      }
      if (is_renamed(*port) || !port->get_layout().empty()) described.emplace_back(side, port.get());
    }
  }
  make_folder(std::filesystem::path(path).parent_path());
  model_->save(path, {.compress_to_fp16 = compress_to_fp16, .name = name});
  if (!is_ir || described.empty()) return;
  IrFile file(Source(path, "").text());
  for (const auto& [side, port] : described) file.describe(side, *port);
  file.save(path);
}

Model Network::release() && {
  as_read_.reset();
  return *std::exchange(model_, std::nullopt);
}

size_t batch_axis(const PortNode& port) {
  return port.get_layout().has_name("N") ? axis_in(port.get_layout(), "N", port.get_partial_shape().size()) : 0;
}

void require_weights_beside(const std::string& path, const std::string& weights) {
  const std::string beside = formats::ir::weights_path(path);
  const auto place = [](const std::string& file) { return std::filesystem::absolute(file).lexically_normal(); };
  if (weights.empty() || place(weights) == place(beside)) return;
  throw Unsupported("{}: brink writes the weights beside the model, as {}", weights, beside);
}

}  // namespace brink::compat
