#include "errors.h"

#include <utility>

#include "values.h"

namespace brink::python {
namespace {

/// The last Python exception that went into the library, which rewraps errors and keeps only their text. The GIL
/// guards it.
struct InTransit {
  PyObject* exception = nullptr;
  std::string text;
  Passing passing = Passing::as_it_is;
} last_in_transit;

const char* class_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::invalid_model:
      return "InvalidModelError";
    case Error::Kind::unsupported:
      return "UnsupportedError";
    case Error::Kind::invalid_argument:
      return "InvalidArgumentError";
    case Error::Kind::io:
      return "FileError";
    case Error::Kind::cancelled:
      return "CancelledError";
    case Error::Kind::internal:
      break;
  }
  return "InternalError";
}

}  // namespace

Error in_transit(const nb::python_error& error, Passing passing) {
  const std::string message = text_of(nb::str(error.value()));
  const std::string text = Py_TYPE(error.value().ptr())->tp_name + (message.empty() ? "" : ": " + message);
  // KeyboardInterrupt and SystemExit are nobody's cause.
  if (!error.matches(PyExc_Exception)) passing = Passing::as_it_is;
  Py_XDECREF(std::exchange(last_in_transit, {error.value().inc_ref().ptr(), text, passing}).exception);
  return {Error::Kind::invalid_argument, text};
}

nb::object exception_for(const Error& error) {
  const std::string_view message = error.what();
  nb::object cause;
  if (last_in_transit.exception != nullptr && message.find(last_in_transit.text) != std::string_view::npos) {
    cause = nb::steal(std::exchange(last_in_transit.exception, nullptr));
    if (last_in_transit.passing == Passing::as_it_is) return cause;
  }
  const nb::object text = checked(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
  nb::object exception = nb::module_::import_("brink._errors").attr(class_of(error.kind()))(text);
  if (cause.is_valid()) PyException_SetCause(exception.ptr(), cause.release().ptr());
  return exception;
}

void register_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::object exception = exception_for(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    }
  });
}

}  // namespace brink::python
