#include "brink/element_type.h"

#include <array>

#include "base/text.h"

namespace brink {
namespace {

struct Description {
  std::string_view name;
  std::string_view long_name;
  std::size_t bytes;
};

// In the order of the enumeration.
constexpr std::array<Description, 13> kDescriptions{{
    {"f32", "float32", 4},
    {"f64", "float64", 8},
    {"f16", "float16", 2},
    {"bf16", "bfloat16", 2},
    {"i8", "int8", 1},
    {"i16", "int16", 2},
    {"i32", "int32", 4},
    {"i64", "int64", 8},
    {"u8", "uint8", 1},
    {"u16", "uint16", 2},
    {"u32", "uint32", 4},
    {"u64", "uint64", 8},
    {"bool", "boolean", 1},
}};

}  // namespace

std::size_t size_of(ElementType type) { return kDescriptions[static_cast<std::size_t>(type)].bytes; }

bool is_float(ElementType type) {
  using enum ElementType;
  return type == f32 || type == f64 || type == f16 || type == bf16;
}

std::string to_string(ElementType type) { return std::string(kDescriptions[static_cast<std::size_t>(type)].name); }

std::optional<ElementType> parse_element_type(std::string_view name) {
  const std::string lower = lower_case(trim(name));
  for (std::size_t i = 0; i < kDescriptions.size(); ++i) {
    if (lower == kDescriptions[i].name || lower == kDescriptions[i].long_name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

}  // namespace brink
