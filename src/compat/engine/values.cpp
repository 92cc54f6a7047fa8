#include "compat/engine/values.h"

#include <algorithm>
#include <array>
#include <ostream>

#include "base/half.h"
#include "compat/engine/errors.h"

namespace brink::compat {
namespace {

/// In the order of ov::element::Type_t, after `dynamic`.
constexpr std::array kElementTypes = {ElementType::boolean, ElementType::bf16, ElementType::f16, ElementType::f32,
                                      ElementType::f64,     ElementType::i8,   ElementType::i16, ElementType::i32,
                                      ElementType::i64,     ElementType::u8,   ElementType::u16, ElementType::u32,
                                      ElementType::u64};

}  // namespace

ElementType element_type(const ov::element::Type& type) {
  if (type.is_dynamic()) throw ov::Exception("an element type is needed, and none is given");
  return kElementTypes.at(static_cast<size_t>(static_cast<ov::element::Type_t>(type)) - 1);
}

ov::element::Type ov_type(ElementType type) {
  return static_cast<ov::element::Type_t>(std::ranges::find(kElementTypes, type) - kElementTypes.begin() + 1);
}

std::vector<int64_t> sizes_of(const ov::PartialShape& shape) {
  if (shape.rank().is_dynamic()) throw InvalidArgument("the shape needs a rank\n  hint: give -1 for each open size");
  std::vector<int64_t> sizes;
  for (const ov::Dimension& size : shape) sizes.push_back(size.get_max_length());
  return sizes;
}

ov::PartialShape ov_shape(const TensorInfo& info) {
  if (!info.shape) return ov::PartialShape::dynamic();
  ov::PartialShape shape;
  for (const Dimension& dimension : *info.shape) shape.push_back(dimension.size.value_or(-1));
  return shape;
}

}  // namespace brink::compat

namespace ov {

float16::float16(float value) : bits_(brink::to_f16(value)) {}
float16::operator float() const { return brink::f16_to_float(bits_); }

element::Type::Type(const std::string& name) : type_(Type_t::dynamic) {
  std::string word = brink::lower_case(name);
  if (word == "dynamic" || word == "undefined") return;
  if (word.starts_with("fp")) word.erase(1, 1);
  const auto type = brink::parse_element_type(word == "boolean" ? "bool" : word);
  if (!type) throw Exception(brink::format("brink has no tensors of '{}'", name));
  type_ = brink::compat::ov_type(*type);
}

size_t element::Type::size() const { return is_dynamic() ? 0 : size_of(brink::compat::element_type(*this)); }

std::string element::Type::get_type_name() const {
  if (is_dynamic()) return "dynamic";
  return type_ == Type_t::boolean ? "boolean" : brink::to_string(brink::compat::element_type(*this));
}

std::ostream& element::operator<<(std::ostream& out, const Type& type) { return out << type.get_type_name(); }

std::string Shape::to_string() const { return brink::format("{}", static_cast<const vector&>(*this)); }

size_t shape_size(const std::vector<size_t>& shape) {
  size_t count = 1;
  for (const size_t size : shape) count *= size;
  return count;
}

Dimension::value_type Dimension::get_length() const {
  if (is_dynamic()) throw Exception("an open size has no length\n  hint: fix it with Model::reshape()");
  return size_;
}

PartialShape PartialShape::dynamic(Rank rank) {
  PartialShape shape(std::vector<Dimension>(rank.get_min_length()));
  shape.has_rank_ = rank.is_static();
  return shape;
}

bool PartialShape::is_static() const { return has_rank_ && std::ranges::all_of(sizes_, &Dimension::is_static); }

bool PartialShape::compatible(const PartialShape& other) const {
  return !has_rank_ || !other.has_rank_ || std::ranges::equal(sizes_, other.sizes_, &Dimension::compatible);
}

Shape PartialShape::to_shape() const {
  if (is_static()) return get_max_shape();
  throw Exception(
      brink::format("the shape {} is open\n  hint: use get_partial_shape(), or Model::reshape()", to_string()));
}

Shape PartialShape::get_min_shape() const {
  Shape shape;
  for (const Dimension& size : sizes_) shape.push_back(size.get_min_length());
  return shape;
}

Shape PartialShape::get_max_shape() const {
  Shape shape;
  for (const Dimension& size : sizes_) shape.push_back(size.get_max_length());
  return shape;
}

std::string PartialShape::to_string() const {
  std::vector<std::string> sizes;
  for (const Dimension& size : sizes_) sizes.push_back(size.to_string());
  return has_rank_ ? brink::format("{}", sizes) : "[...]";
}

Dimension& PartialShape::operator[](std::ptrdiff_t axis) {
  const auto rank = std::ssize(sizes_);
  if (axis < -rank || axis >= rank) throw Exception(brink::format("the shape {} has no axis {}", to_string(), axis));
  return sizes_[axis < 0 ? axis + rank : axis];
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << shape.to_string(); }
std::ostream& operator<<(std::ostream& out, const Dimension& size) { return out << size.to_string(); }
std::ostream& operator<<(std::ostream& out, const PartialShape& shape) { return out << shape.to_string(); }

}  // namespace ov
