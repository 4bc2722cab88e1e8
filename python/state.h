// A session's state: `plait.State`, and checkpoints.

#ifndef PLAIT_PYTHON_STATE_H_
#define PLAIT_PYTHON_STATE_H_

#include "python/session.h"

namespace plait::python {

void DefineState(nb::module_& module, SessionClass& session);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_STATE_H_
