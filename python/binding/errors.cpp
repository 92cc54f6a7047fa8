#include "errors.h"

#include <utility>

#include "base/remedies.h"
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

/// A name in a model need not be UTF-8, and a message must be printable.
nb::object readable(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

nb::object remedy_text(nb::handle api, nb::handle kind, nb::handle values) {
  const FrontEnd front_end = text_of(api) == "openvino" ? FrontEnd::openvino_drop_in : FrontEnd::onnxruntime_drop_in;
  const Remedy remedy{remedy_named(text_of(kind)).value(), value_of<std::vector<std::string>>(values)};
  return readable(in_words_of(front_end, remedy));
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
  const nb::module_ errors = nb::module_::import_("brink._errors");
  nb::object exception = errors.attr(class_of(error.kind()))(readable(message));
  nb::list remedies;
  for (const Remedy& remedy : error.remedies()) {
    remedies.append(
        errors.attr("Remedy")(py(name_of(remedy.kind)), nb::tuple(py(remedy.values)), readable(to_string(remedy))));
  }
  exception.attr("remedies") = nb::tuple(remedies);
  if (cause.is_valid()) PyException_SetCause(exception.ptr(), cause.release().ptr());
  return exception;
}

void bind_errors(nb::module_& module) {
  set_front_end(FrontEnd::python);
  module.def("remedy_text", remedy_text);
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
