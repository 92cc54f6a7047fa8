#include "values.h"

#include <utility>

namespace brink::python {
namespace {

std::string bytes_in(nb::handle bytes) {
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

}  // namespace

nb::object py(std::string_view text, Here) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

nb::object py(ElementType type, Here) { return py(to_string(type)); }

nb::object py(const Dimension& dimension, Here) { return dimension.size ? py(*dimension.size) : py(dimension.symbol); }
nb::object py(const TensorQuantization& map, Here) { return record("TensorQuantization", map.scale, map.zero_point); }

nb::object py(const TensorInfo& info, Here) {
  const nb::object shape = info.shape ? checked(PyList_AsTuple(py(*info.shape).ptr())) : nb::none();
  return record("TensorInfo", info.name, info.type, shape, info.quantization);
}

nb::object make_tuple(std::initializer_list<nb::object> items) {
  nb::object tuple = checked(PyTuple_New(std::ssize(items)));
  Py_ssize_t index = 0;
  for (const nb::object& item : items) PyTuple_SET_ITEM(tuple.ptr(), index++, item.inc_ref().ptr());
  return tuple;
}

nb::object make_record(const char* type, std::initializer_list<nb::object> fields) {
  const nb::object maker = nb::module_::import_("brink._records").attr(type);
  return checked(PyObject_CallObject(maker.ptr(), make_tuple(fields).ptr()));
}

std::string text_of(nb::handle text) {
  if (!PyUnicode_Check(text.ptr())) {
    PyErr_Format(PyExc_TypeError, "expected a str, not %R", text.ptr());
    throw nb::python_error();
  }
  return bytes_in(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
}

std::string path_of(nb::handle path) {
  PyObject* bytes = nullptr;
  PyUnicode_FSConverter(path.ptr(), &bytes);
  return bytes_in(checked(bytes));
}

void assign(std::string& target, nb::handle value, Here) { target = text_of(value); }

void assign(std::map<std::string, Tensor>& target, nb::handle values, Here) {
  for (const nb::handle key : values) {
    const std::string name = text_of(key);
    target[name] = to_tensor(nb::object(values[key]), "the entry", name);
  }
}

void assign(bool& target, nb::handle value, Here) {
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) throw nb::python_error();
  target = truth != 0;
}

void assign(std::int64_t& target, nb::handle value, Here) {
  target = PyLong_AsLongLong(value.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
}

void assign(std::uint64_t& target, nb::handle value, Here) {
  const auto number = value_of<std::int64_t>(value);
  if (number < 0) throw InvalidArgument("expected a number from 0 on, not {}", number);
  target = number;
}

void assign(int& target, nb::handle value, Here) {
  const auto wide = value_of<std::int64_t>(value);
  if (!std::in_range<int>(wide)) throw InvalidArgument("{} is out of range", wide);
  target = static_cast<int>(wide);
}

void assign(double& target, nb::handle value, Here) {
  target = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
}

void assign(ElementType& target, nb::handle value, Here) {
  const nb::object name = PyUnicode_Check(value.ptr())
                              ? nb::borrow(value)
                              : nb::module_::import_("numpy").attr("dtype")(value).attr("name");
  const auto type = parse_element_type(text_of(name));
  if (!type) throw InvalidArgument("'{}' is not one of brink's element types", text_of(name));
  target = *type;
}

void Fields::read(const char* key, void* target, void (*assign_to)(void*, nb::handle)) const {
  const nb::object value = (*this)[key];
  try {
    if (!value.is_none()) assign_to(target, value);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_OverflowError)) throw;
    throw InvalidArgument("{}: {}", key, text_of(nb::str(error.value())));
  } catch (const Error& error) {
    throw with_context(error, key);
  }
}

}  // namespace brink::python
