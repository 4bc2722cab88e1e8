#include "python/ranks.h"

#include <cstdint>
#include <optional>

#include "graph/replicas/batch.h"
#include "python/argument.h"
#include "python/error.h"
#include "python/gil.h"

namespace plait::python {
namespace {

nb::object OwnShare(const BoundRanks& bound, nb::handle count) {
  const int64_t samples = Argument("samples", ToCount<int64_t>(count));
  const auto start = [&](int rank) { return StartOfShare(samples, bound.ranks->size(), rank); };
  return nb::slice(start(bound.ranks->rank()), start(bound.ranks->rank() + 1));
}

double SumOverRanks(const BoundRanks& bound, nb::handle number) {
  double value = Argument("number", ToReal(number));
  OrRaise(WithoutGil([&] { return bound.ranks->Sum("adding up", {&value, 1}); }));
  return value;
}

}  // namespace

void DefineRanks(nb::module_& module) {
  nb::class_<BoundRanks>(module, "Ranks", "The processes that mpiexec started together.")
      .def(
          "__init__",
          [](BoundRanks* self, nb::handle timeout) {
            std::optional<double> seconds;
            if (!timeout.is_none()) seconds = Argument("timeout", ToReal(timeout));
            new (self) BoundRanks{OrRaise(WithoutGil([&] { return Ranks::Join(seconds); }))};
          },
          Any("timeout") = nb::none())
      .def_prop_ro("rank", [](const BoundRanks& self) { return self.ranks->rank(); })
      .def_prop_ro("size", [](const BoundRanks& self) { return self.ranks->size(); })
      .def_prop_ro("local_rank", [](const BoundRanks& self) { return self.ranks->local_rank(); })
      .def("share", &OwnShare, Any("samples"), "This rank's slice of so many samples.")
      .def("sum", &SumOverRanks, Any("number"),
           "The sum of the numbers that all the ranks call it with.");
}

}  // namespace plait::python
