#pragma once

#include <map>
#include <variant>

#include "arrays.h"
#include "base/errors.h"
#include "base/integers.h"
#include "brink/tensor_info.h"

// Plain values between Python and C++. Structs go out as the records of brink._records, and come in as dicts. A file
// adds a struct by overloading py() or assign() with a last parameter of type Here, by which the templates find it.
namespace brink::python {

struct Here {};

/// Bytes that are not UTF-8 come back as they were from text_of().
nb::object py(std::string_view text, Here = {});
nb::object py(ElementType type, Here = {});
nb::object py(const Dimension& dimension, Here = {});
nb::object py(const TensorInfo& info, Here = {});
inline nb::object py(const std::string& text, Here = {}) { return py(std::string_view(text)); }
inline nb::object py(const Tensor& tensor, Here = {}) { return to_array(tensor); }
inline nb::object py(const nb::object& object, Here = {}) { return object; }

template <class T>
  requires std::is_arithmetic_v<T>
nb::object py(T number, Here = {}) {
  return nb::cast(number);
}

template <class T>
nb::object py(const std::optional<T>& value, Here here = {}) {
  return value ? py(*value, here) : nb::none();
}

template <class T>
nb::object py(const std::vector<T>& values, Here here = {}) {
  nb::list list;
  for (const T& value : values) list.append(py(value, here));
  return list;
}

template <class T>
nb::object py(const std::map<std::string, T>& values, Here here = {}) {
  nb::dict dict;
  for (const auto& [key, value] : values) dict[py(key)] = py(value, here);
  return dict;
}

nb::object make_tuple(std::initializer_list<nb::object> items);
nb::object make_record(const char* type, std::initializer_list<nb::object> fields);

template <class... Items>
nb::object tuple_of(const Items&... items) {
  return make_tuple({py(items, Here())...});
}

/// An instance of brink._records.`type`, with its fields in order.
template <class... Fields>
nb::object record(const char* type, const Fields&... fields) {
  return make_record(type, {py(fields, Here())...});
}

std::string text_of(nb::handle text);
/// Takes what open() takes.
std::string path_of(nb::handle path);

void assign(std::string& target, nb::handle value, Here = {});
void assign(bool& target, nb::handle value, Here = {});
void assign(int& target, nb::handle value, Here = {});
void assign(std::int64_t& target, nb::handle value, Here = {});
void assign(std::uint64_t& target, nb::handle value, Here = {});
void assign(double& target, nb::handle value, Here = {});
void assign(std::map<std::string, Tensor>& target, nb::handle values, Here = {});
/// From brink's names, or from whatever numpy.dtype() takes.
void assign(ElementType& target, nb::handle value, Here = {});

template <class T>
void assign(std::optional<T>& target, nb::handle value, Here here = {}) {
  assign(target.emplace(), value, here);
}

template <class T>
void assign(std::vector<T>& target, nb::handle values, Here here = {}) {
  for (const nb::handle value : values) assign(target.emplace_back(), value, here);
}

template <class T>
void assign(std::map<std::string, T>& target, nb::handle values, Here here = {}) {
  for (const nb::handle key : values) assign(target[text_of(key)], nb::object(values[key]), here);
}

/// Reads options from a dict. One that is absent or None keeps its default.
class Fields {
 public:
  explicit Fields(nb::handle dict) : dict_(dict) {}

  nb::object operator[](const char* key) const { return dict_.attr("get")(key); }

  template <class T>
  const Fields& operator()(const char* key, T& target) const {
    read(key, &target, [](void* into, nb::handle value) { assign(*static_cast<T*>(into), value, Here()); });
    return *this;
  }

 private:
  void read(const char* key, void* target, void (*assign_to)(void*, nb::handle)) const;

  nb::handle dict_;
};

template <class T>
T value_of(nb::handle value) {
  T result{};
  assign(result, value, Here());
  return result;
}

}  // namespace brink::python
