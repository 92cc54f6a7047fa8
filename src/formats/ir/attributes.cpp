#include "formats/ir/attributes.h"

#include <cmath>
#include <limits>

#include "base/limits.h"

namespace brink::formats::ir {
namespace {

template <class T>
T parsed(std::optional<T> value, std::string_view name, std::string_view text, std::string_view expected) {
  if (!value) throw InvalidModel("attribute '{}' holds '{}', which is not {}", name, text.substr(0, 80), expected);
  return *value;
}

/// IR stores doubles, and writes the largest where it means "no bound".
float narrowed(double value) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (std::abs(value) > std::numeric_limits<float>::max()) return value < 0 ? -kInfinity : kInfinity;
  return static_cast<float>(value);
}

}  // namespace

const Attribute* Attributes::find(std::string_view name) const {
  for (const Attribute& attribute : items_) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

std::string Attributes::text(std::string_view name, std::optional<std::string_view> fallback) const {
  if (const Attribute* attribute = find(name)) return attribute->text;
  if (!fallback) throw InvalidModel("attribute '{}' is missing", name);
  return std::string(*fallback);
}

std::string Attributes::word(std::string_view name, std::optional<std::string_view> fallback) const {
  return lower_case(trim(text(name, fallback)));
}

bool Attributes::flag(std::string_view name, bool fallback) const {
  if (!has(name)) return fallback;
  const std::string value = word(name);
  std::optional<bool> flag;
  if (value == "true" || value == "1") flag = true;
  if (value == "false" || value == "0") flag = false;
  return parsed(flag, name, value, "true or false");
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return parsed(parse_integer(text(name)), name, text(name), "an integer");
}

float Attributes::real(std::string_view name, std::optional<float> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return narrowed(parsed(parse_real(text(name)), name, text(name), "a number"));
}

Shape Attributes::shape(std::string_view name, std::optional<std::string_view> fallback) const {
  const std::string whole = word(name, fallback);
  std::string_view list = whole;
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  if (list == "...") return Shape::unranked();
  Dims dims;
  if (list.empty()) return dims;
  for (const std::string& item : split(list, ',')) dims.push_back(parsed(parse_dim(item), name, whole, "a shape"));
  if (dims.size() > limits::kRank) throw Unsupported("rank {} is past the limit of {}", dims.size(), limits::kRank);
  return dims;
}

std::vector<std::string> Attributes::words(std::string_view name) const {
  const std::string whole = word(name, "");
  if (whole.empty()) return {};
  std::vector<std::string> items = split(whole, ',');
  for (std::string& item : items) item = std::string(trim(item));
  return items;
}

Ints Attributes::integers(std::string_view name) const {
  Ints values;
  for (const std::string& item : words(name)) values.push_back(parsed(parse_integer(item), name, item, "an integer"));
  return values;
}

std::vector<float> Attributes::reals(std::string_view name) const {
  std::vector<float> values;
  for (const std::string& item : words(name)) {
    values.push_back(narrowed(parsed(parse_real(item), name, item, "a number")));
  }
  return values;
}

void Attributes::refuse(std::string_view name) const {
  throw Unsupported("brink does not support {}=\"{}\"", name, text(name, ""));
}

std::optional<Dim> parse_dim(std::string_view text) {
  text = trim(text);
  if (text == "?" || text == "-1" || text.find("..") != std::string_view::npos) return Dim::unknown();
  const auto size = parse_integer(text);
  return size && *size >= 0 ? std::optional<Dim>(*size) : std::nullopt;
}

std::string shape_text(const Shape& shape) {
  if (!shape.is_ranked()) return "...";
  std::vector<std::string> sizes;
  for (const Dim& dim : shape.dims()) sizes.push_back(dim.is_known() ? to_string(dim) : "?");
  return join(sizes, ",");
}

}  // namespace brink::formats::ir
