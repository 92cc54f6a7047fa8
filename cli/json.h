#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace brink::cli {

/// A JSON value to print. Values convert to it, so that a document reads like what it prints.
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
  Json(const std::string& text);
  Json(const char* text) : Json(std::string(text)) {}
  Json(const std::vector<Json>& items);
  template <class T>
  Json(const std::vector<T>& items) : Json(std::vector<Json>(items.begin(), items.end())) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  /// The members keep their order.
  static Json object(const Members& members);

  std::string text() const;
  void print() const;

 private:
  struct Value;
  std::shared_ptr<Value> value_;
};
// NOLINTEND(google-explicit-constructor)

/// Reads an object of objects, whose values are strings, numbers or truths. Throws InvalidArgument.
std::map<std::string, std::map<std::string, std::string>> parse_sections(std::string_view json);

}  // namespace brink::cli
