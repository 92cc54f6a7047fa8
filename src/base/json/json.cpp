// The one file that compiles nlohmann's JSON library, in a folder of its own so that no other waits for it.
#include "base/json/json.h"

#include <nlohmann/json.hpp>

#include "base/errors.h"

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

std::map<std::string, std::map<std::string, std::string>> parse_sections(std::string_view json) {
  const auto refuse_nesting = [&](int depth, Document::parse_event_t, Document&) {
    if (depth > 2) throw InvalidArgument("a setting holds a list or an object");
    return true;
  };
  Document document;
  try {
    document = Document::parse(json.begin(), json.end(), refuse_nesting, true, true);
  } catch (const Document::exception& error) {
    const std::string_view cause = error.what();
    throw InvalidArgument("{}", cause.substr(cause.find(' ') + 1));
  }
  if (!document.is_object()) throw InvalidArgument("it does not hold an object");
  std::map<std::string, std::map<std::string, std::string>> sections;
  for (const auto& [name, section] : document.items()) {
    if (!section.is_object()) throw InvalidArgument("'{}' does not hold an object", name);
    for (const auto& [key, value] : section.items()) {
      sections[name][key] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
  return sections;
}

}  // namespace brink
