#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

// Protocol buffers without generated code. Nothing is copied: views point into the bytes that were given.
// Anything malformed, or of another wire type than was asked for, throws InvalidModel.
namespace brink::formats::wire {

enum class Type : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

class Field {
 public:
  std::uint32_t number() const { return number_; }
  Type type() const { return type_; }

  /// An int32, int64, uint32, uint64, enum or bool.
  int64_t integer() const;
  std::uint32_t fixed32() const;
  std::uint64_t fixed64() const;
  float real32() const;
  double real64() const;
  /// A string, bytes or an embedded message.
  std::string_view bytes() const;
  std::string text() const { return std::string(bytes()); }

  /// Adds this occurrence of a repeated field, packed or not.
  void append_to(Ints& values) const;
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<double>& values) const;

 private:
  friend class Message;

  std::uint64_t scalar(Type expected) const;

  std::uint32_t number_ = 0;
  Type type_ = Type::varint;
  std::uint64_t scalar_ = 0;
  std::string_view bytes_;
};

/// The fields of a message, in stored order: for (const wire::Field& field : wire::Message(bytes)).
class Message {
 public:
  explicit Message(std::string_view bytes) : rest_(bytes) {}

  struct End {};
  Message begin() const { return ++Message(*this); }
  End end() const { return {}; }
  Message& operator++();
  const Field& operator*() const { return field_; }
  bool operator==(End) const { return field_.number_ == 0; }

 private:
  std::string_view rest_;
  Field field_;
};

/// The start of one field, for telling formats apart even where the file is cut short.
struct Outline {
  std::uint32_t number = 0;
  Type type = Type::varint;
  /// A varint's value.
  std::uint64_t value = 0;
  /// As much of a length-delimited field as is there.
  std::string_view bytes;
};

/// Up to `most` leading fields. Stops at damage instead of throwing.
std::vector<Outline> outline(std::string_view bytes, size_t most);

}  // namespace brink::formats::wire
