// Working without the interpreter's lock.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>
#include <functional>

namespace thimble::host::python {

class Unlocked {
 public:
  // The work must touch no Python object. What it throws is passed on with the lock held.
  static void run(const std::function<void(Unlocked& self)>& work) {
    Unlocked self;
    std::exception_ptr failure;
    try {
      work(self);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    self.lock();
    if (PyErr_Occurred() != nullptr) throw nanobind::python_error();
    if (failure) std::rethrow_exception(failure);
  }

  // Runs Python's signal handlers, and ends the work if one raises, as Ctrl-C's does. A handler may
  // use the model, so hold no lock.
  void check_signals() {
    lock();
    const bool raised = PyErr_CheckSignals() != 0;
    state_ = PyEval_SaveThread();
    if (raised) throw std::exception();
  }

 private:
  Unlocked() = default;

  // At exit, Python before 3.14 ends a daemon thread here by unwinding its stack, which would abort
  // the process. It waits instead, as in later releases.
  void lock() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace thimble::host::python
