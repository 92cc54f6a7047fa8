#include "base/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/errors.h"
#include "base/half.h"

namespace brink {
namespace {

struct F16 {
  std::uint16_t bits;
};
struct Bf16 {
  std::uint16_t bits;
};
/// Files may hold any byte where a bool is expected.
struct Bool {
  std::uint8_t byte;
};

template <class Visit>
void with_storage_type(ElementType type, Visit visit) {
  switch (type) {
    case ElementType::f32:
      return visit(float{});
    case ElementType::f64:
      return visit(double{});
    case ElementType::f16:
      return visit(F16{});
    case ElementType::bf16:
      return visit(Bf16{});
    case ElementType::i8:
      return visit(std::int8_t{});
    case ElementType::i16:
      return visit(std::int16_t{});
    case ElementType::i32:
      return visit(std::int32_t{});
    case ElementType::i64:
      return visit(std::int64_t{});
    case ElementType::u8:
      return visit(std::uint8_t{});
    case ElementType::u16:
      return visit(std::uint16_t{});
    case ElementType::u32:
      return visit(std::uint32_t{});
    case ElementType::u64:
      return visit(std::uint64_t{});
    case ElementType::boolean:
      return visit(Bool{});
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, F16>) {
    return convert<To>(f16_to_float(value.bits));
  } else if constexpr (std::is_same_v<From, Bf16>) {
    return convert<To>(bf16_to_float(value.bits));
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(value.byte != 0 ? 1 : 0);
  } else if constexpr (std::is_same_v<To, F16>) {
    return {to_f16(static_cast<double>(value))};
  } else if constexpr (std::is_same_v<To, Bf16>) {
    return {to_bf16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<std::uint8_t>(value != 0)};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (std::isnan(value)) return 0;
    if (std::is_same_v<To, std::uint64_t> && value >= 0 && value < 0x1p64) return static_cast<To>(value);
    if (value >= 0x1p63) return static_cast<To>(std::numeric_limits<int64_t>::max());
    return static_cast<To>(static_cast<int64_t>(std::max<From>(value, -0x1p63)));
  } else {
    return static_cast<To>(value);
  }
}

/// Goes through blocks of `Wide`, which holds every value of `from`: 26 loops instead of 169.
template <class Wide>
void convert_through(ElementType from, const void* source, ElementType to, void* target, size_t count) {
  std::array<Wide, 256> block;
  for (size_t first = 0; first < count; first += block.size()) {
    const size_t length = std::min(block.size(), count - first);
    with_storage_type(from, [&]<class T>(T) {
      for (size_t i = 0; i < length; ++i) block[i] = convert<Wide>(static_cast<const T*>(source)[first + i]);
    });
    with_storage_type(to, [&]<class T>(T) {
      for (size_t i = 0; i < length; ++i) static_cast<T*>(target)[first + i] = convert<T>(block[i]);
    });
  }
}

template <class T>
Tensor from_values(ElementType type, Ints shape, std::span<const T> values) {
  if (product(shape) != std::ssize(values)) {
    throw InvalidModel("the shape {} has {} elements, but {} are given", shape, product(shape), values.size());
  }
  Tensor tensor(type, std::move(shape));
  convert_elements(element_type_of<T>(), values.data(), type, tensor.data(), values.size());
  return tensor;
}

template <class List>
List to_values(const Tensor& tensor) {
  List values(static_cast<size_t>(tensor.size()));
  convert_elements(tensor.type(), tensor.data(), element_type_of<typename List::value_type>(), values.data(),
                   values.size());
  return values;
}

}  // namespace

void convert_elements(ElementType from, const void* source, ElementType to, void* target, size_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memmove(target, source, count * size_of(from));
  } else if (is_float(from) || is_float(to)) {
    convert_through<double>(from, source, to, target, count);
  } else {
    convert_through<int64_t>(from, source, to, target, count);
  }
}

Tensor converted(const Tensor& tensor, ElementType type) {
  if (tensor.type() == type) return tensor;
  Tensor result(type, tensor.shape());
  convert_elements(tensor.type(), tensor.data(), type, result.data(), static_cast<size_t>(tensor.size()));
  return result;
}

std::vector<double> to_reals(const Tensor& tensor) { return to_values<std::vector<double>>(tensor); }
Ints to_integers(const Tensor& tensor) { return to_values<Ints>(tensor); }

double real_at(const Tensor& tensor, int64_t index) {
  if (index < 0 || index >= tensor.size()) throw InvalidModel("{} has no element {}", tensor, index);
  double value = 0;
  convert_elements(tensor.type(), tensor.data() + index * size_of(tensor.type()), ElementType::f64, &value, 1);
  return value;
}

Tensor from_reals(ElementType type, Ints shape, std::span<const double> values) {
  return from_values(type, std::move(shape), values);
}

Tensor from_integers(ElementType type, Ints shape, std::span<const int64_t> values) {
  return from_values(type, std::move(shape), values);
}

Tensor filled(ElementType type, Ints shape, double value) {
  Tensor tensor(type, std::move(shape));
  with_storage_type(
      type, [&]<class T>(T) { std::fill_n(reinterpret_cast<T*>(tensor.data()), tensor.size(), convert<T>(value)); });
  return tensor;
}

Tensor integer_list(const Ints& values) { return from_integers(ElementType::i64, {std::ssize(values)}, values); }

bool identical(const Tensor& a, const Tensor& b) {
  if (!a || !b) return !a && !b;
  return a.type() == b.type() && a.shape() == b.shape() &&
         (a.data() == b.data() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

}  // namespace brink
