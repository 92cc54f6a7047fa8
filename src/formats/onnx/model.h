#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "brink/onnx_header.h"

// The parts of onnx.proto that inference needs. Views point into the file, and tensors stay encoded until they are
// used.
namespace brink::formats::onnx {

struct GraphProto;

struct AttributeProto {
  enum class Type : std::uint8_t {
    other,
    real,
    integer,
    text,
    tensor,
    graph,
    reals,
    integers,
    texts,
    sparse_tensor = 11
  };

  std::string_view name;
  Type type = Type::other;
  /// In a function: the attribute of the call that this one stands for.
  std::string_view reference;
  /// A single number is a list of one.
  Ints integers;
  std::vector<float> reals;
  /// Texts, or one encoded tensor.
  std::vector<std::string_view> bytes;
  std::shared_ptr<const GraphProto> graph;
  /// As the file has it. Empty once its graph is rewritten so that the two no longer fit the same node.
  std::string_view encoded;
};

struct NodeProto {
  std::string name;
  std::string op;
  /// Empty for the standard operators.
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;

  const AttributeProto* find(std::string_view attribute) const;
  /// The tensors from outside that its subgraphs read.
  std::vector<std::string> captures() const;
};

struct ValueInfoProto {
  struct Size {
    std::optional<int64_t> value;
    std::string_view symbol;
  };

  std::string name;
  /// Set for a sequence, map or optional value.
  bool is_container = false;
  /// 0 if the file does not say.
  int64_t data_type = 0;
  std::optional<std::vector<Size>> shape;
};

struct InitializerProto {
  std::string name;
  std::string_view encoded;
  bool is_sparse = false;
};

struct GraphProto {
  std::string name;
  std::vector<NodeProto> nodes;
  std::vector<InitializerProto> initializers;
  /// Without the ones that have an initializer.
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> value_infos;
  /// The names that it reads but does not define.
  std::vector<std::string> captures;
};

struct FunctionProto {
  std::string domain;
  std::string overload;
  /// Its name, parameters, results and nodes.
  GraphProto body;
  std::vector<AttributeProto> defaults;
  /// The version of the standard operators; 0 if it uses the model's.
  int64_t opset = 0;
};

struct ModelProto {
  GraphProto graph;
  int64_t opset = 0;
  std::vector<FunctionProto> functions;
  std::map<std::string, std::string> metadata;
  std::string_view encoded;
};

ModelProto parse_model(std::string_view bytes);
/// Of a model that parse_model() takes. It looks at no node and no weight.
OnnxHeader parse_header(std::string_view bytes);
/// A StringStringEntryProto.
std::pair<std::string, std::string> parse_entry(std::string_view bytes);

}  // namespace brink::formats::onnx
