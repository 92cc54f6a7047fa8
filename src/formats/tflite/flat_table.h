#pragma once

#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "ops/custom/source_operator.h"

namespace brink::formats::tflite {

/// A FlatBuffers table, read by field id. Each part is verified as it is reached, and damage throws InvalidModel.
/// A table that is absent reads like one with no field set.
class FlatTable {
 public:
  FlatTable() = default;
  static FlatTable root(std::string_view file);

  explicit operator bool() const { return table_ != nullptr; }

  template <class T>
  T scalar(int id, T fallback = {}) const {
    if (const void* field = find_scalar(id, sizeof(T))) std::memcpy(&fallback, field, sizeof(T));
    return fallback;
  }
  /// The bytes of a string, or of a vector whose elements are `width` wide.
  std::string_view bytes(int id, size_t width = 1) const;
  /// A vector of `Stored`, converted.
  template <class Stored, class T = int64_t>
  std::vector<T> list(int id) const {
    const std::string_view stored = bytes(id, sizeof(Stored));
    std::vector<T> values(stored.size() / sizeof(Stored));
    for (size_t i = 0; i < values.size(); ++i) {
      Stored value;
      std::memcpy(&value, stored.data() + i * sizeof(Stored), sizeof(Stored));
      values[i] = value;
    }
    return values;
  }
  FlatTable table(int id) const;
  std::vector<FlatTable> tables(int id) const;

 private:
  /// The table that the offset stored at `position` leads to.
  FlatTable(std::string_view file, size_t position);
  const std::uint8_t* find_scalar(int id, size_t width) const;

  std::string_view file_;
  const void* table_ = nullptr;
};

/// The numbers and booleans in a FlexBuffers map, which is how most custom operators store their options.
std::map<std::string, double, std::less<>> flex_numbers(std::string_view bytes);
/// Its numbers, texts and lists of them, and its blobs. Empty if `bytes` are no such map.
std::vector<ops::CustomAttribute> flex_attributes(std::string_view bytes);

}  // namespace brink::formats::tflite
