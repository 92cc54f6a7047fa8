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
enum class StoredType : std::int8_t { string = 5, complex64 = 8, resource = 13, int4 = 17 };

struct TensorDef {
  /// Unique in the model, and without ":0".
  std::string name;
  StoredType stored_type = {};
  /// The sizes that it was saved with, and the same with -1 where they may vary.
  Ints sizes;
  Ints signature;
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

  /// Nothing for strings, complex numbers and handles. 4-bit integers widen to i8.
  std::optional<ElementType> element() const;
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

/// There is at least one subgraph.
std::vector<SubgraphDef> parse_model(std::string_view bytes);

/// A stored tensor's elements, dense and unpacked, but still quantised.
Tensor stored_tensor(const TensorDef& tensor, const MappedFile& file);

}  // namespace brink::formats::tflite
