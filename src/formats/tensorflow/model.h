#pragma once

#include <map>

#include "base/files/mapped_file.h"
#include "ops/core/fact.h"

// The parts of TensorFlow's GraphDef that inference needs. Views point into the file.
namespace brink::formats::tensorflow {

/// The number of a DataType.
enum class DataType : std::int32_t { invalid = 0, complex64 = 8, complex128 = 18, resource = 20, variant = 21 };

inline bool is_complex(DataType type) { return type == DataType::complex64 || type == DataType::complex128; }
/// A complex tensor is held as a real one of this type, with a last axis of two.
inline ElementType part_type(DataType type) {
  return type == DataType::complex64 ? ElementType::f32 : ElementType::f64;
}

/// That of a reference to a variable is the variable's own.
DataType data_type_of(int64_t number);
/// Nothing for strings, complex numbers and handles. The quantised types are plain integers.
std::optional<ElementType> element_type(DataType type);
/// Throws Unsupported where element_type() gives nothing.
ElementType supported_type(DataType type);

/// The last value of a message's field, or its default.
std::string_view bytes_of(std::string_view message, std::uint32_t number);
int64_t integer_of(std::string_view message, std::uint32_t number);
/// From a TensorShapeProto.
Shape parse_shape(std::string_view bytes);

/// An AttrValue. A single value reads as a list of one, and an attribute that is not set as an empty list.
class Attribute {
 public:
  explicit Attribute(std::string_view bytes = {}) : bytes_(bytes) {}

  std::string_view encoded() const { return bytes_; }
  bool is_list() const;
  bool is_tensor() const;
  Ints integers() const;
  std::vector<float> reals() const;
  std::vector<std::string> texts() const;
  std::vector<DataType> types() const;
  std::vector<Shape> shapes() const;
  /// The names of functions.
  std::vector<std::string> functions() const;
  /// Its tensor, which may point into `file`.
  Tensor tensor(const MappedFile& file) const;
  /// The elements that a tensor of strings lists; empty for any other.
  std::vector<std::string> tensor_texts() const;

 private:
  std::string_view bytes_;
};

/// One output of a node.
struct Edge {
  std::string node;
  size_t port = 0;

  /// The tensor's name: "node" for port 0, and otherwise "node:port".
  std::string name() const;
};

struct FunctionDef;

struct NodeDef {
  std::string name;
  std::string op;
  std::vector<Edge> inputs = {};
  /// The nodes that must run first.
  std::vector<std::string> controls = {};
  std::vector<std::pair<std::string_view, Attribute>> attributes = {};
  /// By port: what the function that it is in calls the output, as in "idx:0". Unless brink knows the operator's
  /// outputs, it numbers them as they are first read.
  std::vector<std::string> output_names = {};
  /// Set once a call's body has been put in front of it: the node now only passes the results on.
  bool is_inlined = false;
  /// Set on a LoopCond that has come to stand for its whole loop.
  const FunctionDef* loop_condition = nullptr;
  const FunctionDef* loop_body = nullptr;

  Attribute attribute(std::string_view key) const;
  /// DataType::invalid if it is not set.
  DataType type(std::string_view key) const;
};

inline bool is_variable(std::string_view op) { return op == "Variable" || op == "VariableV2" || op == "VarHandleOp"; }

struct FunctionDef {
  /// Nodes read these as if each were a node with one output.
  std::vector<std::string> arguments;
  std::vector<NodeDef> nodes;
  std::vector<Edge> results;
  /// The nodes that run in every call, though no result may need them.
  std::vector<std::string> effects = {};
};

using Library = std::map<std::string, FunctionDef, std::less<>>;

struct GraphDef {
  std::vector<NodeDef> nodes;
  Library library;
  std::string_view encoded_library;
  int64_t producer_version = 0;
};

GraphDef parse_graph_def(std::string_view bytes);
/// Leaves each input's text whole in Edge::node, since graphs and functions spell ports differently.
NodeDef parse_node(std::string_view bytes);
/// Reads "node" or "node:port".
Edge parse_edge(std::string_view text);

/// No real node has more outputs than this.
inline constexpr size_t kMostPorts = 1 << 14;

}  // namespace brink::formats::tensorflow
