#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <memory>
#include <type_traits>

#include "base/threads/cancellation.h"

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

/// Runs the handlers of signals that have come, so that Ctrl-C ends a long job.
inline void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Stops the library's work on this thread if a signal's handler raises.
class SignalWatcher final : public StopWatcher {
 public:
  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  bool should_stop() override {
    if (gettid() != getpid()) return false;  // Python handles signals on its main thread alone.
    const WithGil held;
    try {
      check_signals();
    } catch (const nb::python_error&) {
      raised_ = std::current_exception();
    }
    return raised_ != nullptr;
  }

  std::exception_ptr raised_;
};

/// Ctrl-C ends the action at its next step. What the handler raised comes out, whatever the library made of the stop.
template <class Action>
std::invoke_result_t<Action> without_gil(const Action& action) {
  SignalWatcher watcher;
  try {
    const WithoutGil released;
    if constexpr (std::is_void_v<std::invoke_result_t<Action>>) {
      action();
      watcher.rethrow();
    } else {
      auto result = action();
      watcher.rethrow();
      return result;
    }
  } catch (const std::exception&) {
    watcher.rethrow();
    throw;
  }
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
