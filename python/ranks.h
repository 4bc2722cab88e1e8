// `plait.Ranks`.

#ifndef PLAIT_PYTHON_RANKS_H_
#define PLAIT_PYTHON_RANKS_H_

#include <memory>

#include "device/comm/ranks.h"
#include "nanobind/nanobind.h"

namespace plait::python {

struct BoundRanks {
  std::shared_ptr<Ranks> ranks;
};

void DefineRanks(nanobind::module_& module);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_RANKS_H_
