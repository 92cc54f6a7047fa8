#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>

namespace brink::python {

namespace nb = nanobind;

/// Once Python is shutting down, it ends any other thread that asks for the GIL, by unwinding its stack. That would
/// abort the process in the first destructor, so such a thread sleeps until the process ends instead.
template <class Acquire>
void acquire_or_sleep(const Acquire& acquire) {
  try {
    acquire();
  } catch (...) {
    while (true) pause();
  }
}

/// Lets other Python threads run.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    acquire_or_sleep([&] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_;
};

/// For any thread, whether or not it holds the GIL already.
class WithGil {
 public:
  WithGil() {
    acquire_or_sleep([&] { before_ = PyGILState_Ensure(); });
  }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_ = PyGILState_UNLOCKED;
};

template <class Action>
decltype(auto) without_gil(const Action& action) {
  const WithoutGil released;
  return action();
}

/// A reference that C++ may copy and drop on any thread.
using Kept = std::shared_ptr<PyObject>;

inline Kept keep(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* kept) {
            if (Py_IsInitialized() == 0) return;
            const WithGil held;
            Py_DECREF(kept);
          }};
}

/// Takes a new reference from Python's C API, where null means that an exception is set.
inline nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

}  // namespace brink::python
