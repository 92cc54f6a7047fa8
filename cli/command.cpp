#include "command.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace brink::cli {

std::span<const std::string> Arguments::all(std::string_view flag) const {
  const auto found = values_.find(flag);
  return found == values_.end() ? std::span<const std::string>() : found->second;
}

std::optional<std::string> Arguments::text(std::string_view flag) const {
  return has(flag) ? std::optional(all(flag).front()) : std::nullopt;
}

std::optional<std::int64_t> Arguments::integer(std::string_view flag, std::int64_t least, std::int64_t most) const {
  if (!has(flag)) return std::nullopt;
  const auto number = parse_integer(*text(flag));
  if (!number || *number < least || *number > most) {
    throw InvalidArgument("{}: expected a whole number from {} to {}, not '{}'", flag, least, most, *text(flag));
  }
  return number;
}

std::optional<double> Arguments::real(std::string_view flag) const {
  if (!has(flag)) return std::nullopt;
  const auto number = parse_real(*text(flag));
  if (!number || !std::isfinite(*number)) throw InvalidArgument("{}: expected a number, not '{}'", flag, *text(flag));
  return number;
}

std::optional<std::string> Arguments::choice(std::string_view flag, const std::vector<std::string>& choices) const {
  if (!has(flag)) return std::nullopt;
  const std::string value = lower_case(*text(flag));
  if (std::none_of(choices.begin(), choices.end(), [&](const std::string& one) { return lower_case(one) == value; })) {
    throw InvalidArgument("{}: expected one of {}, not '{}'", flag, join(choices, ", "), *text(flag));
  }
  return value;
}

void Arguments::forbid_together(std::string_view flag, std::string_view other) const {
  if (has(flag) && has(other)) throw InvalidArgument("{} and {} cannot be combined: give one of them", flag, other);
}

Arguments Arguments::with(std::string_view flag, std::vector<std::string> values) const {
  Values changed = values_;
  changed[std::string(flag)] = std::move(values);
  return Arguments(std::move(changed));
}

}  // namespace brink::cli
