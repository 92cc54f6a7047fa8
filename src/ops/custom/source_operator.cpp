#include "ops/custom/source_operator.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"

namespace brink::ops {
namespace {

/// With a point or an exponent, so that it is a real in IR and in a kernel's source too.
std::string real_text(double value) {
  const bool is_f32 = std::abs(value) <= std::numeric_limits<float>::max() && static_cast<float>(value) == value;
  const std::string text = is_f32 ? format("{}", static_cast<float>(value)) : format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::optional<double> number_in(std::string_view item) {
  const std::string word = lower_case(trim(item));
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return parse_real(word);
}

std::optional<int64_t> whole_number_in(std::string_view item) {
  constexpr double kLargestExact = 9007199254740992.0;
  if (const auto integer = parse_integer(item)) return integer;
  const auto real = number_in(item);
  if (!real || std::trunc(*real) != *real || std::abs(*real) > kLargestExact) return std::nullopt;
  return static_cast<int64_t>(*real);
}

template <class T>
std::optional<std::vector<T>> all_parsed(const std::vector<std::string>& items,
                                         std::optional<T> (*parse)(std::string_view)) {
  std::vector<T> values;
  for (const std::string& item : items) {
    const std::optional<T> value = parse(item);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

CustomAttribute with_items(std::string name, CustomAttribute::Kind kind, bool is_list, std::vector<std::string> items) {
  return {.name = std::move(name),
          .kind = kind,
          .is_list = is_list,
          .text = join(items, ","),
          .integers = all_parsed(items, whole_number_in),
          .reals = all_parsed(items, number_in),
          .texts = std::move(items)};
}

std::vector<std::string> items_of(const std::string& text) {
  if (trim(text).empty()) return {};
  std::vector<std::string> items = split(text, ',');
  for (std::string& item : items) item = std::string(trim(item));
  return items;
}

}  // namespace

CustomAttribute CustomAttribute::of_integers(std::string name, const Ints& values, bool is_list) {
  std::vector<std::string> items;
  for (const int64_t value : values) items.push_back(std::to_string(value));
  return with_items(std::move(name), Kind::integer, is_list, std::move(items));
}

CustomAttribute CustomAttribute::of_reals(std::string name, const std::vector<double>& values, bool is_list) {
  std::vector<std::string> items;
  for (const double value : values) items.push_back(real_text(value));
  return with_items(std::move(name), Kind::real, is_list, std::move(items));
}

CustomAttribute CustomAttribute::of_texts(std::string name, std::vector<std::string> values, bool is_list) {
  if (is_list || values.size() != 1) return with_items(std::move(name), Kind::text, true, std::move(values));
  CustomAttribute attribute = with_items(std::move(name), Kind::text, false, items_of(values[0]));
  attribute.text = std::move(values[0]);
  return attribute;
}

CustomAttribute CustomAttribute::of_tensor(std::string name, Tensor value) {
  CustomAttribute attribute{.name = std::move(name), .kind = Kind::tensor, .tensor = std::move(value)};
  const Tensor& tensor = attribute.tensor;
  if (tensor.type() == ElementType::u8 && tensor.rank() == 1) {
    attribute.text.assign(reinterpret_cast<const char*>(tensor.data()), tensor.size_bytes());
  }
  return attribute;
}

CustomAttribute CustomAttribute::parsed(std::string name, std::string text) {
  CustomAttribute attribute = of_texts(std::move(name), {std::move(text)}, false);
  if (!attribute.reals || attribute.reals->empty()) return attribute;
  const bool has_point = attribute.text.find('.') != std::string::npos;
  attribute.kind = attribute.integers && !has_point ? Kind::integer : Kind::real;
  attribute.is_list = attribute.reals->size() > 1;
  return attribute;
}

const CustomAttribute* SourceOperator::find(std::string_view attribute) const {
  const auto found = std::find_if(attributes.begin(), attributes.end(),
                                  [&](const CustomAttribute& candidate) { return candidate.name == attribute; });
  return found == attributes.end() ? nullptr : &*found;
}

}  // namespace brink::ops
