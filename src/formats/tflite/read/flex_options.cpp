#include "formats/tflite/read/flex_options.h"

// Only the parsing of numbers from text, which is never reached, would need the compiled part of the library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include "base/errors.h"

namespace brink::formats::tflite {
namespace {

/// A copy that is aligned, as the verifier demands, with a spare zero that ends any key. Empty unless it holds that
/// type.
std::vector<std::uint8_t> verified_flex_bytes(std::string_view bytes, flexbuffers::Type type) {
  std::vector<std::uint8_t> buffer(bytes.begin(), bytes.end());
  buffer.push_back(0);
  std::vector<std::uint8_t> visited;
  const bool is_sound = flexbuffers::VerifyBuffer(buffer.data(), bytes.size(), &visited);
  if (!is_sound || flexbuffers::GetRoot(buffer.data(), bytes.size()).GetType() != type) buffer.clear();
  return buffer;
}

template <class List>
std::vector<flexbuffers::Reference> flex_items(const List& list) {
  std::vector<flexbuffers::Reference> items;
  for (size_t i = 0; i < list.size(); ++i) items.push_back(list[i]);
  return items;
}

/// Nothing for a map or a list of lists.
std::optional<ops::CustomAttribute> flex_attribute(const std::string& name, const flexbuffers::Reference& value) {
  using ops::CustomAttribute;
  if (value.IsBlob()) {
    const auto bytes = std::as_bytes(std::span(value.AsBlob().data(), value.AsBlob().size()));
    return CustomAttribute::of_tensor(name, Tensor::copy_of(ElementType::u8, {std::ssize(bytes)}, bytes));
  }
  const bool is_list = value.IsAnyVector() && !value.IsMap();
  const std::vector<flexbuffers::Reference> items = !is_list                ? std::vector{value}
                                                    : value.IsTypedVector() ? flex_items(value.AsTypedVector())
                                                    : value.IsFixedTypedVector()
                                                        ? flex_items(value.AsFixedTypedVector())
                                                        : flex_items(value.AsVector());
  Ints integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  for (const flexbuffers::Reference& item : items) {
    if (item.IsIntOrUint() || item.IsBool()) integers.push_back(item.AsInt64());
    if (item.IsNumeric() || item.IsBool()) reals.push_back(item.AsDouble());
    if (item.IsString() || item.IsKey()) texts.push_back(item.IsKey() ? item.AsKey() : item.AsString().str());
  }
  if (integers.size() == items.size()) return CustomAttribute::of_integers(name, integers, is_list);
  if (reals.size() == items.size()) return CustomAttribute::of_reals(name, reals, is_list);
  if (texts.size() == items.size()) return CustomAttribute::of_texts(name, std::move(texts), is_list);
  return std::nullopt;
}

}  // namespace

std::map<std::string, double, std::less<>> flex_numbers(std::string_view bytes) {
  const std::vector<std::uint8_t> buffer = verified_flex_bytes(bytes, flexbuffers::FBT_MAP);
  if (buffer.empty()) throw InvalidModel("its options are damaged");
  const flexbuffers::Map map = flexbuffers::GetRoot(buffer.data(), bytes.size()).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  std::map<std::string, double, std::less<>> numbers;
  for (size_t i = 0; i < std::min(keys.size(), map.size()); ++i) {
    const flexbuffers::Reference value = map.Values()[i];
    if (value.IsNumeric() || value.IsBool()) numbers[keys[i].AsKey()] = value.AsDouble();
  }
  return numbers;
}

std::vector<ops::CustomAttribute> flex_attributes(std::string_view bytes) {
  const std::vector<std::uint8_t> buffer = verified_flex_bytes(bytes, flexbuffers::FBT_MAP);
  if (buffer.empty()) return {};
  const flexbuffers::Map map = flexbuffers::GetRoot(buffer.data(), bytes.size()).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  std::vector<ops::CustomAttribute> attributes;
  for (size_t i = 0; i < std::min(keys.size(), map.size()); ++i) {
    if (auto attribute = flex_attribute(keys[i].AsKey(), map.Values()[i])) attributes.push_back(std::move(*attribute));
  }
  return attributes;
}

std::string flex_node(std::string_view bytes) {
  const std::vector<std::uint8_t> buffer = verified_flex_bytes(bytes, flexbuffers::FBT_VECTOR);
  const flexbuffers::Reference node =
      buffer.empty() ? flexbuffers::Reference() : flexbuffers::GetRoot(buffer.data(), bytes.size()).AsVector()[1];
  if (!node.IsString()) throw InvalidModel("its options are damaged");
  return node.AsString().str();
}

}  // namespace brink::formats::tflite
