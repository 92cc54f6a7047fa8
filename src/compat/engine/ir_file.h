#pragma once

#include <pugixml.hpp>

#include "compat/engine/ports.h"

namespace brink::compat {

/// What an IR file says beyond brink's model. python/brink/openvino/_ir_ports.py reads and writes the same.
class IrFile {
 public:
  struct Layer {
    std::string type;
    std::map<std::string, std::string> attributes;
  };

  /// Text that is no XML has nothing to say.
  explicit IrFile(const std::string& text);

  int version() const;
  /// By name.
  std::map<std::string, Layer> layers() const;
  /// For each Result, which of the different tensors that they read it has, counted in the order of their first use.
  std::vector<size_t> listed_outputs() const;
  ov::Layout layout(Side side, const std::string& name) const;

  /// Gives the port its layout and its names.
  void describe(Side side, const PortNode& port);
  void save(const std::string& path) const;

 private:
  /// The port that gives an input or an output, and for an output also that of its Result. Empty if there is none.
  std::vector<pugi::xml_node> ports(Side side, const std::string& name) const;

  struct Result {
    pugi::xml_node layer;
    /// The port that it reads.
    pugi::xml_node source;
  };

  pugi::xml_document document_;
  std::vector<pugi::xml_node> parameters_;
  std::vector<Result> results_;
};

}  // namespace brink::compat
