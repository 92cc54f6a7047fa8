#pragma once

#include <deque>

#include "brink/c/common.h"
#include "ops/custom/source_operator.h"

// brink's own values in the forms of brink/c/common.h.
namespace brink::c {

brink_element_type type_code(ElementType type);
std::optional<ElementType> type_with_code(brink_element_type code);

/// It points into `tensor`. An empty one gives BRINK_NO_TENSOR.
brink_tensor view_of(const Tensor& tensor);

/// Keeps the first message that a library reports.
class ErrorSink : public brink_error {
 public:
  ErrorSink();

  bool has_message() const { return message_.has_value(); }
  /// Or words to say that there was none.
  std::string message() const { return message_.value_or("it failed without saying why"); }

 private:
  std::optional<std::string> message_;
};

/// It points into the attributes that it was made from.
class AttributeTable {
 public:
  explicit AttributeTable(std::span<const ops::CustomAttribute> attributes);
  AttributeTable(const AttributeTable&) = delete;
  AttributeTable& operator=(const AttributeTable&) = delete;

  brink_attributes view() const { return {pointers_.size(), pointers_.data()}; }

 private:
  struct Entry {
    brink_attribute attribute = {};
    brink_tensor tensor = {};
    std::vector<const char*> texts = {};
  };

  std::deque<Entry> entries_;
  std::vector<const brink_attribute*> pointers_;
};

}  // namespace brink::c
