// Lets other Python threads run while Plait works.

#ifndef PLAIT_PYTHON_GIL_H_
#define PLAIT_PYTHON_GIL_H_

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace plait::python {

// Returns `work()`, which must not touch any Python object.
template <typename Work>
auto WithoutGil(const Work& work) {
  struct Released {
    ~Released() {
      try {
        PyEval_RestoreThread(thread);
      } catch (const abi::__forced_unwind&) {
        // The interpreter is exiting, and ends a daemon thread by unwinding it. That would abort
        // the process, so wait for the exit instead, as Python itself does from 3.14 on.
        while (true) pause();
      }
    }
    PyThreadState* thread = PyEval_SaveThread();
  };
  const Released released;
  return work();
}

}  // namespace plait::python

#endif  // PLAIT_PYTHON_GIL_H_
