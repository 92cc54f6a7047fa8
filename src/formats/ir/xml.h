#pragma once

#include <pugixml.hpp>

#include "formats/ir/attributes.h"

// For the files that parse a document.
namespace brink::formats::ir {

inline Attributes attributes_of(pugi::xml_node element) {
  Attributes attributes;
  for (const pugi::xml_attribute attribute : element.attributes()) {
    attributes.add({attribute.name(), std::string_view(attribute.value())});
  }
  return attributes;
}

inline int64_t integer_in(pugi::xml_node element, const char* name) {
  const auto value = parse_integer(element.attribute(name).value());
  if (!value) throw InvalidModel("a <{}> has no whole number as its '{}'", element.name(), name);
  return *value;
}

}  // namespace brink::formats::ir
