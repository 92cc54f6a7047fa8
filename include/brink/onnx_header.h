#pragma once

#include "brink/tensor_info.h"

namespace brink {

class Model;

/// What an ONNX file says about itself. It may be wrong, and no cut or change to the model alters it.
struct OnnxHeader {
  struct Port {
    std::string name;
    /// Empty for a scalar and for no shape. An open size that has no name has an empty symbol.
    std::vector<Dimension> shape = {};
  };

  std::string producer_name = {};
  std::string domain = {};
  std::optional<std::int64_t> model_version = {};
  std::string description = {};
  std::string graph_name = {};
  std::string graph_description = {};
  /// As the file lists them: an initializer may be among the inputs, and an output may come twice.
  std::vector<Port> inputs = {};
  std::vector<Port> outputs = {};
};

/// Nothing unless the model was read from ONNX.
std::optional<OnnxHeader> onnx_header(const Model& model);

}  // namespace brink
