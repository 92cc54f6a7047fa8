#include "formats/common/encoding/wire.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/errors.h"

namespace brink::formats::wire {
namespace {

[[noreturn]] void damaged(std::string_view detail) {
  throw InvalidModel("the file is truncated or damaged: {}\n  hint: download or export the model again", detail);
}

[[noreturn]] void wrong_type(std::uint32_t number) { damaged(format("field {} has the wrong encoding", number)); }

template <class Read>
void decode(const Read& read) {
  try {
    read();
  } catch (const protozero::end_of_buffer_exception&) {
    damaged("it ends in the middle of a field");
  } catch (const protozero::exception&) {
    damaged("it is not a valid protocol buffer");
  }
}

template <class Real>
void append_packed(std::string_view bytes, std::vector<Real>& values) {
  if (bytes.size() % sizeof(Real) != 0) damaged("a list of numbers ends in the middle of one");
  if (bytes.empty()) return;
  const size_t before = values.size();
  values.resize(before + bytes.size() / sizeof(Real));
  std::memcpy(&values[before], bytes.data(), bytes.size());
}

}  // namespace

std::uint64_t Field::scalar(Type expected) const {
  if (type_ != expected) wrong_type(number_);
  return scalar_;
}

int64_t Field::integer() const { return static_cast<int64_t>(scalar(Type::varint)); }
std::uint32_t Field::fixed32() const { return static_cast<std::uint32_t>(scalar(Type::fixed32)); }
std::uint64_t Field::fixed64() const { return scalar(Type::fixed64); }
float Field::real32() const { return std::bit_cast<float>(fixed32()); }
double Field::real64() const { return std::bit_cast<double>(fixed64()); }

std::string_view Field::bytes() const {
  if (type_ != Type::bytes) wrong_type(number_);
  return bytes_;
}

void Field::append_to(Ints& values) const {
  if (type_ != Type::bytes) return values.push_back(integer());
  const char* next = bytes_.data();
  const char* const end = next + bytes_.size();
  decode([&] {
    while (next != end) values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
  });
}

void Field::append_to(std::vector<float>& values) const {
  type_ == Type::bytes ? append_packed(bytes_, values) : values.push_back(real32());
}

void Field::append_to(std::vector<double>& values) const {
  type_ == Type::bytes ? append_packed(bytes_, values) : values.push_back(real64());
}

Message& Message::operator++() {
  field_ = {};
  if (rest_.empty()) return *this;
  decode([&] {
    protozero::pbf_reader reader(rest_.data(), rest_.size());
    reader.next();
    field_.number_ = reader.tag();
    field_.type_ = static_cast<Type>(reader.wire_type());
    if (field_.type_ == Type::varint) field_.scalar_ = reader.get_uint64();
    if (field_.type_ == Type::fixed32) field_.scalar_ = reader.get_fixed32();
    if (field_.type_ == Type::fixed64) field_.scalar_ = reader.get_fixed64();
    if (field_.type_ == Type::bytes) {
      const protozero::data_view view = reader.get_view();
      field_.bytes_ = {view.data(), view.size()};
    }
    rest_.remove_prefix(rest_.size() - reader.length());
  });
  return *this;
}

std::vector<Outline> outline(std::string_view bytes, size_t most) {
  std::vector<Outline> fields;
  const char* next = bytes.data();
  const char* const end = next + bytes.size();
  const auto take = [&](std::uint64_t size) {
    const std::string_view taken(next, std::min(size, static_cast<std::uint64_t>(end - next)));
    next += taken.size();
    return taken;
  };
  try {
    while (next != end && fields.size() < most) {
      const std::uint64_t key = protozero::decode_varint(&next, end);
      Outline field{.number = static_cast<std::uint32_t>(key >> 3), .type = static_cast<Type>(key & 7)};
      if (field.number == 0) break;
      if (field.type == Type::varint) {
        field.value = protozero::decode_varint(&next, end);
      } else if (field.type == Type::bytes) {
        field.bytes = take(protozero::decode_varint(&next, end));
      } else if (field.type == Type::fixed32 || field.type == Type::fixed64) {
        take(field.type == Type::fixed32 ? 4 : 8);
      } else {
        break;
      }
      fields.push_back(field);
    }
  } catch (const protozero::exception&) {
    return fields;
  }
  return fields;
}

}  // namespace brink::formats::wire
