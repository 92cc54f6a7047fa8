#include "flag_syntax.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/integers.h"
#include "console.h"

namespace brink::cli {
namespace {

constexpr std::string_view kOpeners = "[({";
constexpr std::string_view kClosers = "])}";
constexpr size_t kNowhere = std::string_view::npos;
constexpr int64_t kOpenSize = -1;

/// If `text` ends in a group in one of the `brackets`, takes it off and returns what is inside.
std::optional<std::string_view> take_group(std::string_view& text, std::string_view brackets) {
  text = trim(text);
  const size_t kind = text.empty() ? kNowhere : kClosers.find(text.back());
  if (kind == kNowhere || brackets.find(kOpeners[kind]) == kNowhere) return std::nullopt;
  int depth = 0;
  for (size_t i = text.size(); i-- > 0;) {
    depth += static_cast<int>(text[i] == kClosers[kind]) - static_cast<int>(text[i] == kOpeners[kind]);
    if (depth > 0) continue;
    const std::string_view inside = text.substr(i + 1, text.size() - i - 2);
    text = trim(text.substr(0, i));
    return inside;
  }
  return std::nullopt;
}

/// Older scripts separate items with spaces, and newer ones with commas.
std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items;
  if (trim(list).empty()) return items;
  const std::vector<std::string> parts = split(list, ',');
  for (const std::string& part : parts) {
    const bool ends_python_tuple = &part == &parts.back();
    if (trim(part).empty() && !ends_python_tuple) throw InvalidArgument("'{}' has an empty item", list);
    for (const std::string& item : split(trim(part), ' ')) {
      if (!item.empty()) items.push_back(item);
    }
  }
  return items;
}

int64_t parse_size(const std::string& item) {
  if (item == "?") return kOpenSize;
  if (const auto size = parse_integer(item); size && *size >= kOpenSize) return *size;
  if (const size_t dots = item.find(".."); dots != kNowhere) {
    const auto least = dots == 0 ? 0 : parse_integer(item.substr(0, dots));
    const auto most = dots + 2 == item.size() ? INT64_MAX : parse_integer(item.substr(dots + 2));
    if (least && most && 0 <= *least && *least <= *most) {
      if (least == most) return *least;
      warn("brink keeps no bounds on a size, so {} is left wholly open", item);
      return kOpenSize;
    }
  }
  throw InvalidArgument("'{}' is not a size: expected a whole number, or ? or -1 to leave it open", item);
}

std::vector<int64_t> parse_sizes(std::string_view list) {
  std::vector<int64_t> sizes;
  for (const std::string& item : items_of(list)) sizes.push_back(parse_size(item));
  return sizes;
}

std::vector<double> parse_numbers(std::string_view list) {
  std::vector<double> numbers;
  for (const std::string& item : items_of(list)) {
    const std::string word = lower_case(item);
    const auto number = word == "true" ? 1.0 : word == "false" ? 0.0 : parse_real(item);
    if (!number) throw InvalidArgument("'{}' is not a number", item);
    numbers.push_back(*number);
  }
  if (numbers.empty()) throw InvalidArgument("expected at least one number");
  return numbers;
}

/// "[..],(..)", "a[..],b[..]", or the items of one list without its brackets.
template <class T>
ForTensors<T> parse_lists(std::string_view text, T (*parse)(std::string_view)) {
  if (text.find_first_of("[(") == kNowhere) return {{"", parse(text)}};
  ForTensors<T> lists;
  for (const std::string& entry : split_outside_brackets(text)) {
    std::string_view name = entry;
    const auto list = take_group(name, "[(");
    if (!list) throw InvalidArgument("expected a list in brackets, as in [1,2,3] or name[1,2,3], not '{}'", entry);
    lists.emplace_back(name, parse(*list));
    if (name.empty() != lists.front().first.empty()) throw InvalidArgument("give every list a name, or none");
  }
  return lists;
}

InputChoice parse_input(std::string_view entry) {
  InputChoice choice;
  if (const size_t arrow = entry.find("->"); arrow != kNowhere) {
    std::string_view value = entry.substr(arrow + 2);
    std::string_view rest = value;
    if (const auto list = take_group(rest, "[("); list && rest.empty()) value = *list;
    choice.frozen = parse_numbers(value);
    entry = entry.substr(0, arrow);
  }
  auto shape = take_group(entry, "[");
  if (const auto type = take_group(entry, "{")) {
    choice.type = parse_element_type(trim(*type));
    if (!choice.type)
      throw InvalidArgument("'{}' is not a type: expected f32, f16, u8, i32, boolean or the like", *type);
  }
  if (!shape) shape = take_group(entry, "[");
  if (shape) choice.shape = parse_sizes(*shape);
  choice.name = entry;
  return choice;
}

std::string unquoted(std::string_view text) {
  const bool quoted = text.size() >= 2 && (text[0] == '\'' || text[0] == '"') && text.back() == text[0];
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

}  // namespace

std::vector<std::string> split_outside_brackets(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  std::string awaited;
  for (const char c : text) {
    const bool quoted = awaited.ends_with('\'') || awaited.ends_with('"');
    if (c == separator && awaited.empty()) {
      parts.emplace_back();
      continue;
    }
    parts.back() += c;
    if (awaited.ends_with(c)) {
      awaited.pop_back();
    } else if (!quoted && kOpeners.find(c) != kNowhere) {
      awaited += kClosers[kOpeners.find(c)];
    } else if (!quoted && (c == '\'' || c == '"')) {
      awaited += c;
    }
  }
  if (!awaited.empty()) throw InvalidArgument("'{}' lacks a closing {}", text, awaited.back());
  for (std::string& part : parts) {
    part = std::string(trim(part));
    if (part.empty()) throw InvalidArgument("'{}' has an empty item", text);
  }
  return parts;
}

std::vector<InputChoice> parse_inputs(std::string_view text) {
  std::vector<InputChoice> choices;
  for (const std::string& entry : split_outside_brackets(text)) choices.push_back(parse_input(entry));
  return choices;
}

ForTensors<std::vector<int64_t>> parse_shapes(std::string_view text) { return parse_lists(text, parse_sizes); }
ForTensors<std::vector<double>> parse_channel_values(std::string_view text) { return parse_lists(text, parse_numbers); }

ForTensors<Layout> parse_layouts(std::string_view text) {
  ForTensors<Layout> layouts;
  for (const std::string& entry : split_outside_brackets(text)) {
    std::string_view name = entry;
    auto layout = take_group(name, "(");
    // benchmark_app writes name[nchw].
    if (!layout && !entry.starts_with('[') && entry.find("->") == kNowhere) layout = take_group(name, "[");
    if (!layout) layout = std::exchange(name, {});
    const size_t arrow = layout->find("->");
    const std::string model(trim(layout->substr(0, arrow)));
    const std::string caller(arrow == kNowhere ? "" : trim(layout->substr(arrow + 2)));
    if (model.empty() || (arrow != kNowhere && caller.empty())) {
      throw InvalidArgument("expected a layout such as nchw, nhwc->nchw or name(nchw), not '{}'", entry);
    }
    layouts.emplace_back(name, Layout{model, caller});
  }
  return layouts;
}

std::vector<Transform> parse_transforms(std::string_view text) {
  std::vector<Transform> transforms;
  for (const std::string& entry : split_outside_brackets(text)) {
    std::string_view name = entry;
    const auto settings = take_group(name, "[");
    Transform& transform = transforms.emplace_back(Transform{std::string(name), {}});
    if (!settings || trim(*settings).empty()) continue;
    for (const std::string& setting : split_outside_brackets(*settings, ';')) {
      const std::vector<std::string> sides = split_outside_brackets(setting, '=');
      if (sides.size() != 2) throw InvalidArgument("expected key=value, not '{}'", setting);
      transform.settings[sides[0]] = sides[1];
    }
  }
  return transforms;
}

std::vector<std::pair<std::string, std::string>> parse_dictionary(std::string_view text) {
  std::string_view rest = text;
  const auto inside = take_group(rest, "{");
  if (!inside || !rest.empty()) throw InvalidArgument("expected {{'input':'output'}}, not '{}'", text);
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& entry : split_outside_brackets(*inside)) {
    const std::vector<std::string> sides = split_outside_brackets(entry, ':');
    if (sides.size() != 2) throw InvalidArgument("expected 'input':'output', not {}", entry);
    pairs.emplace_back(unquoted(sides[0]), unquoted(sides[1]));
  }
  return pairs;
}

bool parse_truth(std::string_view text) {
  const std::string word = lower_case(text);
  if (word != "true" && word != "false") throw InvalidArgument("expected True or False, not '{}'", text);
  return word == "true";
}

}  // namespace brink::cli
