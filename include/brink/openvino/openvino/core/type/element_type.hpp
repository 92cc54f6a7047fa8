#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "openvino/core/namespaces.hpp"

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace ov {

class float16 {
 public:
  float16() = default;
  float16(float value);
  operator float() const;

  static float16 from_bits(std::uint16_t bits) {
    float16 value;
    value.bits_ = bits;
    return value;
  }
  std::uint16_t to_bits() const { return bits_; }

 private:
  std::uint16_t bits_;
};

namespace element {

enum class Type_t { dynamic, boolean, bf16, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64 };

class Type {
 public:
  constexpr Type(Type_t type = Type_t::dynamic) : type_(type) {}
  /// From a name such as "f32" or "FP32".
  explicit Type(const std::string& name);
  constexpr operator Type_t() const { return type_; }

  /// In bytes.
  std::size_t size() const;
  std::size_t bitwidth() const { return 8 * size(); }
  bool is_dynamic() const { return type_ == Type_t::dynamic; }
  bool is_static() const { return !is_dynamic(); }
  bool is_real() const { return type_ >= Type_t::bf16 && type_ <= Type_t::f64; }
  bool is_integral_number() const { return type_ >= Type_t::i8; }
  std::string get_type_name() const;
  std::string to_string() const { return get_type_name(); }

 private:
  Type_t type_;
};

std::ostream& operator<<(std::ostream& out, const Type& type);

inline constexpr Type dynamic, undefined, boolean = Type_t::boolean;
inline constexpr Type bf16 = Type_t::bf16, f16 = Type_t::f16, f32 = Type_t::f32, f64 = Type_t::f64;
inline constexpr Type i8 = Type_t::i8, i16 = Type_t::i16, i32 = Type_t::i32, i64 = Type_t::i64;
inline constexpr Type u8 = Type_t::u8, u16 = Type_t::u16, u32 = Type_t::u32, u64 = Type_t::u64;

template <class T>
constexpr Type from() {
  static_assert(std::is_arithmetic_v<T> || std::is_same_v<T, float16>, "no tensor has elements of this type");
  if (std::is_same_v<T, bool> || std::is_same_v<T, char>) return boolean;
  if (!std::is_integral_v<T>) return sizeof(T) == 2 ? f16 : sizeof(T) == 4 ? f32 : f64;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}

}  // namespace element
}  // namespace ov
// NOLINTEND(google-explicit-constructor)
