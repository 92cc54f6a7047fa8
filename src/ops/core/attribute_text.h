#pragma once

#include "base/text.h"
#include "ops/core/shape.h"

namespace brink::ops {

/// Builds what attributes() returns: "mode=linear axes=[2,3] antialias".
class AttributeText {
 public:
  /// `start` is the text of other attributes.
  explicit AttributeText(std::string start = {}) : text_(std::move(start)) {}

  template <class T>
  AttributeText& add(std::string_view name, const T& value) {
    return flag(format("{}={}", name, value), true);
  }
  /// Leaves it out if it is the `usual` one, as all the rest do.
  template <class T>
  AttributeText& add(std::string_view name, const T& value, const std::type_identity_t<T>& usual) {
    return value == usual ? *this : add(name, value);
  }
  template <class T>
  AttributeText& add(std::string_view name, const std::optional<T>& value) {
    return value ? add(name, *value) : *this;
  }
  AttributeText& axis(Axis value, Axis usual = 0) { return add("axis", value.as_written(), usual.as_written()); }
  /// `words` are in the order of the enumeration.
  template <class Enum>
  AttributeText& choice(std::string_view name, Enum value, std::initializer_list<std::string_view> words,
                        Enum usual = {}) {
    return value == usual ? *this : add(name, words.begin()[static_cast<size_t>(value)]);
  }
  AttributeText& flag(std::string_view name, bool is_set) {
    if (is_set && !name.empty()) text_.append(text_.empty() ? "" : " ").append(name);
    return *this;
  }

  std::string text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace brink::ops
