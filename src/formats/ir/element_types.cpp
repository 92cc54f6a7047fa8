#include "formats/ir/element_types.h"

#include <algorithm>

#include "base/text.h"

namespace brink::formats::ir {
namespace {

struct TypeNames {
  ElementType type;
  std::string_view text;
  std::string_view precision;
};

using enum ElementType;
constexpr TypeNames kTypes[] = {
    {f32, "f32", "FP32"},         {f64, "f64", "FP64"}, {f16, "f16", "FP16"},
    {bf16, "bf16", "BF16"},       {i8, "i8", "I8"},     {i16, "i16", "I16"},
    {i32, "i32", "I32"},          {i64, "i64", "I64"},  {u8, "u8", "U8"},
    {u16, "u16", "U16"},          {u32, "u32", "U32"},  {u64, "u64", "U64"},
    {boolean, "boolean", "BOOL"},
};

const TypeNames& names_of(ElementType type) {
  return *std::find_if(std::begin(kTypes), std::end(kTypes),
                       [&](const TypeNames& names) { return names.type == type; });
}

}  // namespace

std::optional<ElementType> parse_type(std::string_view text) {
  const std::string word = lower_case(trim(text));
  for (const TypeNames& names : kTypes) {
    if (word == names.text || word == lower_case(names.precision)) return names.type;
  }
  return std::nullopt;
}

std::string_view type_text(ElementType type) { return names_of(type).text; }
std::string_view precision_text(ElementType type) { return names_of(type).precision; }

}  // namespace brink::formats::ir
