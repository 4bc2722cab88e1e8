// What `plait.torch` needs to put its programs together.

#ifndef PLAIT_PYTHON_TRAINING_H_
#define PLAIT_PYTHON_TRAINING_H_

#include "nanobind/nanobind.h"

namespace plait::python {

// `Program` must be bound first.
void DefineTraining(nanobind::module_& module);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_TRAINING_H_
