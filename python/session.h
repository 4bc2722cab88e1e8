// `plait.Session`: making one, and running it.

#ifndef PLAIT_PYTHON_SESSION_H_
#define PLAIT_PYTHON_SESSION_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/made_up_inputs.h"
#include "api/session.h"
#include "python/error.h"

namespace plait::python {

// A function with its names as Python strings, so that a run converts no text.
struct BoundFunction {
  explicit BoundFunction(Function* function);

  Function* function;
  std::vector<nb::object> input_names;
  std::vector<nb::object> output_names;
};

// Its methods need the GIL, and raise their errors.
class BoundSession {
 public:
  BoundSession(nb::handle model, nb::handle device, nb::handle threads, nb::handle kernels,
               nb::handle seed, nb::handle streams, nb::handle tf32, nb::handle memory_cap,
               nb::handle ranks, nb::handle shard_optimizer, nb::handle sample_axes,
               nb::handle trace);

  Session& session() const { return *session_; }
  const std::string& source() const { return source_; }
  uint64_t seed() const { return seed_; }

  nb::dict Run(nb::handle feeds, nb::handle fetch, nb::handle entry, nb::handle timeout);

  // Either may be None.
  const BoundFunction& Select(nb::handle entry, nb::handle fetch);
  // Valid while `holders` live. With `missing`, those that are needed and not fed are listed there.
  std::vector<Tensor> ToInputs(const BoundFunction& bound, nb::handle feeds,
                               absl::Span<nb::object> holders,
                               std::vector<WantedInput>* missing = nullptr) const;
  [[noreturn]] void RaiseAbout(std::string_view kind, std::string_view name,
                               const absl::Status& error) const;

 private:
  // Reads the arguments of a call. If that raises, and the other ranks are making the call too,
  // they must hear of it, or they would take this rank's next call for it.
  template <typename Read>
  void BeforeMeeting(bool meets, Read read) const;
  const BoundFunction& Bind(const std::string& entry, const std::vector<std::string>& fetch);

  std::string source_;
  uint64_t seed_ = 0;
  std::shared_ptr<Ranks> ranks_;
  std::unique_ptr<Session> session_;
  std::map<const Function*, BoundFunction> functions_;  // Guarded by the GIL.
  const BoundFunction* default_ = nullptr;
};

using SessionClass = nb::class_<BoundSession>;

// `Program` must be bound first.
SessionClass DefineSession(nb::module_& module);

}  // namespace plait::python

#endif  // PLAIT_PYTHON_SESSION_H_
