#pragma once

#include <exception>

#include "brink/error.h"
#include "gil.h"

// Exceptions between Python and C++, in both directions.
namespace brink::python {

void bind_errors(nb::module_& module);

/// The exception of the package that stands for the error.
nb::object exception_for(const Error& error);

/// How a Python exception that has passed through the library reaches the caller.
enum class Passing : std::uint8_t {
  as_it_is,
  as_cause,  ///< Of the library's own error, which names the node.
};

/// An Error that the library can add context to, and that exception_for() will know again.
Error in_transit(const nb::python_error& error, Passing passing);

/// For the library to call Python code, on any thread.
template <class Action>
decltype(auto) call_python(Passing passing, const Action& action) {
  const WithGil held;
  try {
    return action();
  } catch (const nb::python_error& error) {
    throw in_transit(error, passing);
  }
}

}  // namespace brink::python
