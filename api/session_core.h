// What a session shares with its functions.

#ifndef PLAIT_API_SESSION_CORE_H_
#define PLAIT_API_SESSION_CORE_H_

#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "api/catching.h"
#include "api/gate.h"
#include "api/run_queue.h"
#include "api/session.h"
#include "device/error.h"
#include "executor/runtime.h"
#include "graph/replicas/team.h"
#include "report/trace_recorder.h"

namespace plait {

struct SessionCore {
  // `given` has its defaults filled in.
  SessionCore(std::shared_ptr<const Program> loaded, SessionOptions given, Team formed)
      : program(std::move(loaded)),
        options(std::move(given)),
        team(std::move(formed)),
        runtime{.pool = options.pool, .recorder = RecorderFor(options.trace)},
        queue(options.max_async_readers) {}

  bool Logs(LogLevel level) const { return options.log && level >= options.log_level; }
  // The pieces are joined as by `absl::StrCat`, after the name of the file.
  template <typename... Pieces>
  void Log(LogLevel level, const Pieces&... pieces) const {
    if (!Logs(level)) return;
    const std::string& source = program->source;
    options.log(level, absl::StrCat(source, source.empty() ? "" : ": ", pieces...));
  }

  // For what has been done for good, and so must not be taken for a failure.
  template <typename... Pieces>
  void LogDone(LogLevel level, const Pieces&... pieces) const {
    Catching([&] {
      Log(level, pieces...);
      return absl::OkStatus();
    }).IgnoreError();
  }

  // What `call` returns or throws from inside the gate, unless that refuses it.
  template <typename Call>
  auto Serve(Call call) const {
    return Catching([&]() -> decltype(call()) {
      ASSIGN_OR_RETURN(const Gate::Pass pass, gate.Enter());
      return call();
    });
  }

  const std::shared_ptr<const Program> program;
  const SessionOptions options;
  const Team team;
  int serial = 0;  // Tells it from the other sessions that the same ranks have made.
  Runtime runtime;
  // `Session::ReleaseMemory`, keeping the plans, for a call that is inside the gate.
  std::function<void()> release_idle_memory;
  // Every call that may wait or do work passes it.
  mutable Gate gate;
  RunQueue queue;
};

}  // namespace plait

#endif  // PLAIT_API_SESSION_CORE_H_
