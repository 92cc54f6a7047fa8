#pragma once

#include "base/files/mapped_file.h"
#include "formats/tflite/builtins.h"
#include "ops/core/fact.h"

// A TFLite file, with every index checked. Views point into the file.
namespace brink::formats::tflite {

namespace schema {
struct Sparsity;
}

/// The numbers of the tensor types that need more than an ElementType.
enum class StoredType : std::int8_t {
  string = 5,
  complex64 = 8,
  resource = 13,
  variant = 14,
  int4 = 17,
  int2 = 19,
  uint4 = 20
};

struct TensorDef {
  /// Unique in the model, and without ":0".
  std::string name;
  StoredType stored_type = {};
  /// The sizes that it was saved with, and the same with -1 where they may vary.
  Ints sizes;
  Ints signature;
  /// If not, `sizes` is empty and says nothing.
  bool has_rank = true;
  std::shared_ptr<const Quantization> quantization;
  /// It is quantised in blocks or by a custom scheme.
  bool has_other_quantization = false;
  /// Its data is in another file.
  bool is_external = false;
  /// An operator updates it in place, as LSTM does its state.
  bool is_variable = false;
  std::string_view data;
  /// Null for a dense tensor.
  const schema::Sparsity* sparsity = nullptr;

  /// Nothing for strings, complex numbers and handles. Integers of 2 and 4 bits widen to bytes.
  std::optional<ElementType> element() const;
  /// The width of such an integer, and 0 for other types.
  int packed_bits() const;
  /// Throws Unsupported where element() gives nothing.
  TensorType type() const;
};

struct OperatorDef {
  /// A builtin's name, or a custom operator's own.
  std::string_view name;
  /// Null for a custom operator.
  const Builtin* builtin = nullptr;
  /// Null stands for an optional input that was left out.
  std::vector<const TensorDef*> inputs;
  std::vector<const TensorDef*> outputs;
  Options options;
  std::string_view custom_options;

  /// `fallback` unless it has an option of that name and of the type T.
  template <class T>
  T option(std::string_view option_name, T fallback = {}) const {
    for (const auto& [known_name, value] : options) {
      if (known_name == option_name && std::holds_alternative<T>(value)) return std::get<T>(value);
    }
    return fallback;
  }
};

struct SubgraphDef {
  std::string name;
  std::vector<TensorDef> tensors;
  std::vector<const TensorDef*> inputs;
  std::vector<const TensorDef*> outputs;
  std::vector<OperatorDef> operators;
};

struct ModelDef {
  /// There is at least one.
  std::vector<SubgraphDef> subgraphs;
  /// The one to import, and the name of each of its outputs.
  size_t main = 0;
  std::vector<std::pair<std::string, const TensorDef*>> outputs;
  /// The names of all signatures, and of the main subgraph's if it has one.
  std::vector<std::string> signatures;
  std::string signature;
};

/// Without a `signature`, the main subgraph is the first, and its tensors keep their own names.
ModelDef parse_model(std::string_view bytes, const std::string& signature);

/// A stored tensor's elements, dense and unpacked, but still quantised.
Tensor stored_tensor(const TensorDef& tensor, const MappedFile& file);

}  // namespace brink::formats::tflite
