#pragma once

#include <initializer_list>
#include <utility>

#include "base/errors.h"
#include "ops/core/shape.h"

namespace brink::formats::ir {

/// How IR spells the values of an enumeration. Reading and writing share one table.
template <class T>
struct Spelling {
  std::string_view text;
  T value;
};

template <class T, size_t N>
std::optional<std::string_view> spelling_of(T value, const Spelling<T> (&table)[N]) {
  for (const Spelling<T>& entry : table) {
    if (entry.value == value) return entry.text;
  }
  return std::nullopt;
}

struct Attribute {
  /// Takes text, numbers, booleans, and lists of numbers.
  template <class T>
  Attribute(std::string_view attribute, const T& value) : name(attribute), text(format("{}", value)) {
    if constexpr (!std::is_arithmetic_v<T> && !std::is_convertible_v<T, std::string_view>) {
      text = text.substr(1, text.size() - 2);
    }
  }

  std::string name;
  std::string text;
};

/// The attributes of an XML element. A getter throws InvalidModel, naming the attribute, if its text is malformed, or
/// if it is absent and there is no fallback.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> items) : items_(items) {}

  void add(Attribute attribute) { items_.push_back(std::move(attribute)); }
  const std::vector<Attribute>& items() const { return items_; }
  bool has(std::string_view name) const { return find(name) != nullptr; }

  std::string text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  /// In lower case, since enumerations are written in either.
  std::string word(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  float real(std::string_view name, std::optional<float> fallback = {}) const;
  /// "1,?,2..8", "" for a scalar, or "..." for an unknown rank.
  Shape shape(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  // A list that is absent is empty.
  std::vector<std::string> words(std::string_view name) const;
  Ints integers(std::string_view name) const;
  std::vector<float> reals(std::string_view name) const;

  /// Throws Unsupported for a word that the table lacks.
  template <class T, size_t N>
  T choice(std::string_view name, const Spelling<T> (&table)[N], std::optional<std::string_view> fallback = {}) const {
    const std::string chosen = word(name, fallback);
    for (const Spelling<T>& entry : table) {
      if (entry.text == chosen) return entry.value;
    }
    refuse(name);
  }
  /// Throws Unsupported, naming the attribute and its value.
  [[noreturn]] void refuse(std::string_view name) const;

 private:
  const Attribute* find(std::string_view name) const;

  std::vector<Attribute> items_;
};

/// "3", or for a size that is not fixed "?", "-1" or bounds such as "1..8". Nothing if it is none of these.
std::optional<Dim> parse_dim(std::string_view text);
/// As Attributes::shape() reads it.
std::string shape_text(const Shape& shape);

}  // namespace brink::formats::ir
