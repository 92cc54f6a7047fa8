// The one file that compiles nlohmann's JSON library, in a folder of its own so that no other waits for it.
#include "base/json/json.h"

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "base/json/json_list.h"

namespace brink {

using Document = nlohmann::ordered_json;

struct Json::Value {
  Document document;
};

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(bool value) : Json() { value_->document = value; }
Json::Json(std::int64_t value) : Json() { value_->document = value; }
Json::Json(double value) : Json() { value_->document = value; }
Json::Json(std::string_view text) : Json() { value_->document = text; }

Json::Json(const std::vector<Json>& items) : Json() {
  value_->document = Document::array();
  for (const Json& item : items) value_->document.push_back(item.value_->document);
}

Json Json::object(const Members& members) {
  Json result;
  result.value_->document = Document::object();
  for (const auto& [name, member] : members) result.value_->document[name] = member.value_->document;
  return result;
}

std::string Json::text() const { return value_->document.dump(2, ' ', false, Document::error_handler_t::replace); }
std::string Json::compact() const { return value_->document.dump(-1, ' ', false, Document::error_handler_t::replace); }

std::string Json::for_html() const {
  // Only a string can hold an angle bracket.
  std::string safe;
  for (const char c : compact()) safe += c == '<' ? "\\u003c" : c == '>' ? "\\u003e" : std::string_view(&c, 1);
  return safe;
}

JsonList parse_list(std::string_view json) {
  const Document document = Document::parse(json.begin(), json.end(), nullptr, false);
  if (!document.is_array()) return {};
  JsonList list;
  for (const Document& item : document) {
    if (item.is_number_integer()) list.integers.push_back(item.get<std::int64_t>());
    if (item.is_string()) list.texts.push_back(item.get<std::string>());
  }
  return std::max(list.integers.size(), list.texts.size()) == document.size() ? list : JsonList{};
}

namespace {

Document parse(std::string_view json, int most_depth, std::string_view when_deeper) {
  const auto refuse_nesting = [&](int depth, Document::parse_event_t, Document&) {
    if (depth > most_depth) throw InvalidArgument("{}", when_deeper);
    return true;
  };
  try {
    return Document::parse(json.begin(), json.end(), refuse_nesting, true, true);
  } catch (const Document::exception& error) {
    const std::string_view cause = error.what();
    throw InvalidArgument("{}", cause.substr(cause.find(' ') + 1));
  }
}

std::string text_of(const Document& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

void add_leaves(const Document& value, const std::string& path, std::map<std::string, std::string>& leaves) {
  if (value.is_structured()) {
    for (const auto& [key, member] : value.items()) add_leaves(member, path + "/" + key, leaves);
  } else if (!value.is_null()) {
    leaves[path] = text_of(value);
  }
}

}  // namespace

std::map<std::string, std::string> parse_leaves(std::string_view json) {
  std::map<std::string, std::string> leaves;
  add_leaves(parse(json, 32, "its lists and objects are nested too deeply"), "", leaves);
  return leaves;
}

std::map<std::string, std::map<std::string, std::string>> parse_sections(std::string_view json) {
  const Document document = parse(json, 2, "a setting holds a list or an object");
  if (!document.is_object()) throw InvalidArgument("it does not hold an object");
  std::map<std::string, std::map<std::string, std::string>> sections;
  for (const auto& [name, section] : document.items()) {
    if (!section.is_object()) throw InvalidArgument("'{}' does not hold an object", name);
    for (const auto& [key, value] : section.items()) sections[name][key] = text_of(value);
  }
  return sections;
}

}  // namespace brink
