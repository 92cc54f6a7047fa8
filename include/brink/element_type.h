#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace brink {

enum class ElementType : std::uint8_t { f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean };

/// Bytes per element.
std::size_t size_of(ElementType type);
bool is_float(ElementType type);
/// "f32", "u8", "bool" and so on.
std::string to_string(ElementType type);
/// Reads brink's names and NumPy's ("float32"), in any letter case.
std::optional<ElementType> parse_element_type(std::string_view name);

/// The element type of a C++ arithmetic type.
template <class T>
  requires std::is_arithmetic_v<T>
constexpr ElementType element_type_of() {
  using enum ElementType;
  if constexpr (std::is_same_v<T, bool>) {
    return boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? f32 : f64;
  } else if constexpr (std::is_signed_v<T>) {
    return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  } else {
    return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
  }
}

}  // namespace brink
