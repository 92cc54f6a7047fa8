#pragma once

#include <functional>
#include <map>
#include <optional>
#include <variant>

#include "brink/tensor.h"

namespace brink {

/// What is known of a tensor before a custom operator runs.
struct TensorSpec {
  ElementType type = ElementType::f32;
  /// -1 is a size that is not known yet. Nothing if even the rank is not, which never holds for an input.
  std::optional<std::vector<std::int64_t>> shape = {};
  /// An input's value, if that is known.
  Tensor value = {};
};

/// OpenVINO IR stores only text, which reads as the narrowest of these that holds it. A flag is 0 or 1.
using AttributeValue = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>, std::vector<double>,
                                    std::vector<std::string>, Tensor>;

/// A node of the model, in the words of its file.
struct CustomNode {
  std::string name;
  std::string type;
  /// ONNX's domain, or the version of a custom layer in IR. Otherwise empty.
  std::string domain = {};
  std::map<std::string, AttributeValue> attributes = {};
};

/// An operator that the program itself supplies. Its functions may be called on several threads at once, and report
/// an error by throwing.
struct CustomOperator {
  /// Nothing stands for an input that was left out, or an output that the model does not declare.
  using Specs = std::vector<std::optional<TensorSpec>>;

  /// The operator's name in the model, in any letter case. It may be one that brink has, which this then replaces.
  std::string type;
  /// Nothing for any.
  std::optional<std::string> domain = {};
  /// Gives one result for each entry of `declared`, or more. If the model leaves a size open, this is tried with -1 and
  /// with sample sizes, and is called again once the size is known. Give -1 for a size that depends on data.
  /// Without this function, every output has the type and shape of the first input.
  std::function<std::vector<TensorSpec>(const CustomNode&, const Specs& inputs, const Specs& declared)> infer = {};
  /// An input that was left out is empty. The inputs are valid until it returns, and must not be written to.
  std::function<std::vector<Tensor>(const CustomNode&, std::span<const Tensor> inputs)> compute = {};
};

/// The user's own operators, for ReadOptions. Where two are for the same node and device, the later is used.
/// Copies are independent, and a model keeps alive what it needs.
class Extensions {
 public:
  /// Loads a library that was written against brink/c/operator.h, which runs its code.
  Extensions& load_library(const std::string& path);
  /// Reads a SimpleGPU XML file, and the OpenCL sources that it names.
  Extensions& load_gpu_layers(const std::string& path);
  Extensions& add(CustomOperator op);

 private:
  friend struct ExtensionsAccess;
  struct Impl;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace brink
