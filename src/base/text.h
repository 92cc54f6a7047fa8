#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace brink {

namespace detail {

std::string vformat(std::string_view pattern, fmt::format_args args);

/// Lets format() take anything that has a to_string(), and sequences, which print as "[1,2,3]".
template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return T{value};
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else if constexpr (requires { typename T::value_type; } && requires { value.begin(); }) {
    std::string text;
    for (const auto& item : value) {
      const auto printed = printable(item);
      text += detail::vformat(text.empty() ? "{}" : ",{}", fmt::make_format_args(printed));
    }
    return "[" + text + "]";
  } else {
    return to_string(value);
  }
}

}  // namespace detail

/// fmt's format, for brink's own types too.
template <class... Args>
std::string format(std::string_view pattern, const Args&... args) {
  return detail::vformat(pattern, fmt::make_format_args(detail::printable(args)...));
}

std::string join(std::span<const std::string> parts, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
/// The whole of `text`, less surrounding space, as a number.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_real(std::string_view text);

/// "'a', 'b', 'c' and 12 more".
std::string quoted_list(std::span<const std::string> names, std::size_t most = 8);
/// The few candidates that a misspelt `name` most likely stands for, best first.
std::vector<std::string> nearest_names(std::string_view name, std::span<const std::string> candidates,
                                       std::size_t most = 3);

}  // namespace brink
