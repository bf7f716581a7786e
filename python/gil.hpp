#pragma once

// While the interpreter shuts down, it ends any other thread that asks for the GIL by unwinding its stack.
// That would abort the process at the first destructor, so such a thread sleeps here for good instead.

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>

namespace supple::python {

/// Carries a Python exception through the library as it is, where a `std::exception` would become a
/// `RunError`.
struct Interruption {
  std::exception_ptr error;
};

template <class Work>
auto surviving_shutdown(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

template <class Work>
auto with_gil(const Work& work) {
  struct Lock {
    PyGILState_STATE state = surviving_shutdown(PyGILState_Ensure);
    ~Lock() { PyGILState_Release(state); }
  } const lock;
  return surviving_shutdown(work);
}

template <class Work>
auto without_gil(const Work& work) try {
  struct Release {
    PyThreadState* state = PyEval_SaveThread();
    ~Release() {
      surviving_shutdown([this] { PyEval_RestoreThread(state); });
    }
  } const release;
  return work();
} catch (const Interruption& interruption) {
  std::rethrow_exception(interruption.error);
}

}  // namespace supple::python
