// The one file that compiles nlohmann's JSON library.
#include "json.h"

#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "console.h"

namespace brink::cli {

using Document = nlohmann::ordered_json;

struct Json::Value {
  Document document;
};

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(bool value) : Json() { value_->document = value; }
Json::Json(std::int64_t value) : Json() { value_->document = value; }
Json::Json(double value) : Json() { value_->document = value; }
Json::Json(const std::string& text) : Json() { value_->document = text; }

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

std::string Json::text() const {
  // A name in a model need not be valid UTF-8.
  return value_->document.dump(2, ' ', false, Document::error_handler_t::replace);
}

void Json::print() const { write_result(text()); }

std::map<std::string, std::map<std::string, std::string>> parse_sections(std::string_view json) {
  constexpr std::string_view kHint = R"(hint: expected JSON such as {"CPU": {"NUM_STREAMS": "3"}})";
  const auto refuse_nesting = [&](int depth, Document::parse_event_t, Document&) {
    if (depth > 2) throw InvalidArgument("a setting holds a list or an object\n  {}", kHint);
    return true;
  };
  Document document;
  try {
    document = Document::parse(json.begin(), json.end(), refuse_nesting, true, true);
  } catch (const Document::exception& error) {
    const std::string_view cause = error.what();
    throw InvalidArgument("{}\n  {}", cause.substr(cause.find(' ') + 1), kHint);
  }
  if (!document.is_object()) throw InvalidArgument("it does not hold an object\n  {}", kHint);
  std::map<std::string, std::map<std::string, std::string>> sections;
  for (const auto& [name, section] : document.items()) {
    if (!section.is_object()) throw InvalidArgument("'{}' does not hold an object\n  {}", name, kHint);
    for (const auto& [key, value] : section.items()) {
      sections[name][key] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
  return sections;
}

}  // namespace brink::cli
