#pragma once

#include <map>

#include "base/files/output_file.h"
#include "brink/tensor.h"
#include "formats/ir/attributes.h"

// An IR file as plain data. Ids are resolved to positions, and every position is in range.
namespace brink::formats::ir {

struct OutputPort {
  /// Nothing for a type that brink has no tensors of.
  std::optional<ElementType> element = {};
  /// Unranked if the file gives no sizes, which is also how it writes a scalar.
  Shape shape = Shape::unranked();
  std::vector<std::string> names = {};
  /// On a Const that is being written: its integers have 4 bits, and its value is their bytes.
  bool has_4_bits = false;
};

/// One output of one layer.
struct Wire {
  size_t layer = 0;
  size_t port = 0;

  auto operator<=>(const Wire&) const = default;
};
using Wires = std::vector<Wire>;

struct Layer;
using Layers = std::vector<Layer>;

/// Ties an input or output of a layer to a Parameter or Result of its body.
struct PortLink {
  /// With this, each iteration takes or gives one part of the tensor. Negative positions count from past the end.
  struct Parts {
    int64_t axis = 0;
    int64_t start = 0;
    int64_t end = -1;
    int64_t stride = 1;
    int64_t size = 1;
  };

  size_t port = 0;
  size_t body_layer = 0;
  std::optional<Parts> parts = {};
};

struct Subnetwork {
  /// Carries a value to the next iteration.
  struct BackEdge {
    size_t result;
    size_t parameter;
  };

  Layers layers;
  std::vector<PortLink> inputs = {};
  /// One for each output of the layer, in order.
  std::vector<PortLink> outputs = {};
  std::vector<BackEdge> back_edges = {};
  std::optional<size_t> iteration_parameter = {};
  std::optional<size_t> condition_result = {};
};

struct Layer {
  std::string name;
  std::string type;
  /// "opset8", or the name of an extension.
  std::string version;
  Attributes data = {};
  Wires inputs = {};
  std::vector<OutputPort> outputs = {};
  /// On a Result: which of its tensor's names the output goes by.
  std::vector<std::string> output_names = {};
  /// On a Convert: it only unpacks a stored weight.
  bool decompresses = false;
  /// The body of a Loop or TensorIterator, or the two branches of an If.
  std::vector<Subnetwork> bodies = {};
  /// A custom layer's own tensors, each as a Const of that name.
  Layers blobs = {};
  /// On a Const that is being written: its value, which has no place in the .bin yet.
  Tensor constant = {};

  /// Ignores letter case, as OpenVINO does.
  bool is(std::string_view other_type) const;
};

struct Document {
  std::string name;
  int64_t version = 11;
  Layers layers = {};
  /// The model's <rt_info>. The names of nested entries are joined by '/'.
  std::map<std::string, std::string> metadata = {};
  /// In a file that brink wrote, what its .bin ends with.
  std::string weights_stamp = {};
};

/// Whether `bytes` start as an XML document whose root is <net>.
bool has_net_root(std::string_view bytes);
/// Throws InvalidModel for damaged XML, and Unsupported for a version other than 2 to 7, 10 and 11.
Document parse_document(std::string_view xml);
void print_document(const Document& document, OutputFile& file);

}  // namespace brink::formats::ir
