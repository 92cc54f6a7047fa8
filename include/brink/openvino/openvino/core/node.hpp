#pragma once

#include <memory>
#include <unordered_set>

#include "openvino/core/any.hpp"
#include "openvino/core/layout.hpp"
#include "openvino/core/shape.hpp"
#include "openvino/core/type/element_type.hpp"

namespace brink::compat {
struct PortAccess;
}

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace ov {

/// A node of the source model, in its format's words. get_rt_info()["affinity"] places it under HETERO.
class Node {
 public:
  Node(std::string name, std::string type) : name_(std::move(name)), type_(std::move(type)) {}

  const std::string& get_friendly_name() const { return name_; }
  const std::string& get_name() const { return name_; }
  const char* get_type_name() const { return type_.c_str(); }
  RTMap& get_rt_info() { return info_; }
  const RTMap& get_rt_info() const { return info_; }

 private:
  std::string name_;
  std::string type_;
  RTMap info_;
};

using NodeVector = std::vector<std::shared_ptr<Node>>;

namespace detail {

/// The Parameter or Result at a port, and its tensor. It follows changes to its model.
class PortNode : public Node {
 public:
  using Node::Node;

  const element::Type& get_element_type() const { return element_type_; }
  const PartialShape& get_partial_shape() const { return partial_shape_; }
  /// Throws if a size is open.
  const Shape& get_shape() const;
  const Layout& get_layout() const { return layout_; }
  void set_layout(const Layout& layout) { layout_ = layout; }

  const std::unordered_set<std::string>& get_names() const { return names_; }
  /// The first in the alphabet.
  const std::string& get_any_name() const;
  void set_names(const std::unordered_set<std::string>& names) { names_ = names; }
  void add_names(const std::unordered_set<std::string>& names) { names_.insert(names.begin(), names.end()); }

 private:
  friend struct ::brink::compat::PortAccess;

  element::Type element_type_;
  PartialShape partial_shape_;
  Shape shape_;
  Layout layout_;
  std::unordered_set<std::string> names_{get_name()};
};

}  // namespace detail

namespace op::v0 {
using Parameter = detail::PortNode;
using Result = detail::PortNode;
}  // namespace op::v0

using ParameterVector = std::vector<std::shared_ptr<op::v0::Parameter>>;
using ResultVector = std::vector<std::shared_ptr<op::v0::Result>>;

/// An input or an output of a model. It also stands for the same port of the compiled model.
template <class NodeType>
class Output {
 public:
  Output() = default;
  Output(std::shared_ptr<detail::PortNode> node) : node_(std::move(node)) {}
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, NodeType*>>>
  Output(const Output<Other>& other) : node_(other.get_node_shared_ptr()) {}

  detail::PortNode* get_node() const { return node_.get(); }
  const std::shared_ptr<detail::PortNode>& get_node_shared_ptr() const { return node_; }
  detail::PortNode& get_tensor() const {
    if (!node_) detail::fail("the port is empty\n  hint: take it from a model's input() or output()");
    return *node_;
  }
  /// Among the outputs of its node, which has just one.
  std::size_t get_index() const { return 0; }

  const element::Type& get_element_type() const { return get_tensor().get_element_type(); }
  const PartialShape& get_partial_shape() const { return get_tensor().get_partial_shape(); }
  const Shape& get_shape() const { return get_tensor().get_shape(); }
  const std::unordered_set<std::string>& get_names() const { return get_tensor().get_names(); }
  const std::string& get_any_name() const { return get_tensor().get_any_name(); }
  void set_names(const std::unordered_set<std::string>& names) { get_tensor().set_names(names); }
  void add_names(const std::unordered_set<std::string>& names) { get_tensor().add_names(names); }

  bool operator==(const Output& other) const { return node_ == other.node_; }
  bool operator!=(const Output& other) const { return node_ != other.node_; }
  bool operator<(const Output& other) const { return node_ < other.node_; }

 private:
  std::shared_ptr<detail::PortNode> node_;
};

using OutputVector = std::vector<Output<Node>>;

namespace layout {

inline Layout get_layout(const Output<const Node>& port) { return port.get_tensor().get_layout(); }
inline void set_layout(const Output<Node>& port, const Layout& layout) { port.get_tensor().set_layout(layout); }

}  // namespace layout
}  // namespace ov
// NOLINTEND(google-explicit-constructor)
