#pragma once

#include "brink/tensor_info.h"
#include "openvino/core/node.hpp"

namespace brink::compat {

enum class Side : std::uint8_t { input, output };
std::string to_string(Side side);

/// A port's get_name() is brink's name for it, whatever names the program gives its tensor.
using PortNode = ov::detail::PortNode;

struct PortAccess {
  static void describe(PortNode& port, const TensorInfo& info);
};

/// The inputs or the outputs of a model. An output may be listed twice, where brink's model has it once.
class PortList {
 public:
  explicit PortList(Side side) : side_(side) {}
  /// Copies have ports of their own.
  PortList(const PortList& other);
  PortList& operator=(const PortList&) = delete;

  const ov::ParameterVector& nodes() const { return nodes_; }
  size_t size() const { return nodes_.size(); }
  PortNode& operator[](size_t index) const { return *nodes_[index]; }

  /// These give a position, or throw.
  size_t only() const;
  size_t at(size_t index) const;
  size_t named(const std::string& name) const;
  /// By one of its names, with or without TensorFlow's ":0".
  std::optional<size_t> find(const std::string& name) const;
  /// The port may be of another copy of the model.
  size_t same_as(const PortNode& port) const;

  void add(const std::string& name);
  /// Describes the ports anew. Those that the model no longer has go, and its new ones come last.
  void follow(const std::vector<TensorInfo>& infos);

 private:
  [[noreturn]] void refuse(const std::string& problem) const;

  Side side_;
  ov::ParameterVector nodes_;
};

struct PortLists {
  PortList inputs{Side::input};
  PortList outputs{Side::output};

  const PortList& operator[](Side side) const { return side == Side::input ? inputs : outputs; }
};

}  // namespace brink::compat
