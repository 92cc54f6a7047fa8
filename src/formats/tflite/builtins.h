#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "base/integers.h"

namespace flatbuffers {
class Verifier;
}

namespace brink::formats::tflite {

namespace schema {
struct AnyTable;
}

/// A field of an operator's options, under its name in schema.fbs. Flags and enumerators are integers.
struct Option {
  std::string_view name;
  std::variant<int64_t, float, Ints, std::vector<float>, std::string_view> value;
};
using Options = std::vector<Option>;

struct Builtin {
  std::string_view name;
  /// The TensorFlow operator that does the same with the same inputs, if there is one.
  std::string_view tensorflow_name = {};
  /// Verifies the table as this builtin's, and lists all its fields, with their defaults if `table` is null. Null for a
  /// builtin that has no options of use to brink.
  Options (*read_options)(const schema::AnyTable* table, flatbuffers::Verifier& verifier) = nullptr;
};

/// For a number that is newer than brink, the name says so.
const Builtin& builtin(std::int32_t number);

}  // namespace brink::formats::tflite
