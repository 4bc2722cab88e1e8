#include "python/ctrl_c.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <ctime>
#include <mutex>

#include "executor/interrupt.h"
#include "python/error.h"
#include "python/gil.h"

namespace plait::python {
namespace {

pthread_t main_thread;

// `os.fork` keeps the GIL while it waits for runs to end, so no run may be waiting for the GIL
// then. Each holds this meanwhile.
std::mutex asking_or_forking;

bool OnMainThread() { return pthread_equal(pthread_self(), main_thread) != 0; }

// It ticks every few milliseconds, and reading it is no system call.
std::chrono::nanoseconds CoarseNow() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// For a run of the main thread, so there is one at most. For its first period it only reads a
// clock. From then on it asks Python, which tells only the main thread. That may be asleep while
// workers finish the run, so it also puts a handler of its own in front of Python's.
class SigintLookout final : public Lookout {
 public:
  SigintLookout() { seen_.store(false, std::memory_order_relaxed); }
  ~SigintLookout() {
    if (hooked_) sigaction(SIGINT, &pythons_, nullptr);
  }

  bool Alarmed() override {
    if (seen()) return true;
    if (CoarseNow() < next_look_.load(std::memory_order_relaxed)) return false;
    if (!long_.test_and_set()) Hook();
    if (OnMainThread()) AskPython();
    return seen();
  }

  static bool seen() { return seen_.load(std::memory_order_relaxed); }
  // Whether Python has forgotten the signal by telling of it.
  bool taken() const { return taken_; }

 private:
  static void OnSignal(int number) {
    pythons_.sa_handler(number);
    seen_.store(true);
  }

  void Hook() {
    struct sigaction action{};
    sigaction(SIGINT, nullptr, &action);
    const auto handler = action.sa_handler;
    // The child of a fork may have inherited the hook.
    hooked_ = (action.sa_flags & SA_SIGINFO) == 0 && handler != SIG_DFL && handler != SIG_IGN &&
              handler != OnSignal;
    if (!hooked_) return;
    pythons_ = action;
    action.sa_handler = OnSignal;
    sigaction(SIGINT, &action, nullptr);
  }

  void AskPython() {
    const std::unique_lock lock(asking_or_forking, std::try_to_lock);
    if (!lock) return;
    PyEval_RestoreThread(thread_);
    taken_ = PyOS_InterruptOccurred() != 0;
    PyEval_SaveThread();
    if (taken_) seen_.store(true);
    next_look_.store(CoarseNow() + kPeriod, std::memory_order_relaxed);
  }

  static inline std::atomic<bool> seen_ = false;
  static inline struct sigaction pythons_ = {};

  PyThreadState* thread_ = PyThreadState_Get();
  std::atomic<std::chrono::nanoseconds> next_look_ = CoarseNow() + kPeriod;
  std::atomic_flag long_;
  bool hooked_ = false;
  bool taken_ = false;
};

// Tripping the signal again would also write it twice to an event loop's wake-up descriptor.
void CallSigintHandler() {
  const nb::object handler = nb::module_::import_("signal").attr("getsignal")(SIGINT);
  const nb::handle frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  if (PyCallable_Check(handler.ptr()) != 0) handler(SIGINT, frame.is_valid() ? frame : nb::none());
}

}  // namespace

void PrepareForCtrlC() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<pthread_t>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = pthread_self(); });
  const nb::object before = nb::cpp_function([] { WithoutGil([] { asking_or_forking.lock(); }); });
  const nb::object after = nb::cpp_function([] { asking_or_forking.unlock(); });
  nb::module_::import_("os").attr("register_at_fork")(nb::arg("before") = before,
                                                      nb::arg("after_in_parent") = after,
                                                      nb::arg("after_in_child") = after);
}

RunResult RunHeedingCtrlC(absl::FunctionRef<RunResult()> run) {
  if (!OnMainThread()) return WithoutGil(run);
  while (true) {
    bool taken = false;
    RunResult result = [&] {
      SigintLookout lookout;
      RunResult attempt = WithoutGil(run);
      taken = lookout.taken();
      return attempt;
    }();
    const bool cancelled = SigintLookout::seen() && absl::IsCancelled(result.status());
    if (taken) CallSigintHandler();
    if (!cancelled) return result;
    if (PyErr_CheckSignals() != 0) nb::raise_python_error();
  }
}

}  // namespace plait::python
