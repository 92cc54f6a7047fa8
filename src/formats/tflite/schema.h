#pragma once

#include <tflite/schema_generated.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "base/errors.h"

// The classes that flatc makes of schema.fbs, and their fields as plain values. In a file, any field may be absent.
namespace brink::formats::tflite {

inline void require_verified(bool is_verified) {
  if (!is_verified)
    throw InvalidModel("the file is damaged or cut short: one of its tables is malformed or points outside it");
}

/// An absent table reads as one with no field set.
template <class Table>
const Table& or_defaults(const Table* table) {
  // A vtable of two sizes and no fields, and then the table: the distance back to that vtable.
  alignas(4) static constexpr std::uint8_t kEmpty[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return table != nullptr ? *table : *reinterpret_cast<const Table*>(kEmpty + 4);
}

/// The bytes of a string, or of a vector of numbers.
template <class T>
std::string_view bytes_of(const flatbuffers::Vector<T>* vector) {
  if (vector == nullptr) return {};
  return {reinterpret_cast<const char*>(vector->Data()), vector->size() * sizeof(T)};
}

/// The verifier does not demand that elements of eight bytes are aligned, so each is copied out as bytes.
template <class List, class T>
List list_of(const flatbuffers::Vector<T>* vector) {
  const std::string_view bytes = bytes_of(vector);
  List list(bytes.size() / sizeof(T));
  for (size_t i = 0; i < list.size(); ++i) {
    T element;
    std::memcpy(&element, bytes.data() + i * sizeof(T), sizeof(T));
    list[i] = element;
  }
  return list;
}

template <class Table>
std::vector<const Table*> tables_of(const flatbuffers::Vector<flatbuffers::Offset<Table>>* vector) {
  std::vector<const Table*> tables(vector != nullptr ? vector->size() : 0);
  for (flatbuffers::uoffset_t i = 0; i < tables.size(); ++i) tables[i] = vector->Get(i);
  return tables;
}

}  // namespace brink::formats::tflite
