#include "compile/device_options.h"

#include "base/errors.h"

namespace brink {

std::optional<std::string> DeviceOptions::text(std::string_view key) const {
  const auto found = settings.find(key);
  return found == settings.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::int64_t> DeviceOptions::integer(std::string_view key, std::int64_t least, std::int64_t most) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const auto number = parse_integer(*value);
  if (!number || *number < least || *number > most) {
    throw InvalidArgument("the setting {} must be a whole number from {} to {}, not '{}'", key, least, most, *value);
  }
  return number;
}

std::optional<bool> DeviceOptions::boolean(std::string_view key) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const std::string word = lower_case(trim(*value));
  if (word == "yes" || word == "on" || word == "true" || word == "1") return true;
  if (word == "no" || word == "off" || word == "false" || word == "0") return false;
  throw InvalidArgument("the setting {} must be YES or NO, not '{}'", key, *value);
}

std::vector<std::string> DeviceOptions::list(std::string_view key) const {
  std::vector<std::string> items;
  for (const std::string& item : split(text(key).value_or(""), ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

}  // namespace brink
