// `plait.Session`, and the object that its `state` gives.

#ifndef PLAIT_PYTHON_SESSION_H_
#define PLAIT_PYTHON_SESSION_H_

#include "nanobind/nanobind.h"

namespace plait::python {

// `Program` must be bound first.
void DefineSession(nanobind::module_& module);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_SESSION_H_
