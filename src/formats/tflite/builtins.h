#pragma once

#include <cstdint>
#include <string_view>

namespace brink::formats::tflite {

struct Builtin {
  std::string_view name;
  /// The TensorFlow operator that does the same with the same inputs, if there is one.
  std::string_view tensorflow_name = {};
  /// The fields of its options in the order of their ids, each as "name:kind", or "-" if brink has no use for it.
  /// The kinds are b (byte), i (int32), c and j (the same, but 1 by default), f (float), and the vectors I and F.
  std::string_view options = {};
};

/// For a number that is newer than brink, the name says so.
const Builtin& builtin(std::int32_t number);

}  // namespace brink::formats::tflite
