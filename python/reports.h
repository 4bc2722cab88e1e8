// `plait.Inspection`, `plait.CheckReport` and `plait.Trace`: what a session tells of its runs.

#ifndef PLAIT_PYTHON_REPORTS_H_
#define PLAIT_PYTHON_REPORTS_H_

#include <memory>

#include "device/trace.h"
#include "python/error.h"

namespace plait::python {

struct BoundTrace {
  std::shared_ptr<Trace> trace = std::make_shared<Trace>();
};

void DefineReports(nb::module_& module);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_REPORTS_H_
