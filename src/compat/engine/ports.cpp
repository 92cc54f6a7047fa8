#include "compat/engine/ports.h"

#include <algorithm>

#include "base/errors.h"
#include "compat/engine/values.h"

namespace brink::compat {

std::string to_string(Side side) { return side == Side::input ? "input" : "output"; }

void PortAccess::describe(PortNode& port, const TensorInfo& info) {
  port.element_type_ = ov_type(info.type);
  port.partial_shape_ = ov_shape(info);
  port.shape_ = port.partial_shape_.get_min_shape();
}

PortList::PortList(const PortList& other) : side_(other.side_) {
  for (const auto& node : other.nodes_) nodes_.push_back(std::make_shared<PortNode>(*node));
}

void PortList::refuse(const std::string& problem) const {
  std::vector<std::string> names;
  for (const auto& node : nodes_) names.insert(names.end(), node->get_names().begin(), node->get_names().end());
  throw InvalidArgument("{}: it has {}", problem, names.empty() ? "none" : quoted_list(names));
}

size_t PortList::only() const {
  if (size() != 1) refuse(format("say which of the model's {}s is meant", side_));
  return 0;
}

size_t PortList::at(size_t index) const {
  if (index >= size()) refuse(format("the model has no {} {}", side_, index));
  return index;
}

std::optional<size_t> PortList::find(const std::string& name) const {
  for (size_t index = 0; index < size(); ++index) {
    if (nodes_[index]->get_names().contains(name)) return index;
  }
  return name.ends_with(":0") ? find(name.substr(0, name.size() - 2)) : std::nullopt;
}

size_t PortList::named(const std::string& name) const {
  const auto index = find(name);
  if (!index) refuse(format("the model has no {} '{}'", side_, name));
  return *index;
}

size_t PortList::same_as(const PortNode& port) const {
  auto found = std::ranges::find(nodes_, &port, &std::shared_ptr<PortNode>::get);
  if (found == nodes_.end()) found = std::ranges::find(nodes_, port.get_name(), &PortNode::get_name);
  if (found == nodes_.end()) refuse(format("the model has no {} '{}'", side_, port.get_name()));
  return found - nodes_.begin();
}

void PortList::add(const std::string& name) {
  nodes_.push_back(std::make_shared<PortNode>(name, side_ == Side::input ? "Parameter" : "Result"));
}

void PortList::follow(const std::vector<TensorInfo>& infos) {
  std::erase_if(nodes_,
                [&](const auto& node) { return !std::ranges::count(infos, node->get_name(), &TensorInfo::name); });
  for (const TensorInfo& info : infos) {
    if (std::ranges::count(nodes_, info.name, &PortNode::get_name) == 0) add(info.name);
    for (const auto& node : nodes_) {
      if (node->get_name() == info.name) PortAccess::describe(*node, info);
    }
  }
}

}  // namespace brink::compat

namespace ov {

const Shape& detail::PortNode::get_shape() const {
  if (partial_shape_.is_dynamic()) partial_shape_.to_shape();
  return shape_;
}

const std::string& detail::PortNode::get_any_name() const {
  if (names_.empty()) throw Exception(brink::format("the port '{}' has been left without a name", get_name()));
  return *std::ranges::min_element(names_);
}

}  // namespace ov
