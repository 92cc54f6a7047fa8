#include "extension/c/tables.h"

#include <algorithm>

namespace brink::c {
namespace {

constexpr std::pair<ElementType, brink_element_type> kTypeCodes[] = {
    {ElementType::f32, BRINK_F32},     {ElementType::f64, BRINK_F64}, {ElementType::f16, BRINK_F16},
    {ElementType::bf16, BRINK_BF16},   {ElementType::i8, BRINK_I8},   {ElementType::i16, BRINK_I16},
    {ElementType::i32, BRINK_I32},     {ElementType::i64, BRINK_I64}, {ElementType::u8, BRINK_U8},
    {ElementType::u16, BRINK_U16},     {ElementType::u32, BRINK_U32}, {ElementType::u64, BRINK_U64},
    {ElementType::boolean, BRINK_BOOL}};

/// Null says that an attribute has no such form, so an empty list needs an address too.
template <class List>
const auto* address_of(const List& values) {
  static const typename List::value_type nothing = {};
  return values.empty() ? &nothing : values.data();
}

}  // namespace

brink_element_type type_code(ElementType type) {
  return std::ranges::find_if(kTypeCodes, [&](const auto& entry) { return entry.first == type; })->second;
}

std::optional<ElementType> type_with_code(brink_element_type code) {
  const auto* found = std::ranges::find_if(kTypeCodes, [&](const auto& entry) { return entry.second == code; });
  return found == std::end(kTypeCodes) ? std::nullopt : std::optional(found->first);
}

brink_tensor view_of(const Tensor& tensor) {
  if (!tensor) return {};
  return {type_code(tensor.type()), static_cast<int32_t>(tensor.rank()), tensor.shape().data(),
          const_cast<std::byte*>(tensor.data())};
}

ErrorSink::ErrorSink()
    : brink_error{[](brink_error* error, const char* message) {
        std::optional<std::string>& kept = static_cast<ErrorSink*>(error)->message_;
        if (!kept && message != nullptr) kept = message;
      }} {}

AttributeTable::AttributeTable(std::span<const ops::CustomAttribute> attributes) {
  for (const ops::CustomAttribute& source : attributes) {
    Entry& entry = entries_.emplace_back();
    if (source.texts) {
      for (const std::string& text : *source.texts) entry.texts.push_back(text.c_str());
    }
    entry.tensor = view_of(source.tensor);
    entry.attribute = {.struct_size = sizeof(brink_attribute),
                       .name = source.name.c_str(),
                       .text = source.text.c_str(),
                       .text_size = source.text.size(),
                       .count = entry.texts.size(),
                       .integers = source.integers ? address_of(*source.integers) : nullptr,
                       .reals = source.reals ? address_of(*source.reals) : nullptr,
                       .texts = source.texts ? address_of(entry.texts) : nullptr,
                       .tensor = source.tensor ? &entry.tensor : nullptr};
    pointers_.push_back(&entry.attribute);
  }
}

}  // namespace brink::c
