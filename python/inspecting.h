// The methods of `plait.Session` that draw, profile and check it.

#ifndef PLAIT_PYTHON_INSPECTING_H_
#define PLAIT_PYTHON_INSPECTING_H_

#include "python/session.h"

namespace plait::python {

// The classes of python/reports.h must be bound first.
void DefineInspecting(SessionClass& session);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_INSPECTING_H_
