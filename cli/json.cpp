// The one file that compiles nlohmann's JSON library.
#include "json.h"

#include <nlohmann/json.hpp>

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

void Json::print() const {
  // A name in a model need not be valid UTF-8.
  write_result(value_->document.dump(2, ' ', false, Document::error_handler_t::replace));
}

}  // namespace brink::cli
