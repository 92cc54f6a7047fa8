#pragma once

#include <any>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "openvino/core/except.hpp"

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace ov {
namespace detail {

template <class T, class = void>
inline constexpr bool kPrints = false;
template <class T>
inline constexpr bool kPrints<T, decltype(void(std::declval<std::ostream&>() << std::declval<const T&>()))> = true;

/// As in a configuration file.
template <class T>
std::string text_of([[maybe_unused]] const T& value) {
  std::ostringstream text;
  if constexpr (std::is_same_v<T, bool>) {
    text << (value ? "YES" : "NO");
  } else if constexpr (kPrints<T>) {
    text << value;
  }
  return text.str();
}

template <class T>
std::string text_of(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : " ") + text_of(value);
  return text;
}

template <class T>
T from_text(const std::string& text) {
  if constexpr (std::is_same_v<T, bool>) {
    if (text == "YES" || text == "NO") return text == "YES";
  } else if constexpr (std::is_enum_v<T>) {
    for (int value = -1; value < 8; ++value) {  // Every enumerator of a property lies between these.
      if (text_of(static_cast<T>(value)) == text && !text.empty()) return static_cast<T>(value);
    }
  } else if constexpr (std::is_arithmetic_v<T>) {
    std::istringstream words(text);
    if (T value{}; words >> value && words.eof()) return value;
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    std::istringstream words(text);
    T values;
    for (std::string word; words >> word;) values.push_back(word);
    return values;
  } else if constexpr (std::is_constructible_v<T, const std::string&>) {
    return T(text);
  }
  fail("the value '", text, "' cannot be read as the type that is asked for");
}

}  // namespace detail

/// The value of a property. as() gives it in its own type, or in any that its text can be read as.
class Any {
 public:
  Any() = default;
  Any(const char* text) : Any(std::string(text)) {}
  template <class T, class = std::enable_if_t<!std::is_same_v<T, Any>>>
  Any(T value) : text_(detail::text_of(value)), value_(std::move(value)) {}

  bool empty() const { return !value_.has_value(); }
  template <class T>
  bool is() const {
    return value_.type() == typeid(T);
  }
  template <class T>
  const T& as() const& {
    if (is<T>()) return *std::any_cast<T>(&value_);
    for (const std::any& other : others_) {
      if (other.type() == typeid(T)) return *std::any_cast<T>(&other);
    }
    return others_.emplace_back().emplace<T>(detail::from_text<T>(text_));
  }
  template <class T>
  T as() && {
    return as<T>();
  }
  void print(std::ostream& out) const { out << text_; }

 private:
  std::string text_;
  std::any value_;
  /// What as() has returned references to.
  mutable std::list<std::any> others_;
};

using AnyMap = std::map<std::string, Any>;
using RTMap = AnyMap;

}  // namespace ov
// NOLINTEND(google-explicit-constructor)
