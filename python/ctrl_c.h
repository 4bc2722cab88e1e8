// Lets Ctrl-C end a long run.

#ifndef PLAIT_PYTHON_CTRL_C_H_
#define PLAIT_PYTHON_CTRL_C_H_

#include "absl/functional/function_ref.h"
#include "api/session.h"

namespace plait::python {

// Must be called once before `RunHeedingCtrlC`.
void PrepareForCtrlC();

// Returns `run()`, which is called without the GIL. On the main thread SIGINT cancels it. Python's
// handler then runs with no lease held, so it may use the session. Its exception is thrown, and if
// it raises none the run begins again.
RunResult RunHeedingCtrlC(absl::FunctionRef<RunResult()> run);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_CTRL_C_H_
