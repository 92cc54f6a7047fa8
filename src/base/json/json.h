#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace brink {

/// A JSON value to write. Values convert to it, so that code reads like the document that it makes.
// NOLINTBEGIN(google-explicit-constructor)
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  /// null.
  Json();
  Json(bool value);
  Json(std::int64_t value);
  template <std::integral T>
  Json(T value) : Json(static_cast<std::int64_t>(value)) {}
  /// NaN and infinity become null.
  Json(double value);
  /// U+FFFD stands for bytes that are not UTF-8.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(const std::vector<Json>& items);
  template <class T>
  Json(const std::vector<T>& items) : Json(std::vector<Json>(items.begin(), items.end())) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  /// The members keep their order.
  static Json object(const Members& members);

  /// Indented, for people too.
  std::string text() const;
  /// On one line.
  std::string compact() const;
  /// On one line and without angle brackets, so that it can stand inside an HTML script element.
  std::string for_html() const;

 private:
  struct Value;
  std::shared_ptr<Value> value_;
};
// NOLINTEND(google-explicit-constructor)

/// Reads an object of objects, whose values are strings, numbers or truths. Throws InvalidArgument.
std::map<std::string, std::map<std::string, std::string>> parse_sections(std::string_view json);
/// Reads any document, as the text of each string, number and truth under its path, such as "/0/sizes/2". An empty list
/// or object and a null leave no trace. Throws InvalidArgument.
std::map<std::string, std::string> parse_leaves(std::string_view json);

}  // namespace brink
