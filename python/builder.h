// What `plait.Builder` needs of the extension.

#ifndef PLAIT_PYTHON_BUILDER_H_
#define PLAIT_PYTHON_BUILDER_H_

#include "python/error.h"

namespace plait::python {

void DefineBuilder(nb::module_& module);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_BUILDER_H_
